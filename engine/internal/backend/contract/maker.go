package contract

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// maker builds a graph with random weights.
type maker struct {
	*graph.Builder
	random *rand.Rand
	count  int // of the weights so far
}

// tensor makes a weight whose values are of about that size.
func (m *maker) tensor(format weights.Type, size float64, shape ...int) *weights.Tensor {
	m.count++
	return weights.Random(fmt.Sprint("weight.", m.count), m.random, format, size, shape...)
}

// matrix makes a weight whose products are as large as their inputs.
func (m *maker) matrix(format weights.Type, rows, columns int) *weights.Tensor {
	return m.tensor(format, 1/math.Sqrt(float64(columns)), rows, columns)
}

// vector makes values around a mean. Successive ones take the three plain formats in turn.
func (m *maker) vector(mean float32, shape ...int) *weights.Tensor {
	values := m.tensor(weights.F32, 0.3, shape...).Mapped("", func(value float32) float32 { return mean + value })
	return values.As([]weights.Type{weights.F32, weights.BF16, weights.F16}[m.count%3])
}

// linear adds a product, with or without a bias.
func (m *maker) linear(x *graph.Node, format weights.Type, biased bool, shape ...int) *graph.Node {
	rows := graph.Shape(shape).Width(0)
	return m.Linear(x, m.matrix(format, rows, x.Width(0)), m.bias(biased, rows), shape...)
}

func (m *maker) bias(biased bool, width int) *weights.Tensor {
	if !biased {
		return nil
	}
	return m.vector(0, width)
}

// norm adds an RMS norm whose weight is stored less offset.
func (m *maker) norm(x *graph.Node, offset float32) *graph.Node {
	return m.Norm(x, graph.Norm{Weight: m.vector(1-offset, x.Last()), Epsilon: 1e-5, Offset: offset})
}

func (m *maker) layerNorm(x *graph.Node) *graph.Node {
	return m.Norm(x, graph.Norm{Weight: m.vector(1, x.Last()), Bias: m.vector(0, x.Last()), Epsilon: 1e-5, Centre: true})
}

// rotation is the usual RoPE over so many pairs.
func rotation(pairs int) graph.RoPE {
	op := graph.RoPE{Frequencies: make([]float32, pairs), Scale: 1}
	for i := range pairs {
		op.Frequencies[i] = float32(math.Pow(10000, -float64(i)/float64(pairs)))
	}
	return op
}

// attend adds caches and the attention over them. A window makes them rings, unless the attention is whole.
func (m *maker) attend(q, k, v *graph.Node, op graph.Attention, whole bool) *graph.Node {
	window := op.Window
	if whole {
		window = 0
	}
	op.Scale = float32(1 / math.Sqrt(float64(q.Last())))
	return m.Attention(q, m.Append(k, "k_cache", window), m.Append(v, "v_cache", window), op)
}
