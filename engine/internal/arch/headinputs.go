package arch

import (
	"regexp"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

var headInputName = regexp.MustCompile(`(^|[\s.*])[qkv]_in(\s|$)`)

// NamesHeadInputs reports whether a pattern spells out q_in, k_in or v_in. They are as large as a residual stream for
// each head, so no star alone reaches them.
func NamesHeadInputs(pattern string) bool { return headInputName.MatchString(pattern) }

// projectHeads applies a module to x, a normed stream, giving [heads, size]. With HeadInputs its long form gives each
// head a copy of the stream before that norm, under a name.
func (b *Builder) projectHeads(x *graph.Node, p projection, name string, heads, size int) *graph.Node {
	if !b.headInputs {
		return b.project(x, p, heads, size)
	}
	stream, norm := x, (*graph.Norm)(nil)
	if op, ok := x.Op.(graph.Norm); ok && x.Layer == b.index {
		stream, norm = x.Inputs[0], &op
	}
	long := b.LongForm(func() *graph.Node {
		// A head's rows of a weight are to it what an expert's are to a token.
		own := b.Stretch(b.Count(heads), b.Slice(stream, 0, 1))
		each := b.Stretch(stream, b.Count(heads, 1)).As(name) // [heads, W]
		if norm != nil {
			each = b.Norm(each, *norm).For("head_norm")
		}
		y := b.Builder.ExpertLinear(each, own, p.weight.Reshaped(heads, size, b.Width)).For("head_proj")
		if p.bias != nil {
			y = b.AddVector(y, p.bias)
		}
		for _, d := range p.deltas {
			rank := d.down.Rows()
			low := b.Builder.ExpertLinear(each, own, d.down.Reshaped(1, rank, b.Width)).For("head_proj") // all ids clamp to 0
			low = b.Scale(low, float32(d.scale))
			y = b.Add(y, b.Builder.ExpertLinear(low, own, d.up.Reshaped(heads, size, rank)).For("head_proj"))
		}
		return y
	})
	y := b.project(x, p, heads, size)
	y.Long = long
	return y
}
