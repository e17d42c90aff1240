// Package foreign is what the readers of GGUF and RDRR both produce: a model of another format, in transformers' terms.
package foreign

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The names that transformers gives to kinds of layer.
const (
	FullAttention    = "full_attention"
	SlidingAttention = "sliding_attention"
	LinearAttention  = "linear_attention"
	Convolution      = "conv"
)

// MaxLayers bounds the lists that a false count of layers could make.
const MaxLayers = 4096

// Object is a JSON object.
type Object = map[string]any

// Model is a translated model.
type Model struct {
	// Config is config.json, with the keys of generation_config.json in it.
	Config    Object
	Weights   *weights.Set
	Tokenizer *tokenizer.Tokenizer // nil if there is none
	// TokenizerErr says why the model's tokenizer could not be read.
	TokenizerErr error
	// Templates and SpecialTokens are the arguments of chat.New.
	Templates, SpecialTokens map[string]string
	Warnings                 []string
}

// Warn adds a warning about the model's file.
func (m *Model) Warn(format string, args ...any) {
	m.Warnings = append(m.Warnings, m.Weights.Source+": "+fmt.Sprintf(format, args...))
}

// LayerTypes lists, for each layer, other where isOther holds and FullAttention elsewhere.
func LayerTypes(layers int, other string, isOther func(layer int) bool) []string {
	types := make([]string, layers)
	for i := range types {
		if types[i] = FullAttention; isOther(i) {
			types[i] = other
		}
	}
	return types
}
