package nn

import (
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/module"
)

// Family is a model's forward pass: it calls Embed, Layers and Unembed, and returns the logits.
// The built-in ones are written so too. What this file adds to a Builder and its Values works only in a family.
type Family = func(b *Builder) Value

func runFamily(function any, a *arch.Builder) *graph.Node {
	b := newBuilder(&module.Call{Builder: a.Sketch})
	defer func() { b.call = nil }()
	b.family, b.config = a, newConfig(b, a.Config)
	logits := b.returned("family", function.(Family)(b))
	a.Inner, a.KVHeads, a.HeadSize = b.config.Inner, b.config.KVHeads, b.config.HeadSize
	return logits
}

// checkpoint returns what reads the checkpoint, for an op that needs one.
func (b *Builder) checkpoint(op string) *arch.Builder {
	b.graph()
	if b.family == nil {
		fail("%s reads a checkpoint, so it works in a Family and not in a module", op)
	}
	return b.family
}

// loaded is made, for an op that reads the checkpoint.
func (b *Builder) loaded(op string, build func(a *arch.Builder) *graph.Node) Value {
	a := b.checkpoint(op)
	return b.made(op, func(*graph.Builder) *graph.Node { return build(a) })
}

// Has reports whether the checkpoint has a weight, which is named as for Weight.
func (b *Builder) Has(name string) bool { return b.checkpoint("Has").Has(name) }

// Ignore lists weights, or whole modules, that are meant to stay unused. They are named as for Weight, and a star
// stands for any text. Any other unused weight is an error.
func (b *Builder) Ignore(patterns ...string) {
	for _, pattern := range patterns {
		b.checkpoint("Ignore").Ignore(pattern)
	}
}

// Bidirectional lets each token see its whole text. Such a model gives embeddings, and no logits. Call it first.
func (b *Builder) Bidirectional() { b.checkpoint("Bidirectional").Bidirectional() }

// Embed is each token's row of a module's table, times scale. head names the module that Unembed applies, which is the
// same table if the config has tie_word_embeddings.
func (b *Builder) Embed(table, head string, scale float64) Value {
	return b.loaded("Embed", func(a *arch.Builder) *graph.Node { return a.Embed(table, head, scale) })
}

// Lookup is each token's row of a further module's table [entries, width], times scale.
func (b *Builder) Lookup(table string, entries, width int, scale float64) Value {
	return b.loaded("Lookup", func(a *arch.Builder) *graph.Node { return a.Lookup(table, entries, width, scale) })
}

// Positions is the row of a module's table for each token's position, after some rows that it skips, as OPT does two.
func (b *Builder) Positions(table string, skipped int) Value {
	if skipped < 0 {
		fail("Positions cannot skip %d rows", skipped)
	}
	return b.loaded("Positions", func(a *arch.Builder) *graph.Node { return a.Positions(table, skipped) })
}

// Layers runs each layer in turn on the residual stream. Within one, weights and names are that layer's.
// It names embed_out, each layer_in and layer_out, and pre_final_norm.
func (b *Builder) Layers(x Value, layer func(index int, x Value) Value) Value {
	return b.loaded("Layers", func(a *arch.Builder) *graph.Node {
		return a.EachLayer(b.operand("Layers", x), func(index int, x *graph.Node) *graph.Node {
			return b.returned("layer", layer(index, Value{b, x}))
		})
	})
}

// Unembed applies the output head to the final states, which it names final_norm.
// In a checkpoint that only makes embeddings, those states are the output, and what follows is left out.
func (b *Builder) Unembed(x Value) Value {
	return b.loaded("Unembed", func(a *arch.Builder) *graph.Node { return a.Unembed(b.operand("Unembed", x)) })
}

// Linear applies a module of the checkpoint to the whole row of x, and gives rows of a shape. Its weight stays packed,
// and Quantize and LoRA reach it. So long as the result has no name, a Slice of it is a product with just those rows of
// the weight: that is how a fused one is split.
func (x Value) Linear(module string, biased bool, shape ...int) Value {
	return x.linear("Linear", module, arch.Matrix, biased, shape)
}

// Router is Linear for the module that scores a token's experts, which Quantize spares.
func (x Value) Router(module string, biased bool, experts int) Value {
	return x.linear("Router", module, arch.Small, biased, []int{experts})
}

func (x Value) linear(op, module string, kind arch.Kind, biased bool, shape []int) Value {
	n := x.builder.rowOfTokens(op, x)
	if len(shape) == 0 || slices.Min(shape) < 1 {
		fail("%s: %s cannot give rows of the shape %v", op, module, shape)
	}
	return x.builder.loaded(op, func(a *arch.Builder) *graph.Node { return a.Linear(n, module, kind, biased, shape) })
}

// ExpertLinear applies the modules of the experts that ids [K] chooses, and gives [K, out]. x is [in], or [K, in].
// In their name a star stands for the number, as in "mlp.experts.*.up_proj". They may also be stored as one tensor
// [experts, out, in], whose name is the same without "*.".
func (x Value) ExpertLinear(ids Value, modules string, experts, out int) Value {
	b := x.builder
	n, chosen := b.rowOfTokens("ExpertLinear", x), b.rowOfTokens("ExpertLinear", ids)
	if !strings.Contains(modules, "*.") || experts < 1 {
		fail(`ExpertLinear takes a name with "*." for the number, and at least one expert, not %q and %d`,
			modules, experts)
	}
	return b.loaded("ExpertLinear", func(a *arch.Builder) *graph.Node {
		return a.ExpertLinear(n, chosen, modules, experts, out)
	})
}

// rowOfTokens is operand, for an op that takes no weight, nor what has an axis of keys.
func (b *Builder) rowOfTokens(op string, x Value) *graph.Node {
	n := b.operand(op, x)
	if n.Rows == graph.Single || n.ByKey() {
		fail("%s takes a value that differs from token to token, and has no axis of keys", op)
	}
	return n
}
