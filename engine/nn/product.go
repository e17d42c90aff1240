package nn

import (
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// MatMul is the matrix product of x [..., K] with a weight or a tensor [K, N], or [K].
// Two values that differ from row to row are multiplied within each row, as [..., M, K] by [..., K, N].
func (x Value) MatMul(y any) Value {
	b := x.builder
	left, right := b.operand("MatMul", x), b.operand("MatMul", y)
	shared := right.Rows == graph.Single && len(right.Shape) <= 2
	rank := len(right.Shape)
	fits := left.Last() == right.Shape[0]
	if !shared {
		fits = rank >= 2 && len(left.Shape) == rank && left.Last() == right.Shape[rank-2] &&
			slices.Equal(left.Shape[:rank-2], right.Shape[:rank-2])
	}
	if !fits || left.ByKey() || right.ByKey() {
		fail("MatMul: the shape %v cannot be multiplied by the shape %v", left.Shape, right.Shape)
	}
	return b.made("MatMul", func(g *graph.Builder) *graph.Node {
		switch {
		case !shared:
			return g.Product(left, g.Transpose(right))
		case rank == 1:
			return g.Sum(g.Map(graph.Times, left, right))
		}
		return byMatrix(g, left, right)
	})
}

// byMatrix has a weight's product take the kernels that a model's own do, where it can.
func byMatrix(g *graph.Builder, x, matrix *graph.Node) *graph.Node {
	transposed := graph.Is[graph.Transpose](matrix)
	if transposed {
		matrix = matrix.Inputs[0]
	}
	op, constant := matrix.Op.(graph.Constant)
	if !constant || len(x.Shape) > 1 || x.Rows == graph.Single {
		return g.Multiply(x, matrix, transposed)
	}
	weight := op.Value
	if !transposed {
		weight = weight.Transposed()
	}
	return g.Linear(x, weight, nil, weight.Rows())
}

// RoPE rotates each head of x [heads, size] by its token's position, pairing the two halves as Llama does.
func (x Value) RoPE(theta float64) Value {
	return x.unary("RoPE", func(g *graph.Builder, n *graph.Node) *graph.Node {
		if n.Rows != graph.Tokens || len(n.Shape) != 2 || n.Last()%2 != 0 || !(theta > 0) {
			fail("RoPE takes tokens' heads of an even size and a positive base, not %v of shape %v and %v", n.Rows, n.Shape, theta)
		}
		op := graph.RoPE{Frequencies: make([]float32, n.Last()/2), Scale: 1}
		for i := range op.Frequencies {
			op.Frequencies[i] = float32(math.Pow(theta, -2*float64(i)/float64(n.Last())))
		}
		return g.RoPE(n, op)
	})
}

// Attention is that of queries [heads, size] over the keys and values [cache heads, size] of their text, which it
// caches. It is causal if the model is. A window of zero is none.
func (b *Builder) Attention(q, k, v Value, window int) Value {
	inputs := graph.Nodes{b.operand("Attention", q), b.operand("Attention", k), b.operand("Attention", v)}
	if window < 0 || inputs.Has(func(n *graph.Node) bool { return n.Rows != graph.Tokens || len(n.Shape) != 2 || n.ByKey() }) {
		fail("Attention takes tokens' heads, and a window that is not negative, but got %v, %v, %v and %d",
			q.Shape(), k.Shape(), v.Shape(), window)
	}
	prefix := b.graph().Prefix
	if b.caches++; b.caches > 1 {
		prefix += fmt.Sprint("attention_", b.caches, ".")
	}
	return b.made("Attention", func(g *graph.Builder) *graph.Node {
		cache := func(x *graph.Node, name string) *graph.Node {
			return g.Again(graph.Append{Cache: &graph.Cache{Name: prefix + name, Shape: x.Shape}}, x.Shape, x)
		}
		op := graph.Attention{Scale: float32(1 / math.Sqrt(float64(inputs[0].Last()))), Window: window}
		n := g.Attention(inputs[0], cache(inputs[1], "k_cache"), cache(inputs[2], "v_cache"), op)
		shares := n.Long.Inputs[0]
		shares.Name, shares.Inputs[0].Name = prefix+"attn_probs", prefix+"attn_scores"
		return n
	})
}
