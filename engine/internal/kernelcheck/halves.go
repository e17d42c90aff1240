package kernelcheck

import (
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// halves says which of a step's tensors a kernel binds as f16. The host rounds those for it, which is no error of the
// kernel's, so a trial gives both sides values that f16 holds, and keeps its tolerance.
type halves struct{ inputs, matrices bool }

func halvesOf(k *shader.Kernel) halves {
	var h halves
	for _, name := range k.Tensors() {
		switch {
		case !k.BindsHalves(name) || k.Writes(name):
		case name == "w" || name == "table" || strings.HasPrefix(name, "w_"):
			h.matrices = true
		default:
			h.inputs = true
		}
	}
	return h
}

func (h halves) input(values []float32) []float32 {
	if h.inputs {
		weights.Decode(weights.F16, weights.Encode(weights.F16, values), values)
	}
	return values
}

func (h halves) matrix(w *weights.Tensor) *weights.Tensor {
	if h.matrices && len(w.Shape) > 1 {
		return w.As(weights.F16)
	}
	return w
}
