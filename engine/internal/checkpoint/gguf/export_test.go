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

// ReadRaw returns a file's metadata, and its tensors' values and shapes, under GGUF's own names.
func ReadRaw(path string) (values map[string]any, floats map[string][]float32, shapes map[string][]int, err error) {
	t := &translation{Model: foreign.Model{Weights: weights.NewSet(path)}}
	if err := t.readParts(path); err != nil {
		return nil, nil, nil, err
	}
	floats, shapes = map[string][]float32{}, map[string][]int{}
	for name, x := range t.stored {
		floats[name], shapes[name] = x.Floats(), x.Shape
	}
	return t.values, floats, shapes, t.Weights.Close()
}

// RewriteTokenizer writes a tokenizer as a file of that architecture would hold it, and reads it back.
func RewriteTokenizer(own *tokenizer.Tokenizer, architecture string) (*tokenizer.Tokenizer, error) {
	d := &Draft{Source: &Source{Tokenizer: own, Vocabulary: own.Size() + 2}}
	d.metadata = &metadata{architecture: architecture}
	d.writeTokenizer()
	t := d.unwritten()
	t.Config = foreign.Object{}
	t.readTokenizer()
	return t.Tokenizer, t.TokenizerErr
}
