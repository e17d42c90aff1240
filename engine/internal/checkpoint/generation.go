package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// Generation is how a model's publisher wants it sampled. A nil field was not stated.
type Generation struct {
	// EndTokens holds every end token that any of the model's files names, since they often disagree.
	EndTokens         jsonfile.List[int]    `json:"eos_token_id"`
	StopStrings       jsonfile.List[string] `json:"stop_strings"`
	Sample            *bool                 `json:"do_sample"`
	Temperature       *float64              `json:"temperature"`
	TopK              *int                  `json:"top_k"`
	TopP              *float64              `json:"top_p"`
	MinP              *float64              `json:"min_p"`
	RepetitionPenalty *float64              `json:"repetition_penalty"`
	MaxNewTokens      *int                  `json:"max_new_tokens"`

	Limits `json:"-"`
	// Fault says why Limits could not be read. It waits for a generation, as in transformers: all else still works.
	Fault error `json:"-"`

	unapplied map[string]string // the values of those unappliedKeys that are set to do something
}

// Limits is what a generation may not do.
type Limits struct {
	Suppressed      jsonfile.List[int] `json:"suppress_tokens"`
	SuppressedFirst jsonfile.List[int] `json:"begin_suppress_tokens"`
	BadWords        [][]int            `json:"bad_words_ids"`
	NGram           int                `json:"no_repeat_ngram_size"`
	MinLength       int                `json:"min_length"`
	MinNewTokens    *int               `json:"min_new_tokens"` // beats MinLength, even at zero
	MaxLength       int                `json:"max_length"`
}

// readGeneration reads generation_config.json or, as transformers does without one, the same keys in config.json.
func (c *Checkpoint) readGeneration() error {
	var config struct {
		EndTokens jsonfile.List[int] `json:"eos_token_id"`
		Text      struct {
			EndTokens jsonfile.List[int] `json:"eos_token_id"`
		} `json:"text_config"`
	}
	if err := jsonfile.Decode(c.Config, &config); err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(c.folder, configFile), err)
	}
	path := filepath.Join(c.folder, generationFile)
	data, err := jsonfile.Bytes(path)
	if errors.Is(err, fs.ErrNotExist) {
		path = filepath.Join(c.folder, configFile)
		data, err = withTextConfig(c.Config)
	}
	if err != nil {
		return err
	}
	if err := c.Generation.decode(path, data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	c.addEndTokens(slices.Concat(config.EndTokens, config.Text.EndTokens)...)

	if c.tokenizer == nil {
		return nil
	}
	c.specialTokens, err = chat.SpecialTokens(c.folder)
	if id, ok := c.tokenizer.ID(c.specialTokens["eos_token"]); ok {
		c.addEndTokens(id)
	}
	return err
}

// withTextConfig fills the keys that a config leaves unset from its text_config.
func withTextConfig(config []byte) ([]byte, error) {
	var all map[string]any
	if err := jsonfile.Decode(config, &all); err != nil {
		return nil, err
	}
	text, _ := all["text_config"].(map[string]any)
	for key, value := range text {
		if all[key] == nil {
			all[key] = value
		}
	}
	return json.Marshal(all)
}

// decode reads the keys of generation_config.json from the contents of a file.
func (g *Generation) decode(path string, data []byte) error {
	var all map[string]any
	if err := cmp.Or(jsonfile.Decode(data, g), jsonfile.Decode(data, &all)); err != nil {
		return err
	}
	if err := jsonfile.Decode(data, &g.Limits); err != nil {
		g.Fault = fmt.Errorf("%s: %w", path, err)
	}
	g.noteUnapplied(all)
	return nil
}

// addEndTokens keeps the end tokens sorted, each once, and without the -1 that stands for none.
func (c *Checkpoint) addEndTokens(ids ...int) {
	all := slices.DeleteFunc(slices.Concat(ids, c.Generation.EndTokens), func(id int) bool { return id < 0 })
	slices.Sort(all)
	c.Generation.EndTokens = slices.Compact(all)
}
