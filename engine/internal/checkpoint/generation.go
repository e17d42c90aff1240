package checkpoint

import (
	"cmp"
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
}

// readGeneration reads generation_config.json or, as transformers does without one, the same keys in config.json.
func (c *Checkpoint) readGeneration() error {
	var config Generation
	var nested struct {
		Text Generation `json:"text_config"`
	}
	if err := cmp.Or(jsonfile.Decode(c.Config, &config), jsonfile.Decode(c.Config, &nested)); err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(c.folder, configFile), err)
	}
	if err := jsonfile.Read(filepath.Join(c.folder, generationFile), &c.Generation); errors.Is(err, fs.ErrNotExist) {
		c.Generation = config
	} else if err != nil {
		return err
	}
	c.addEndTokens(slices.Concat(config.EndTokens, nested.Text.EndTokens)...)

	if c.tokenizer == nil {
		return nil
	}
	special, err := chat.SpecialTokens(c.folder)
	if id, ok := c.tokenizer.ID(special["eos_token"]); ok {
		c.addEndTokens(id)
	}
	return err
}

// addEndTokens keeps the end tokens sorted, each once, and without the -1 that stands for none.
func (c *Checkpoint) addEndTokens(ids ...int) {
	all := slices.DeleteFunc(slices.Concat(ids, c.Generation.EndTokens), func(id int) bool { return id < 0 })
	slices.Sort(all)
	c.Generation.EndTokens = slices.Compact(all)
}
