package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
)

// adapterWeightFiles are in the order in which PEFT looks for them.
var adapterWeightFiles = []string{"adapter_model.safetensors", "adapter_model.bin"}

// OwnAdapter returns the folder of the adapter that lies beside the model's weights, or "".
// The error is for an adapter that lacks its weights, and leaves the model usable.
func (c *Checkpoint) OwnAdapter() (string, error) {
	switch {
	case c.folder == "" || c.Manifest != nil || !c.has(adapterConfigFile):
		return "", nil
	case !slices.ContainsFunc(adapterWeightFiles, c.has):
		return "", fmt.Errorf("%s has %s but no %s, so no adapter is applied",
			c.folder, adapterConfigFile, adapterWeightFiles[0])
	}
	return c.folder, nil
}

// withOwnAdapter adds to a list of files the weights of an adapter that lies beside the model's, which entry names.
// An older cache lacks them, and offline it still opens.
func (s *selection) withOwnAdapter(names []string, entry string) []string {
	i := slices.IndexFunc(adapterWeightFiles, func(name string) bool {
		return s.snapshot.Obtainable(path.Join(s.folder, name))
	})
	if i < 0 || !s.has(adapterConfigFile) || adapterWeightFiles[i] == entry {
		return names
	}
	return append(names, adapterWeightFiles[i])
}

// Text is what an adapter's folder says of how text is written: any of a tokenizer, special tokens and a template.
type Text struct {
	Warnings []string

	folder        string
	tokenizer     *tokenizer.Tokenizer
	specialTokens map[string]string
	chat          *chat.Template
	chatErr       error
}

// ReadText reads that part of an adapter's folder.
func ReadText(folder string) (*Text, error) {
	t := &Text{folder: folder}
	var err error
	if t.specialTokens, err = chat.SpecialTokens(folder); err != nil {
		return nil, err
	}
	t.tokenizer, t.Warnings, err = tokenizer.ReadFolder(folder)
	if err != nil && !errors.Is(err, tokenizer.ErrAbsent) {
		t.Warnings = append(t.Warnings, "the adapter's tokenizer cannot be read, so the model's is used: "+err.Error())
	}
	if chat.Has(folder) {
		t.chat, t.chatErr = chat.Read(folder)
	}
	return t, nil
}

// WithText returns a view of the checkpoint in which whatever an adapter's text has takes the place of the model's.
// The view has warnings of its own, and must not be closed.
func (c *Checkpoint) WithText(t *Text) *Checkpoint {
	view := *c
	view.Warnings = slices.Clone(t.Warnings)
	if t.tokenizer != nil {
		view.tokenizer, view.tokenizerErr, view.tokenizerFolder = t.tokenizer, nil, t.folder
	}
	if t.tokenizer != nil && len(t.specialTokens) > 0 {
		view.specialTokens = t.specialTokens
	} else {
		view.specialTokens = maps.Collect(maps.All(c.specialTokens))
		maps.Copy(view.specialTokens, t.specialTokens)
	}
	if t.chat != nil || t.chatErr != nil {
		view.chat, view.chatErr = t.chat, t.chatErr
	}
	if view.chat != nil {
		view.chat = view.chat.WithSpecialTokens(view.specialTokens)
	}
	if view.tokenizer == nil {
		return &view
	}
	if view.chat != nil {
		view.chat.AddTokens(view.tokenizer.Named())
	}
	for _, name := range slices.Sorted(maps.Keys(t.specialTokens)) {
		if id, ok := view.tokenizer.ID(t.specialTokens[name]); !ok {
			view.Warnings = append(view.Warnings, fmt.Sprintf("%s has the %s %q, which the tokenizer lacks: "+
				"save the adapter's whole tokenizer there", t.folder, name, t.specialTokens[name]))
		} else if name == "eos_token" {
			view.addEndTokens(id)
		}
	}
	return &view
}
