package nn

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Rotation is how RoPE turns a head: each of its first pairs by the token's position times a frequency.
// NewRotation, RotationBy and a Config make one.
type Rotation struct {
	Interleaved bool // a pair is two neighbours, as in GPT-J, and not one from each half, as in Llama

	op graph.RoPE
}

// RotationBy is the rotation with a frequency for each pair, whose cosine and sine are multiplied by scale.
func RotationBy(frequencies []float32, scale float64) Rotation {
	return Rotation{op: graph.RoPE{Frequencies: slices.Clone(frequencies), Scale: float32(scale)}}
}

// NewRotation is the plain rotation of a head's first size values, whose pair i has the frequency theta^(-2i / size).
func NewRotation(theta float64, size int) Rotation {
	const largest = 1 << 14
	if !(theta > 0) || size < 2 || size%2 != 0 || size > largest {
		fail("NewRotation takes a positive base and an even size of at most %d, not %v and %d", largest, theta, size)
	}
	return RotationBy(arch.Frequencies(theta, size), 1)
}

// RoPE rotates each head of x [heads, size] by its token's position.
func (x Value) RoPE(r Rotation) Value {
	n, pairs := x.builder.operand("RoPE", x), len(r.op.Frequencies)
	if n.Rows != graph.Tokens || len(n.Shape) != 2 || pairs == 0 || 2*pairs > n.Last() {
		fail("RoPE cannot rotate %d pairs of each head in %v of shape %v, which must be tokens' [heads, size]",
			pairs, n.Rows, n.Shape)
	}
	if r.Interleaved {
		return x.rotateNeighbours(r)
	}
	return x.unary("RoPE", func(g *graph.Builder, n *graph.Node) *graph.Node { return g.RoPE(n, r.op) })
}

// rotateNeighbours deals each pair to two halves, and back.
func (x Value) rotateNeighbours(r Rotation) Value {
	heads, pairs := x.node.Shape[0], len(r.op.Frequencies)
	r.Interleaved = false
	halves := x.Slice(0, 2*pairs).Reshape(heads, pairs, 2).T().Reshape(heads, -1)
	rotated := halves.RoPE(r).Reshape(heads, 2, pairs).T().Reshape(heads, -1)
	if 2*pairs == x.Size() {
		return rotated
	}
	return rotated.Concat(x.Slice(2*pairs, x.Size()))
}

// Attention is how queries attend. Its zero value is the usual way.
type Attention struct {
	Scale   float64 // of the scores; zero is 1 / √size
	SoftCap float64 // zero for none
	Window  int     // the tokens that each one sees, itself included; zero for all
}

// cached is a value as a cache holds it.
type cached struct {
	node *graph.Node
	name string
	ring int
}

// Attention is that of queries [heads, size] over the keys and values [cache heads, size] of their text, and names
// attn_scores and attn_probs. It is causal if the model is. It caches keys and values, and layers that are given the
// same ones share that cache. Values may be smaller than keys.
func (b *Builder) Attention(q, k, v Value, how Attention) Value {
	inputs := graph.Nodes{b.operand("Attention", q), b.operand("Attention", k), b.operand("Attention", v)}
	if inputs.Has(func(n *graph.Node) bool { return n.Rows != graph.Tokens || len(n.Shape) != 2 || n.ByKey() }) {
		fail("Attention takes tokens' [heads, size], but got %v, %v and %v", q.Shape(), k.Shape(), v.Shape())
	}
	if how.Window < 0 || !(how.SoftCap >= 0) || math.IsNaN(how.Scale) {
		fail("Attention cannot take %+v", how)
	}
	if lacking := k.Size() - v.Size(); lacking > 0 { // the kernels take values of the keys' size
		return b.Attention(q, k, v.Concat(tensor.Full(0, v.Shape()[0], lacking)), how).Slice(0, v.Size())
	}
	prefix := b.prefix()
	b.attentions[prefix]++
	if b.attentions[prefix] > 1 {
		prefix += fmt.Sprint("attention_", b.attentions[prefix], ".")
	}
	scale := cmp.Or(how.Scale, 1/math.Sqrt(float64(q.Size())))
	op := graph.Attention{Scale: float32(scale), SoftCap: float32(how.SoftCap), Window: how.Window}
	return b.made("Attention", func(g *graph.Builder) *graph.Node {
		ring := how.Window
		if !g.Causal() { // a ring cannot look ahead
			ring = 0
		}
		keys := b.cache(cached{k.node, "k_cache", ring}, prefix)
		values := b.cache(cached{v.node, "v_cache", ring}, prefix)
		n := g.Attention(q.node, keys, values, op)
		shares := n.Long.Inputs[0]
		shares.Name, shares.Inputs[0].Name = prefix+"attn_probs", prefix+"attn_scores"
		return n
	})
}

func (b *Builder) cache(x cached, prefix string) *graph.Node {
	if b.caches[x] == nil {
		cache := &graph.Cache{Name: prefix + x.name, Shape: x.node.Shape, Window: x.ring}
		b.caches[x] = b.graph().Again(graph.Append{Cache: cache}, x.node.Shape, x.node)
	}
	return b.caches[x]
}
