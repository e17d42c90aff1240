package gguf

import (
	"errors"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// ReadTokenizer reads a file that holds a vocabulary and no model.
func ReadTokenizer(path string) (*tokenizer.Tokenizer, error) {
	t := &translation{Model: foreign.Model{Config: foreign.Object{}, Weights: weights.NewSet(path)}}
	if err := t.readParts(path); err != nil {
		return nil, err
	}
	t.readTokenizer()
	return t.Tokenizer, errors.Join(t.TokenizerErr, t.Weights.Close())
}
