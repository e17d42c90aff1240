package arch

import (
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// readers holds the code of the presets whose decoder, a Llama, also reads pictures.
var readers = map[string]func(*Builder){"idefics3": idefics3, "qwen3_vl": qwen3VL}

// Builder is a model being built. A family draws a Sketch through package nn, from which the graph is made.
type Builder struct {
	*graph.Builder
	Config
	Name     string
	Settings *Settings
	Sketch   *graph.Builder

	family   *Family
	store    *scope
	adapters *attached
	pipeline *pipeline // nil for the family's own order
	pooling  *Pooling
	index    int // of the layer being built
	drawn    drawn

	headInputs bool // see Source

	vision     *Vision
	admit      func(x *graph.Node) *graph.Node // what puts pictures among the embedded tokens, or nil
	afterLayer func(x *graph.Node) *graph.Node // what joins the stream between layers, or nil
}

// refusal carries an error out of a family, so that the family reads without error handling.
type refusal struct{ error }

func (r *refusal) Unwrap() error { return r.error }

// Fail ends the work of an Attempt with an error.
func Fail(format string, args ...any) { panic(&refusal{fmt.Errorf(format, args...)}) }

func check(err error) {
	if err != nil {
		panic(&refusal{err})
	}
}

// Attempt runs a part of a build, and returns the error with which it failed. That is the very value of the panic,
// by which a notebook knows the line of a cell that it came through.
func Attempt(work func()) (err error) {
	defer func() {
		if caught := recover(); caught != nil {
			reason, ok := caught.(*refusal)
			if !ok {
				panic(caught)
			}
			err = reason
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
		b.Settings.requireOverridesRead(b.Name)
		b.Settings.requireRead(b.store.preset.stated, b.Name)
		b.adapters.requireAllUsed(b.Name, b.store.ignores)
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
func Accept(source Source) error {
	return Attempt(func() { readSettings(source) })
}

func build(source Source) *Builder {
	settings, preset := readSettings(source)
	adapters := attach(source.Adapters)
	adapters.inOut = settings.Has("linear_layout")
	b := &Builder{
		Builder:  graph.NewBuilder(graph.Tokens),
		Config:   Config{Family: preset.id},
		Name:     preset.Name,
		Settings: settings,
		family:   source.Family,
		store:    newScope(NewStore(source, preset.Name), preset, adapters),
		adapters: adapters,
		pooling:  source.Pooling,
		index:    graph.NoLayer,
	}
	b.headInputs = source.HeadInputs
	b.readPipeline(source.Pipeline)
	b.readPooling()
	if read := readers[preset.Family]; read != nil {
		read(b)
	} else {
		b.decoder(preset.Family)
	}
	b.family.requireSteady(source, b.drawn.fingerprint)
	return b
}

// decoder builds the language model: the user's family, or else a built-in one.
func (b *Builder) decoder(builtIn string) {
	function := BuiltIn[builtIn]
	if b.family != nil {
		function = b.family.function
	}
	if err := Attempt(b.readDimensions); err != nil && b.family != nil {
		Fail("%w; if it has another name there, give the value with Config, or the name in a Preset's spellings", err)
	} else {
		check(err)
	}
	b.pipeline.requireLayers(b.Layers)
	b.Sketch = graph.NewBuilder(graph.Tokens)
	b.replay(b.finishSketch(Draw(function, b)))
}

// describe returns the model that has been built.
func (b *Builder) describe() *Model {
	g, err := b.Graph()
	check(err)
	return &Model{
		Name: b.Name, Graph: g, Gate: Logits, Weights: b.store.Used(), OwnPath: b.store.preset.Path,
		Transformer: new(b.Config), Pooling: b.pooling, Vision: b.vision,
	}
}

// checkUnused is Store.CheckUnused, but tensors that only the user's overrides left out, as by asking for fewer layers,
// get a warning.
func (b *Builder) checkUnused(source Source) (warnings []string) {
	err := b.store.CheckUnused(b.store.ignores)
	source.Overrides = nil
	if err != nil && len(b.Settings.overrides) > 0 && Attempt(func() { build(source).checkUnused(source) }) == nil {
		return []string{"with these config values the model does not use " + some(b.store.unused(b.store.ignores))}
	}
	if err != nil && b.family != nil {
		Fail("%w, and have the family read them, or list those that it is meant to leave with Ignore", err)
	}
	check(err)
	return nil
}

// enter has what follows belong to a layer, or to graph.NoLayer.
func (b *Builder) enter(index int) {
	b.index = index
	b.Layer(index)
	b.store.enter(index)
}

// named gives x a name in the current layer, or a further one.
func (b *Builder) named(x *graph.Node, name string) *graph.Node {
	return named(b.Builder, b.index, x, name)
}

func named(b *graph.Builder, layer int, x *graph.Node, name string) *graph.Node {
	switch {
	case x.Layer == layer && ownName(x) == name:
		return x
	case x.Layer == layer && x.Name == "":
		return x.As(name)
	}
	return b.Alias(x, name)
}

// ownName is a tensor's name within its layer.
func ownName(n *graph.Node) string { return strings.TrimPrefix(n.Name, layerPrefix(n.Layer)) }

func layerPrefix(layer int) string { return (&graph.Node{Layer: layer}).As("").Name }

// some lists the first few names for a message.
func some(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
