package arch

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// projection is a linear module's tensors.
type projection struct {
	role         string
	weight, bias *weights.Tensor // [out, in]; [out] or nil
	deltas       []delta         // from LoRA adapters
}

// load reads a linear module, with no deltas yet. transformers stores GPT-2's as [in, out], and GGUF as [out, in].
func (b *Builder) load(module string, kind Kind, out, in int, biased bool) (p projection) {
	switch b.Settings.Text("linear_layout") {
	case "", "out_in":
		p.weight = b.store.get(module+".weight", kind, out, in)
	case "in_out":
		p.weight = b.store.getTransposed(module+".weight", out, in)
	default:
		b.Settings.Refuse("linear_layout", "in_out or out_in")
	}
	if biased {
		p.bias = b.store.get(module+".bias", Small, out)
	}
	return p
}

// projection loads a linear module with its deltas.
func (b *Builder) projection(module, role string, out, in int, biased bool) projection {
	p := b.load(module, Matrix, out, in, biased)
	p.role = role
	return b.adapt(module, p)
}

// part returns some outputs of a module that holds several projections, which are in rising order; nil is all.
func (p projection) part(rows []int) projection {
	if rows == nil {
		return p
	}
	take := func(t *weights.Tensor) *weights.Tensor {
		if from, to := rows[0], rows[len(rows)-1]+1; to-from == len(rows) {
			return t.RowRange(from, to)
		}
		return t.TakeRows(rows)
	}
	if p.bias != nil {
		p.bias = take(p.bias.Reshaped(p.weight.Rows(), 1)).Reshaped(len(rows))
	}
	p.weight, p.deltas = take(p.weight), slices.Clone(p.deltas)
	for i := range p.deltas {
		p.deltas[i].up = take(p.deltas[i].up)
	}
	return p
}

// project applies a module to x, giving rows of that shape.
func (b *Builder) project(x *graph.Node, p projection, shape ...int) *graph.Node {
	return b.addDeltas(b.Builder.Linear(x, p.weight, p.bias, shape...).For(p.role), x, p.deltas)
}

// mergeHeads applies a block's output projection to its heads [H, D].
func (b *Builder) mergeHeads(heads *graph.Node, out projection) *graph.Node {
	merged := b.MergeHeads(heads, out.weight, out.bias, out.weight.Rows()).For(out.role)
	return b.addDeltas(merged, heads, out.deltas)
}
