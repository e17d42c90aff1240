package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
)

// Paths lists the built-in kernel paths, with their aliases folded beneath.
func Paths(entries []engine.PathEntry) *figure.Figure {
	paths := figure.Table{Header: []string{"id", "is"}}
	aliases := figure.Table{Caption: "Other names", Header: []string{"id", "stands for", "status"}, Folded: true}
	for _, entry := range entries {
		if entry.AliasOf != "" {
			aliases.Rows = append(aliases.Rows, figure.Cells(entry.ID, entry.AliasOf, entry.Status))
		} else if path, err := engine.ReadPath(entry.ID); err == nil {
			paths.Rows = append(paths.Rows, figure.Cells(entry.ID, path.Description))
		}
	}
	return figure.New(figure.Content{Title: "Kernel paths", Parts: []figure.Part{paths, aliases}})
}

// Path shows a kernel path's settings and rules.
func Path(p *engine.KernelPath) *figure.Figure {
	others := "never fused"
	if p.Fuse {
		others = "fused where they can be"
	}
	parts := []figure.Part{facts(
		[2]string{"storage", fmt.Sprintf("%s activations, %s cache, weights as %s", p.Activations, p.Cache, p.Weights)},
		[2]string{"arithmetic", map[string]string{
			"f32":   "f32",
			"f16":   "f16 factors with f32 sums, where there are tensor cores",
			"split": "factors split into two f16s, where there are tensor cores",
		}[p.Arithmetic]},
		[2]string{"ops with no rule", "the platform's kernels, " + others},
	)}
	rules := figure.Table{Caption: "Rules, of which a later one wins", Header: []string{"at", "phase", "layers", "kernel", ""}}
	for _, rule := range p.Rules {
		phase := "both"
		if len(rule.Phases) == 1 {
			phase = rule.Phases[0].String()
		}
		rules.Rows = append(rules.Rows, figure.Cells(rule.At, phase, cmp.Or(ranges(rule.Layers), "all"), rule.Kernel, rule.Note))
	}
	if len(p.Rules) > 0 {
		parts = append(parts, rules)
	}
	return figure.New(figure.Content{Title: "Kernel path " + p.ID, Notes: []string{p.Description}, Parts: parts})
}

// ranges writes layers as "0-2, 5". It leaves out the -1 of a step outside the layers.
func ranges(layers []int) string {
	layers = slices.Compact(slices.Sorted(slices.Values(layers)))
	var runs []string
	for i, layer := range layers {
		switch {
		case layer < 0:
		case i > 0 && layer > 0 && layers[i-1] == layer-1:
			first, _, _ := strings.Cut(runs[len(runs)-1], "-")
			runs[len(runs)-1] = fmt.Sprintf("%s-%d", first, layer)
		default:
			runs = append(runs, fmt.Sprint(layer))
		}
	}
	return strings.Join(runs, ", ")
}

// Diff shows where two kernel paths differ.
func Diff(changes []engine.PathChange) *figure.Figure {
	if len(changes) == 0 {
		return figure.New(figure.Content{Title: "The paths are the same"})
	}
	table := figure.Table{Header: []string{"at", "from", "to"}}
	for _, change := range changes {
		table.Rows = append(table.Rows, []figure.Cell{{Text: change.At}, {Text: change.From, Tone: figure.Bad}, {Text: change.To, Tone: figure.Good}})
	}
	return figure.New(figure.Content{Title: counted(len(changes), "difference"), Parts: []figure.Part{table}})
}

// Plan lists a plan's steps in order. A step that several layers run alike is one row.
func Plan(p *engine.Plan) *figure.Figure {
	type row struct {
		op, tensors, kernel, constants, note string
		repeat                               int // of like steps within one layer, such as the appends of k and v
	}
	var order []row
	layers, next := map[row][]int{}, 0
	for _, step := range p.Steps {
		var stages, constants []string
		for _, name := range step.Names {
			stages = append(stages, strings.TrimPrefix(name, fmt.Sprintf("layer.%d.", step.Layer)))
		}
		for _, name := range slices.Sorted(maps.Keys(step.Constants)) {
			constants = append(constants, fmt.Sprint(name, "=", step.Constants[name]))
		}
		r := row{step.Op, strings.Join(stages, " "), step.Kernel, strings.Join(constants, " "), step.Note, 0}
		for step.Layer >= 0 && slices.Contains(layers[r], step.Layer) {
			r.repeat++
		}
		if step.Layer < 0 { // after the variants of every layer
			next = len(order)
		}
		if layers[r] == nil {
			order = slices.Insert(order, next, r)
		}
		layers[r], next = append(layers[r], step.Layer), slices.Index(order, r)+1
	}
	table := figure.Table{Header: []string{"layers", "computes", "kernel", "constants", ""}}
	for _, r := range order {
		table.Rows = append(table.Rows, figure.Cells(ranges(layers[r]), cmp.Or(r.tensors, r.op), r.kernel, r.constants, r.note))
	}
	return figure.New(figure.Content{
		Title: fmt.Sprintf("Plan to %v %s: %s", p.Phase, counted(p.Tokens, "token"), counted(len(p.Steps), "step")),
		Notes: []string{"On " + p.Device.String()}, Parts: []figure.Part{table},
	})
}

// Kernel shows a kernel's contract and source.
func Kernel(k *engine.Shader) *figure.Figure {
	return figure.New(figure.Content{Title: "Kernel " + k.Name, Parts: []figure.Part{figure.Prose(k.String())}, Text: k.String()})
}
