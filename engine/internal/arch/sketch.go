package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// What package nn calls while a family draws its sketch: the steps that read the checkpoint, and a model's frame.
// A sketch is the forward pass as it was written. It has no adapters, pictures or long forms of products yet.

// drawn is what a family has done so far.
type drawn struct {
	embedded, layered bool
	head              *module     // nil in a model that gives no logits
	states            *graph.Node // the final ones, once Unembed has them
	fingerprint       uint64
}

// module is a linear one of the checkpoint.
type module struct {
	projection
	name    string
	layer   int
	adapted bool
}

// product is the op of a module, or of some of its outputs.
type product struct {
	*module
	rows []int // nil for all
}

// embedding is the op that looks up each token.
type embedding struct {
	*module
	scale float64
}

func (product) Kind() string                      { return graph.Linear{}.Kind() }
func (embedding) Kind() string                    { return graph.Lookup{}.Kind() }
func (*module) Weights() (_, _ []*weights.Tensor) { return nil, nil }

// LayerPrefix goes before the names of the current layer's tensors.
func (b *Builder) LayerPrefix() string { return layerPrefix(b.index) }

// Named gives a node of the sketch a name, or a further one.
func (b *Builder) Named(x *graph.Node, name string) *graph.Node {
	return named(b.Sketch, b.index, x, name)
}

// Has reports whether the checkpoint has a tensor.
func (b *Builder) Has(name string) bool { return b.store.has(name) }

// Ignore lets the checkpoint and its adapters hold the tensors, or the modules, that fit a pattern.
func (b *Builder) Ignore(pattern string) {
	last := names.Stage(pattern)
	for _, name := range b.adapterNames(pattern, last) {
		b.store.ignored = append(b.store.ignored, name, name+".*")
	}
}

// Weight loads a small tensor, which with no shape given has the one that is stored.
func (b *Builder) Weight(name string, shape []int) *weights.Tensor {
	if shape == nil {
		t, err := b.store.set.Get(b.store.fullName(name))
		shape = []int{1}
		if err == nil && len(t.Shape) > 0 {
			shape = t.Shape
		}
	}
	return b.store.get(name, Small, shape...)
}

// Linear applies a module to the whole row of x.
func (b *Builder) Linear(x *graph.Node, name string, kind Kind, biased bool, shape graph.Shape) *graph.Node {
	m := &module{projection: b.load(name, kind, shape.Width(0), x.Width(0), biased), name: name, layer: b.index}
	return b.Sketch.Again(product{module: m}, shape, x)
}

// ExpertLinear applies the chosen ones of some modules. A star in their name stands for an expert's number.
// They may be stored one by one, as most were released, or stacked, as transformers 5 and GGUF hold them.
func (b *Builder) ExpertLinear(x, ids *graph.Node, name string, experts, out int) *graph.Node {
	b.Experts, b.ExpertsPerToken = experts, ids.Width(0)
	stacked := strings.Replace(name, "*.", "", 1)
	if b.store.has(stacked) {
		return b.Sketch.ExpertLinear(x, ids, b.store.get(stacked, Matrix, experts, out, x.Last()))
	}
	var parts []*weights.Tensor
	for expert := range experts {
		own := strings.Replace(name, "*", fmt.Sprint(expert), 1)
		parts = append(parts, b.store.get(own+".weight", Matrix, out, x.Last()))
	}
	stack := weights.Concat(b.store.fullName(stacked), parts...).Reshaped(experts, out, x.Last())
	return b.Sketch.ExpertLinear(x, ids, stack)
}

// Bidirectional lets each token see its whole text.
func (b *Builder) Bidirectional() {
	if b.drawn.embedded {
		Fail("Bidirectional has to come before Embed")
	}
	b.Builder.Bidirectional()
	b.Sketch.Bidirectional()
}

// Embed looks up the tokens, and loads the output head too, unless the model only makes embeddings.
func (b *Builder) Embed(tableName, headName string, scale float64) *graph.Node {
	if b.drawn.embedded {
		Fail("a family calls Embed once: a further table takes Lookup")
	}
	var architectures []string
	b.Settings.Decode("architectures", &architectures)
	bare := slices.ContainsFunc(architectures, func(name string) bool {
		return strings.HasSuffix(name, "Model") && !strings.HasSuffix(name, "LMHeadModel")
	})
	tied, wanted := b.Causal() && b.Settings.Flag("tie_word_embeddings"), b.Causal() && b.pooling == nil && !bare
	table, head := b.store.vocabulary(tableName+".weight", headName+".weight", b.Vocabulary, b.Width, tied, wanted)
	b.Vocabulary, b.drawn.embedded = table.Rows(), true // an adapter may bring more tokens
	if head != nil && b.Causal() {
		p := projection{role: "lm_head", weight: head}
		b.drawn.head = &module{projection: p, name: headName, layer: graph.NoLayer}
	}
	m := &module{projection: projection{role: "embed", weight: table}, name: tableName, layer: b.index}
	return b.Sketch.Again(embedding{m, scale}, graph.Shape{b.Width})
}

