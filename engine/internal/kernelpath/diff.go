package kernelpath

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Label writes a kernel's name with its constants.
func Label(kernel string, constants map[string]float64) string {
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		kernel += fmt.Sprintf(" %s=%v", name, constants[name])
	}
	return kernel
}

// Choice is the label of the rule's kernel. A nil rule leaves the choice to the platform too.
func (r *Rule) Choice() string {
	if r == nil || r.Kernel == nil {
		return Auto
	}
	return Label(r.Kernel.Name, r.Constants)
}

// Change is a setting, or a place that a rule names, on which two paths differ.
type Change struct{ At, From, To string }

// Diff lists where b differs from a.
func Diff(a, b *Path) []Change {
	var changes []Change
	add := func(at string, from, to any) {
		if change := (Change{at, fmt.Sprint(from), fmt.Sprint(to)}); change.From != change.To && !slices.Contains(changes, change) {
			changes = append(changes, change)
		}
	}
	add("activationDtype", a.Activations, b.Activations)
	add("kvDtype", a.Cache, b.Cache)
	add("weightDtype", cmp.Or(a.Weights, "stored"), cmp.Or(b.Weights, "stored"))
	add("arithmetic", a.Arithmetic, b.Arithmetic)
	add("fuse", a.Fuse, b.Fuse)
	add("pipeline", a.pipelineText(), b.pipelineText())
	for _, phase := range bothPhases {
		for _, place := range slices.Concat(a.Rules, b.Rules) {
			at := fmt.Sprint(phase, " ", place.Op, place.Tensor)
			if place.Layers != nil {
				at += fmt.Sprint(" in layers ", place.Layers)
			}
			if !slices.Contains(place.Phases, phase) {
				continue
			}
			from, to := a.ruleAt(phase, place), b.ruleAt(phase, place)
			if choice := to.Choice(); choice != Auto && choice == from.Choice() && from.Kernel.Source != to.Kernel.Source {
				add(at, choice, choice+", with other source")
			} else {
				add(at, from.Choice(), choice)
			}
		}
	}
	diffTunings(a, b, add)
	return changes
}

func (p *Path) pipelineText() string {
	var text bytes.Buffer
	if json.Compact(&text, p.Pipeline) != nil {
		return "none"
	}
	return text.String()
}

// ruleAt returns the last rule that covers all that another rule names, or nil.
func (p *Path) ruleAt(phase graph.Phase, place *Rule) *Rule {
	kind := roles[place.Op].op
	if place.Tensor != "" && place.Kernel != nil {
		kind = place.Kernel.Op
	}
	for _, r := range slices.Backward(p.Rules) {
		names := r.Op == place.Op && r.Tensor == place.Tensor || r.Op == "*" || r.Op != "" && (r.Op == kind || slices.Contains(roles[r.Op].covers, place.Op))
		layers := r.Layers == nil || place.Layers != nil && !slices.ContainsFunc(place.Layers, func(layer int) bool { return !slices.Contains(r.Layers, layer) })
		if names && layers && slices.Contains(r.Phases, phase) {
			return r
		}
	}
	return nil
}
