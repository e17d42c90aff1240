package save

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// weight is one of the model's, and its value with the adapters merged in. A matrix is [out, in].
type weight struct {
	arch.Weight
	value *weights.Tensor
}

// listWeights leaves out a head that is still its embedding table, and has the config say whether it is.
func (s *saving) listWeights() {
	var unpacked []string
	var tables []*weights.Tensor
	tied := false
	for _, w := range s.Weights {
		value := w.MergedTensor()
		if w.Kind == arch.Table {
			if slices.Contains(tables, value) {
				tied = true
				continue
			}
			tables = append(tables, value)
			if len(tables) == 1 && s.storedRows(w.Name) != value.Rows() { // an adapter has added tokens
				textPart(s.config)["vocab_size"] = value.Rows()
			}
		}
		if value != w.Tensor && isPacked(w.Tensor) {
			unpacked = append(unpacked, w.Name)
		}
		s.weights = append(s.weights, weight{w, s.narrowed(w.Name, value)})
	}
	if s.Generates() && !tied {
		s.untie()
	}
	if unpacked != nil {
		s.notice("%s are quantised and have a LoRA adapter, so they are written as F32, which keeps the sum exact; "+
			"to pack it, save without Quantize, load that with Quantize, and save again", some(unpacked))
	}
}

func isPacked(t *weights.Tensor) bool { return t.Stored().Type.BlockValues() > 1 }

// stored returns a tensor as the model's checkpoint has it, or nil.
func (s *saving) stored(name string) *weights.Tensor {
	t, _ := s.Files().Weights.Get(name)
	return t
}

func (s *saving) storedRows(name string) int {
	if t := s.stored(name); t != nil {
		return t.Rows()
	}
	return 0
}

func (s *saving) untie() {
	for _, part := range []object{s.config, textPart(s.config)} {
		part["tie_word_embeddings"] = false
		if _, ok := part["tie_embedding"]; ok { // LFM2's spelling
			part["tie_embedding"] = false
		}
	}
}

// narrowed returns a user's F32 tensor in the checkpoint's 16-bit type if that loses nothing, as when rows were zeroed.
func (s *saving) narrowed(name string, t *weights.Tensor) *weights.Tensor {
	old := s.stored(name)
	if old == nil || t.Type != weights.F32 || old.Type == weights.F32 || old.Type.BlockValues() > 1 {
		return t
	}
	if t == old.As(weights.F32) { // as QuantizeWeights was asked to
		return t
	}
	wide, back := make([]float32, t.Columns()), make([]float32, t.Columns())
	for row := range t.Rows() {
		weights.Decode(weights.F32, t.ReadRows(row, row+1), wide)
		weights.Decode(old.Type, weights.Encode(old.Type, wide), back)
		if !slices.Equal(wide, back) {
			return t
		}
	}
	return t.As(old.Type)
}

// spare returns the checkpoint's tensors that the model never uses, such as a tower that only transformers runs.
// Those that an override has left out are not among them.
func (s *saving) spare() (tensors []*weights.Tensor) {
	files, used := s.Files(), map[string]bool{}
	lists := [][]arch.Weight{s.Weights}
	if original, err := arch.Build(s.Bare(files.Config, files.Weights)); err == nil { // it may need the overrides
		lists = append(lists, original.Weights)
	}
	for _, w := range slices.Concat(lists...) {
		used[w.Name] = true
	}
	for _, name := range files.Weights.Names() {
		if t := s.stored(name); t != nil && !used[name] { // the rest are masks and counters, which nothing loads
			tensors = append(tensors, t)
		}
	}
	return tensors
}