// Lookup gives each token its row of a further table.
func (b *Builder) Lookup(name string, entries, width int, scale float64) *graph.Node {
	table := b.store.get(name+".weight", Table, entries, width)
	return b.Sketch.Lookup(graph.Lookup{Table: table, Scale: float32(scale)}).For("embed")
}

// Positions looks up a learned vector for each token's position.
func (b *Builder) Positions(name string, skipped int) *graph.Node {
	table := b.store.get(name+".weight", Small, skipped+b.ContextLength, b.Width)
	if skipped > 0 {
		table = table.RowRange(skipped, table.Rows())
	}
	return positions(b.Sketch, table)
}

func positions(in *graph.Builder, table *weights.Tensor) *graph.Node {
	return in.Lookup(graph.Lookup{Table: table, Scale: 1, ByPosition: true}).For("embed")
}

// EachLayer runs the layers in turn on the residual stream, whose name it gives before and after each.
func (b *Builder) EachLayer(x *graph.Node, layer func(index int, x *graph.Node) *graph.Node) *graph.Node {
	if !b.drawn.embedded || b.drawn.layered {
		Fail("a family calls Layers once, after Embed")
	}
	b.drawn.layered = true
	x = b.Named(b.requireStream("Layers is given", x), EmbedOut)
	for index := range b.Layers {
		b.enter(index)
		b.Sketch.Layer(index)
		x = b.Named(b.requireStream("a layer returns", layer(index, b.Sketch.Alias(x, "layer_in"))), "layer_out")
	}
	b.enter(graph.NoLayer)
	b.Sketch.Layer(graph.NoLayer)
	return b.Sketch.Alias(x, PreFinalNorm)
}

func (b *Builder) requireStream(what string, x *graph.Node) *graph.Node {
	if x.Rows != graph.Tokens || !slices.Equal(x.Shape, graph.Shape{b.Width}) {
		Fail("%s the shape %v, but the residual stream has the shape [%d] for each token", what, x.Shape, b.Width)
	}
	return x
}

// Unembed applies the output head to the final states. With no head it returns a value that nothing will read.
func (b *Builder) Unembed(x *graph.Node) *graph.Node {
	if !b.drawn.layered || b.index != graph.NoLayer || b.drawn.states != nil {
		Fail("a family calls Unembed once, after Layers")
	}
	b.drawn.states = b.Named(b.requireStream("Unembed is given", x), FinalNorm)
	return b.Sketch.Again(product{module: b.drawn.head}, graph.Shape{b.Vocabulary}, b.Sketch.Pick(b.drawn.states))
}

// finishSketch returns the nodes that count, given what the family returned.
func (b *Builder) finishSketch(result *graph.Node) graph.Nodes {
	if result.Rows != graph.Picked || !slices.Equal(result.Shape, graph.Shape{b.Vocabulary}) {
		Fail("a family returns its logits: what Unembed gives, or a function of that")
	}
	b.Named(result, Logits)
	_, err := b.Sketch.Graph()
	check(err)
	nodes := slices.Clone(b.Sketch.Nodes())
	if b.drawn.head == nil {
		nodes = slices.DeleteFunc(nodes, func(n *graph.Node) bool { return n.Rows == graph.Picked })
	}
	if b.family != nil {
		b.drawn.fingerprint = fingerprint(nodes)
	}
	nodes = live(coarsen(nodes))
	b.adaptAll(nodes)
	return nodes
}

// adaptAll gives nodes their roles, by which Doppler's adapters know modules, and then the modules their deltas.
func (b *Builder) adaptAll(nodes graph.Nodes) {
	for _, n := range nodes {
		n.Role = roleOf(n)
		op, ok := n.Op.(product)
		if !ok || op.adapted {
			continue
		}
		switch {
		case op.role != "":
		case op.rows == nil:
			op.role = n.Role
		default:
			op.role = names.Stage(op.name)
		}
		b.enter(op.layer)
		op.projection, op.adapted = b.adapt(op.name, op.projection), true
	}
	b.enter(graph.NoLayer)
}

// live leaves out the nodes that have no name, and from which none follows that has one.
func live(nodes graph.Nodes) graph.Nodes {
	needed := map[*graph.Node]bool{}
	for _, n := range slices.Backward(nodes) {
		needed[n] = needed[n] || n.Name != ""
		if needed[n] {
			needed[n.Long] = true
			for _, input := range n.Inputs {
				needed[input] = true
			}
		}
	}
	return slices.DeleteFunc(nodes, func(n *graph.Node) bool { return !needed[n] })
}
