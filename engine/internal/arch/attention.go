package arch

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// maxHeadSize is far above any real head, and bounds what is computed from the config before a weight confirms it.
const maxHeadSize = 1 << 14

// attention is grouped-query attention, with the additions that families have made to it. Nil parts are left out.
type attention struct {
	graph.Attention
	b                 *builder
	kvHeads, headSize int

	q, k, v, o          projection // with no weight in v, the values are the keys as projected
	gate                *projection
	qNorm, kNorm, vNorm *graph.Norm
	rope                *graph.RoPE

	// caches is where apply leaves the layer's keys and values. With no weight in k, it is where another layer left them.
	caches *caches
}

type caches struct{ keys, values *graph.Node }

// attention starts a block of the model's usual sizes and scale, with no weights yet.
func (b *builder) attention() *attention {
	return &attention{
		Attention: graph.Attention{Scale: inverseRoot(float64(b.HeadSize))},
		b:         b, kvHeads: b.KVHeads, headSize: b.HeadSize, caches: &caches{},
	}
}

func inverseRoot(x float64) float32 { return float32(1 / math.Sqrt(x)) }

// loadInput loads the projection from the stream to that many heads.
func (a *attention) loadInput(module, role string, heads int, biased bool) projection {
	return a.b.projection(module, role, heads*a.headSize, a.b.Width, biased)
}

func (a *attention) loadOutput(module string, biased bool) {
	a.o = a.b.projection(module, "o_proj", a.b.Width, a.b.Heads*a.headSize, biased)
}

// loadQKV loads the modules that most families name as Llama does. A query head is querySize heads wide.
func (a *attention) loadQKV(querySize int, biased bool) {
	a.q = a.loadInput("self_attn.q_proj", "q_proj", querySize*a.b.Heads, biased)
	a.k = a.loadInput("self_attn.k_proj", "k_proj", a.kvHeads, biased)
	a.v = a.loadInput("self_attn.v_proj", "v_proj", a.kvHeads, biased)
}

func (a *attention) loadNorms(query, key string, offset float32) {
	a.qNorm, a.kNorm = a.b.rmsNorm(query, a.headSize, offset), a.b.rmsNorm(key, a.headSize, offset)
}

// apply computes the block's output [W] from its normed input [W].
func (a *attention) apply(x *graph.Node) *graph.Node {
	b := a.b
	q := b.projectHeads(x, a.q, "q_in", b.Heads, a.headSize).As("q_proj") // [H, D]
	if a.k.weight != nil {
		q = a.appendKeysAndValues(x, q)
	} else {
		q = a.rotated(b.normed(q, a.qNorm, site{"q_norm", "q_norm"}), "q")
	}
	if a.caches.keys == nil {
		fail("layer %d reads the keys and values of an earlier layer, which computes none", b.index)
	}

	heads := b.Attention(q, a.caches.keys, a.caches.values, a.Attention).For("attention") // [H, D]
	if a.gate != nil {
		gate := b.project(x, *a.gate, b.Heads, a.headSize).As("attn_gate")
		heads = b.Gated(gate, heads.As("attn_ungated"), graph.Sigmoid).For("attn_gating")
	}
	return b.mergeHeads(heads, a.o)
}

// mergeHeads applies a block's output projection to its heads [H, D].
func (b *builder) mergeHeads(heads *graph.Node, out projection) *graph.Node {
	merged := b.MergeHeads(heads.As("attn_out"), out.weight, out.bias, b.Width).For(out.role)
	return b.addDeltas(merged, heads, out.deltas).As("o_proj")
}

// appendKeysAndValues fills the caches. It also norms and rotates q, so that like ops stand together for a planner to fuse.
func (a *attention) appendKeysAndValues(x, q *graph.Node) *graph.Node {
	b := a.b
	k := b.projectHeads(x, a.k, "k_in", a.kvHeads, a.headSize).As("k_proj") // [cache heads, D]
	v := k
	if a.v.weight != nil {
		v = b.projectHeads(x, a.v, "v_in", a.kvHeads, a.headSize)
	}
	v = b.named(v, "v_proj")

	q = b.normed(q, a.qNorm, site{"q_norm", "q_norm"})
	k = b.normed(k, a.kNorm, site{"k_norm", "k_norm"})
	v = b.normed(v, a.vNorm, site{"v_norm", "v_norm"})
	q, k = a.rotated(q, "q"), a.rotated(k, "k")

	ring := a.Window
	if !b.Causal() {
		ring = 0
	}
	*a.caches = caches{b.Append(k, b.cachePrefix+"k_cache", ring), b.Append(v, b.cachePrefix+"v_cache", ring)}
	return q
}

func (a *attention) rotated(x *graph.Node, letter string) *graph.Node {
	if a.rope == nil {
		return x
	}
	return a.b.RoPE(x, *a.rope).As(letter + "_rope").For("rope_" + letter)
}
