package arch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// families holds the code that a preset's "family" names.
var families = map[string]func(*builder){
	"bert":     bert,
	"gemma":    gemma,
	"gemma4":   gemma4,
	"gpt2":     gpt2,
	"idefics3": idefics3,
	"qwen3_vl": qwen3VL,
	"lfm2":     lfm2,
	"llama":    llama,
	"mixtral":  mixtral,
	"qwen3_5":  qwen35,
}

// builder is what a family writes its model with. The family fills in Config as it goes.
type builder struct {
	*graph.Builder
	Config

	config   *settings
	store    *store
	adapters *attached
	pipeline *pipeline // nil for the family's own order
	pooling  *Pooling
	index    int // of the layer being built

	vision      *Vision
	cachePrefix string                          // keeps a tower's caches apart from its language model's, with which it shares sessions
	afterLayer  func(x *graph.Node) *graph.Node // what joins the stream between layers, or nil
}

// refusal carries an error out of a family, so that the family reads without error handling.
type refusal struct{ error }

func fail(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func check(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

// attempt runs work, and returns the error with which it failed.
func attempt(work func()) (err error) {
	defer func() {
		if caught := recover(); caught != nil {
			reason, ok := caught.(refusal)
			if !ok {
				panic(caught)
			}
			err = reason.error
		}
	}()
	work()
	return nil
}

// Build describes a model. It is cheap, and equal sources give the same tensors, so that devices can share them.
func Build(source Source) (*Model, error) {
	var model Model
	err := attempt(func() {
		b := build(source)
		g := b.built()
		b.config.requireOverridesRead(b.Name)
		b.adapters.requireAllUsed(b.store.preset)
		b.Recurrent = slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.State() != nil })
		model = Model{Config: b.Config, Graph: g, Weights: b.store.used, Pooling: b.pooling, Vision: b.vision, Warnings: b.checkUnused(source)}
	})
	if err != nil {
		return nil, err
	}
	return &model, nil
}

// Accept refuses a config.json that no weights could make good, so that they need not be downloaded.
func Accept(config []byte, overrides map[string]any) error {
	return attempt(func() { readSettings(config, overrides) })
}

func build(source Source) *builder {
	config, preset := readSettings(source.Config, source.Overrides)
	b := &builder{
		Builder:  graph.NewBuilder(graph.Tokens),
		Config:   Config{Family: preset.id, Name: preset.Name, Causal: true},
		config:   config,
		store:    newStore(source, preset),
		adapters: attach(source.Adapters),
		pooling:  source.Pooling,
		index:    graph.NoLayer,
	}
	b.readPipeline(source.Pipeline)
	b.readPooling()
	families[preset.Family](b)
	if b.pooling != nil {
		check(b.pooling.checkWidth(b.Width))
	}
	return b
}

func (b *builder) built() *graph.Graph {
	g, err := b.Graph()
	check(err)
	return g
}

// checkUnused refuses a checkpoint with tensors that nothing reads, since the config then describes another model.
// Tensors that only the user's overrides left out, as by asking for fewer layers, get a warning.
func (b *builder) checkUnused(source Source) (warnings []string) {
	unused := b.store.unused()
	if len(unused) == 0 {
		return nil
	}
	source.Overrides = nil
	if len(b.config.overrides) > 0 && attempt(func() { build(source).checkUnused(source) }) == nil {
		return []string{"with these config values the model does not use " + some(unused)}
	}
	fail("%s holds tensors that a %s model with this config does not use: %s; check that config.json belongs to these weights",
		source.Weights.Source, b.Name, some(unused))
	return nil
}

// eachLayer runs the layers in turn on the residual stream, whose name it gives before and after each.
func (b *builder) eachLayer(x *graph.Node, layer func(x *graph.Node) *graph.Node) *graph.Node {
	for b.index = range b.Layers {
		b.Layer(b.index)
		b.store.enter(b.index)
		x = b.named(layer(b.Alias(x, "layer_in")), "layer_out")
		if b.afterLayer != nil {
			x = b.afterLayer(x)
		}
	}
	b.index = graph.NoLayer
	b.Layer(b.index)
	b.store.enter(b.index)
	return x
}

// named gives x a name, or a further one.
func (b *builder) named(x *graph.Node, name string) *graph.Node {
	if x.Name == "" {
		return x.As(name)
	}
	return b.Alias(x, name)
}

// some lists the first few names for a message.
func some(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
