package arch

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Adapter is a LoRA adapter (Hu et al. 2021). It holds its tensors in memory.
type Adapter struct {
	Folder   string // empty unless PEFT saved it
	Warnings []string

	source string
	deltas map[string]delta // by PEFT's name for the module, or by Doppler's, such as layer.3.q_proj

	// Whole tensors, by the name of the weight that each replaces. PEFT loads some over the model's own, which changes
	// a weight that is tied to it too. It gives the modules_to_save copies, which undoes a tie unless told to keep it.
	overwrites, copies map[string]*weights.Tensor
	keepsTie           bool
}

// NewAdapter returns the adapter of some matrices under PEFT's names, at a scale of one.
func NewAdapter(matrices map[string]*weights.Tensor) (*Adapter, error) {
	a := &Adapter{source: "in training", deltas: map[string]delta{}}
	return a, Attempt(func() { a.pair(matrices, func(string, int) float64 { return 1 }) })
}

// changed lists the modules and weights that the adapter changes.
func (a *Adapter) changed() []string {
	names := slices.Collect(maps.Keys(a.deltas))
	names = slices.AppendSeq(names, maps.Keys(a.overwrites))
	names = slices.AppendSeq(names, maps.Keys(a.copies))
	slices.Sort(names)
	return slices.Compact(names)
}

// ScaledAdapter is an adapter and the user's factor on it: one for the adapter as trained, zero for none of it.
type ScaledAdapter struct {
	Adapter *Adapter
	Scale   float64
}

// delta adds scale × x downᵀ upᵀ to a module's output. The base weight stays as it is, so variants share it.
type delta struct {
	down, up *weights.Tensor // [rank, in], [out, rank]
	scale    float64
	ofTable  bool // the module looks rows up, so out is the number of tokens
}

// attached is the adapters of one build, and which of their modules have found their place.
type attached struct {
	adapters []ScaledAdapter
	used     []map[string]bool
	inOut    bool // transformers holds the family's matrices as [in, out], and so does an adapter
}

func attach(adapters []ScaledAdapter) *attached {
	a := &attached{adapters: adapters}
	for _, adapter := range adapters {
		if math.IsNaN(adapter.Scale) || math.IsInf(adapter.Scale, 0) {
			Fail("the scale of the adapter %s is %v, but must be a finite number", adapter.Adapter.source, adapter.Scale)
		}
		a.used = append(a.used, map[string]bool{})
	}
	return a
}

// adapterNames lists what an adapter may call a module of the current layer: Doppler's name, and PEFT's under any prefix.
func (b *Builder) adapterNames(module, role string) []string {
	var names []string
	if b.Settings.scope == "" { // Doppler adapts only language models
		names = append(names, fmt.Sprintf("layer.%d.%s", b.index, role))
	}
	return append(names, b.store.aliases(module)...)
}

// adapt gives a module of the current layer its deltas.
func (b *Builder) adapt(module string, p projection) projection {
	for i, scaled := range b.adapters.adapters {
		for _, name := range b.adapterNames(module, p.role) {
			d, ok := scaled.Adapter.deltas[name]
			if !ok || d.ofTable != (p.role == "embed") {
				continue
			}
			if d.up.Rows() != p.weight.Rows() || d.down.Columns() != p.weight.Columns() {
				Fail("the adapter %s changes %s as a matrix of [%d %d], but this model's is %v; it was trained on another model",
					scaled.Adapter.source, name, d.up.Rows(), d.down.Columns(), p.weight.Shape)
			}
			b.adapters.used[i][name] = true
			if d.scale *= scaled.Scale; d.scale != 0 {
				p.deltas = append(p.deltas, d)
			}
		}
	}
	if p.deltas != nil {
		b.store.noteDeltas(b.store.aliases(module + ".weight")[0], p.deltas)
	}
	return p
}

func (a *attached) requireAllUsed(model string, ignores func(name string) bool) {
	for i, scaled := range a.adapters {
		changed := scaled.Adapter.changed()
		unused := slices.DeleteFunc(slices.Clone(changed), func(name string) bool { return a.used[i][name] })
		if len(unused) < len(changed) { // it also adapts the language model, so it may adapt a vision tower
			unused = slices.DeleteFunc(unused, ignores)
		}
		if len(unused) > 0 {
			Fail("the adapter %s changes %s, which this %s model has no linear module for, nor a weight",
				scaled.Adapter.source, some(unused), model)
		}
	}
}

// lookUp gives each token its row of a module's table, with what adapters add to that row, all times scale.
func (b *Builder) lookUp(module string, table *weights.Tensor, scale float64) *graph.Node {
	y := b.Builder.Lookup(graph.Lookup{Table: table, Scale: float32(scale)}).For("embed")
	for _, d := range b.adapt(module, projection{role: "embed", weight: table}).deltas {
		low := b.Builder.Lookup(graph.Lookup{Table: d.up, Scale: float32(scale * d.scale)}).For("lora_embed")
		y = b.Add(y, b.Builder.Linear(low, d.down.Transposed(), nil, y.Shape...).For("lora_b")).For("lora_add")
	}
	return y
}

// addDeltas adds to y, a module's own output, what its adapters make of its input x.
func (b *Builder) addDeltas(y, x *graph.Node, deltas []delta) *graph.Node {
	for _, d := range deltas {
		low := b.Builder.Linear(x, d.down, nil, d.down.Rows()).For("lora_a")
		low = b.Scale(low, float32(d.scale)).For("lora_scale")
		y = b.Add(y, b.Builder.Linear(low, d.up, nil, y.Shape...).For("lora_b")).For("lora_add")
	}
	return y
}
