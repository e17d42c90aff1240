package arch

import (
	"fmt"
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
	Name string

	config   *settings
	store    *scope
	adapters *attached
	pipeline *pipeline // nil for the family's own order
	pooling  *Pooling
	index    int // of the layer being built

	headInputs bool // see Source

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

// Attempt runs a part of a build, and returns the error with which it failed.
func Attempt(work func()) (err error) {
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
	var model *Model
	err := Attempt(func() {
		b := build(source)
		model = b.describe()
		b.config.requireOverridesRead(b.Name)
		b.adapters.requireAllUsed(b.store.preset)
		model.Warnings = b.checkUnused(source)
		if b.pooling != nil {
			model.Warnings = append(model.Warnings, b.pooling.warnings...)
		}
	})
	if err != nil {
		return nil, err
	}
	return model, nil
}

// Accept refuses a config.json that no weights could make good, so that they need not be downloaded.
func Accept(config []byte, overrides map[string]any) error {
	return Attempt(func() { readSettings(config, overrides) })
}

func build(source Source) *builder {
	config, preset := readSettings(source.Config, source.Overrides)
	adapters := attach(source.Adapters)
	b := &builder{
		Builder:  graph.NewBuilder(graph.Tokens),
		Config:   Config{Family: preset.id},
		Name:     preset.Name,
		config:   config,
		store:    newScope(NewStore(source, preset.Name), preset, adapters),
		adapters: adapters,
		pooling:  source.Pooling,
		index:    graph.NoLayer,
	}
	b.headInputs = source.HeadInputs
	b.readPipeline(source.Pipeline)
	b.readPooling()
	families[preset.Family](b)
	return b
}

// describe returns the model that has been built.
func (b *builder) describe() *Model {
	g, err := b.Graph()
	check(err)
	return &Model{
		Name: b.Name, Graph: g, Gate: Logits, Weights: b.store.Used(),
		Transformer: new(b.Config), Pooling: b.pooling, Vision: b.vision,
	}
}

// checkUnused is Store.CheckUnused, but tensors that only the user's overrides left out, as by asking for fewer layers,
// get a warning.
func (b *builder) checkUnused(source Source) (warnings []string) {
	err := b.store.CheckUnused(b.store.preset.ignores)
	source.Overrides = nil
	if err != nil && len(b.config.overrides) > 0 && Attempt(func() { build(source).checkUnused(source) }) == nil {
		return []string{"with these config values the model does not use " + some(b.store.unused(b.store.preset.ignores))}
	}
	check(err)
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
