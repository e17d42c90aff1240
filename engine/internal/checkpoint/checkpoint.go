// Package checkpoint opens a model from any source as one kind of value.
//
// Whether it is a transformers folder, a GGUF file or an RDRR folder, on disk or on the
// Hub, a model comes out as transformers would see it: a config.json, and weights under
// Hugging Face's names and conventions. Nothing above this package knows a file format.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/rdrr"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const (
	configFile     = "config.json"
	generationFile = "generation_config.json"
)

// Checkpoint is an opened model.
type Checkpoint struct {
	Path string
	// Config is config.json, or what it would hold.
	Config     []byte
	Generation Generation
	Weights    *weights.Set
	// Manifest is an RDRR model's manifest.json, whose execution steps can serve as a kernel path.
	Manifest []byte
	Warnings []string

	folder string // of the side files; empty for a GGUF file, which has none
	// tokenizerFolder has the tokenizer's files, and may be an adapter's. It is empty for GGUF and RDRR.
	tokenizerFolder string

	specialTokens map[string]string // by keys such as eos_token

	// A model runs on token ids without these two, so their errors wait until they are asked for.
	tokenizer    *tokenizer.Tokenizer
	tokenizerErr error
	chat         *chat.Template
	chatErr      error
}

// Open opens a model's folder, a safetensors file with config.json beside it, or a GGUF file.
func Open(path string) (*Checkpoint, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Path: path, folder: path}
	if !info.IsDir() {
		c.folder = filepath.Dir(path)
	}
	if err := c.open(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Checkpoint) open() error {
	switch name := filepath.Base(c.Path); {
	case c.Path == c.folder:
		return c.openFolder()
	case gguf.Is(c.Path):
		return c.openGGUF(c.Path)
	case name == rdrr.ManifestFile:
		return c.openRDRR()
	case name == configFile: // a natural way to name its folder
		c.Path = c.folder
	}
	return c.openSafetensors()
}

// openFolder does not go by config.json alone, which many folders of GGUF files also have.
func (c *Checkpoint) openFolder() error {
	names, err := fs.Glob(os.DirFS(c.folder), "*")
	if err != nil {
		return err
	}
	isWeights := func(name string) bool {
		return strings.HasSuffix(strings.TrimSuffix(name, ".index.json"), ".safetensors")
	}
	switch {
	case c.has(configFile) && slices.ContainsFunc(names, isWeights):
	case c.has(rdrr.ManifestFile):
		return c.openRDRR()
	case gguf.Any(names):
		if names, err = gguf.Choose(names, ""); err != nil {
			return fmt.Errorf("%s: %w", c.folder, err)
		}
		return c.openGGUF(filepath.Join(c.folder, names[0]))
	}
	return c.openSafetensors()
}

func (c *Checkpoint) openGGUF(path string) error {
	c.folder = ""
	return c.adopt(gguf.Open(path))
}

func (c *Checkpoint) openRDRR() error {
	var err error
	if c.Manifest, err = c.File(rdrr.ManifestFile); err != nil {
		return err
	}
	return c.adopt(rdrr.Open(c.folder))
}

func (c *Checkpoint) adopt(model *foreign.Model, err error) error {
	if err != nil {
		return err
	}
	c.Weights, c.Warnings = model.Weights, model.Warnings
	c.setTokenizer(model.Tokenizer, model.TokenizerErr)
	c.chat, c.chatErr = chat.New(c.Path, model.Templates, model.SpecialTokens)
	if c.Config, err = json.Marshal(model.Config); err == nil {
		err = c.Generation.decode(c.Path, c.Config)
	}
	if err != nil {
		return fmt.Errorf("%s has a setting that cannot be right: %w", c.Path, err)
	}
	c.addEndTokens()
	c.specialTokens = model.SpecialTokens
	return nil
}

func (c *Checkpoint) openSafetensors() error {
	var err error
	if c.Config, err = c.File(configFile); errors.Is(err, fs.ErrNotExist) {
		names, _ := fs.Glob(os.DirFS(c.folder), "*") // the pattern is sound
		return noConfig(c.folder, names)
	} else if err != nil {
		return err
	}
	if err := jsonfile.Decode(c.Config, new(map[string]json.RawMessage)); err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(c.folder, configFile), err)
	}
	if c.Weights, err = weights.Open(c.Path); err != nil {
		return err
	}
	c.tokenizerFolder = c.folder
	t, warnings, err := tokenizer.ReadFolder(c.folder)
	c.Warnings = append(c.Warnings, warnings...)
	c.setTokenizer(t, err)
	c.chat, c.chatErr = chat.Read(c.folder)
	if c.chat != nil && t != nil {
		c.chat.AddTokens(t.Named()) // a tokenizer's class knows some that no file names
	}
	return c.readGeneration()
}

// noConfig explains a folder without config.json by what it has instead.
func noConfig(folder string, names []string) error {
	switch companions := gguf.Companions(names); {
	case slices.Contains(names, adapterConfigFile):
		return fmt.Errorf("%s is a LoRA adapter, not a model; load its base model, and pass this to LoRA", folder)
	case slices.Contains(names, "model_index.json"):
		return fmt.Errorf("%s is a diffusion pipeline, not a language model; LoadVAE opens its VAE", folder)
	case len(companions) > 0:
		return fmt.Errorf("%s has no model: its GGUF files, such as %s, are drafts, vision projectors or importance "+
			"matrices; to load a draft, add its name to the source", folder, companions[0])
	}
	return fmt.Errorf("%s has no %s, RDRR manifest or GGUF file, so it is not a model's folder", folder, configFile)
}

// setTokenizer keeps a tokenizer, or why there is none. One that cannot be read leaves a model that runs on ids.
func (c *Checkpoint) setTokenizer(t *tokenizer.Tokenizer, err error) {
	switch {
	case errors.Is(err, tokenizer.ErrAbsent):
		c.tokenizerErr = fmt.Errorf("%w; add one, or pass token ids", err)
	case err != nil:
		c.tokenizerErr = fmt.Errorf("the tokenizer cannot be read, so the model runs only on token ids: %w", err)
		c.Warnings = append(c.Warnings, c.tokenizerErr.Error())
	case t == nil:
		c.tokenizerErr = fmt.Errorf("%s holds no tokenizer; pass token ids", c.Path)
	default:
		c.tokenizer = t
	}
}

func (c *Checkpoint) has(name string) bool {
	_, err := os.Lstat(filepath.Join(c.folder, name))
	return err == nil
}

// Tokenizer returns the model's tokenizer, or an error that says why there is none.
func (c *Checkpoint) Tokenizer() (*tokenizer.Tokenizer, error) { return c.tokenizer, c.tokenizerErr }

// Chat returns the model's chat template, or an error that says why there is none.
func (c *Checkpoint) Chat() (*chat.Template, error) { return c.chat, c.chatErr }

// File returns a text file in the model's folder, such as "1_Pooling/config.json".
// The error for an absent one wraps fs.ErrNotExist.
func (c *Checkpoint) File(name string) ([]byte, error) {
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%s: the path %q is outside the model's folder", c.Path, name)
	}
	if c.folder == "" {
		return nil, fmt.Errorf("%s has no %s: %w", c.Path, name, fs.ErrNotExist)
	}
	return jsonfile.Bytes(filepath.Join(c.folder, name))
}

// Close unmaps the weights. No slice from a tensor's Bytes may be used afterwards.
func (c *Checkpoint) Close() error {
	if c.Weights == nil {
		return nil
	}
	return c.Weights.Close()
}
