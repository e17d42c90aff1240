package engine

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/save"
)

// Save writes the model as a GGUF file, if the path ends in .gguf, or else as a folder that transformers loads. It has
// the tokenizer, the chat template and the generation settings, and SetWeight, Config, Quantize and LoRA are applied,
// so Load gives the same logits from it. Quantised weights stay packed wherever GGUF can hold them; elsewhere they are
// decoded, with a warning. What the format cannot hold, such as a Patch, is an error.
//
// The result appears whole or not at all. It replaces only a GGUF file or a folder that is as Save left it, and never
// the files of a model that is loaded.
func (m *Model) Save(ctx context.Context, path string, options ...Option) error {
	_, err := within(m, "Save", options, func(s *call.Settings) (none struct{}, err error) {
		return none, save.Save(ctx, m.model, path, s.Listener)
	})
	return err
}
