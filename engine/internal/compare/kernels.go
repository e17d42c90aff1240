package compare

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
)

// kernels is what a comparison learns from the plans that it runs.
type kernels struct {
	ran     map[ranRule]bool  // the rules whose kernels ran in a model, and not only to show a tensor
	names   map[place]string  // the kernel that computes each of the tested side's tensors
	fillers map[string]string // by cache: what fills the given side's in the batch under way
	unlike  map[place]bool    // the caches that the two sides fill in different ways
}

type ranRule struct {
	model *model.Model
	rule  *kernelpath.Rule
}

func newKernels() *kernels {
	return &kernels{map[ranRule]bool{}, map[place]string{}, map[string]string{}, map[place]bool{}}
}

// note takes the steps of one batch of the given side, or else of the tested one.
func (k *kernels) note(m *model.Model, program *graph.Program, steps []backend.Step, given bool) {
	for _, step := range steps {
		for _, n := range step.Nodes {
			if rule := m.Path.Choose(program.Phase, n); rule != nil && rule.Kernel.Name == step.Kernel && !step.Side {
				k.ran[ranRule{m, rule}] = true
			}
			for _, name := range program.Kept[n] {
				if !given && (name == n.Name || n.Name == "") { // another name for a tensor has no kernel
					k.names[place{program.Phase, name}] = step.Kernel
				}
			}
		}
		for _, cache := range step.Nodes.Caches() {
			filler, forced := filler(m.Path, program, step)
			if given {
				k.fillers[cache.Name] = filler
			}
			if !forced || filler != k.fillers[cache.Name] {
				k.unlike[place{program.Phase, cache.Name}] = true
			}
		}
	}
}

// filler identifies what a step does to values before it puts them in a cache, which for a plain append is nothing.
// If forced, all its inputs are compared tensors, so equal fillers give equal caches.
func filler(path *kernelpath.Path, program *graph.Program, step backend.Step) (filler string, forced bool) {
	if len(step.Nodes) == 1 {
		return "", true
	}
	filler, forced = fmt.Sprint(step.Kernel, step.Constants, step.Nodes), true
	if rule := path.Choose(program.Phase, step.Nodes...); rule != nil {
		filler += rule.Kernel.Source
	}
	for _, n := range step.Nodes {
		for _, input := range n.Inputs {
			forced = forced && (program.Kept[input] != nil || slices.Contains(step.Nodes, input))
		}
	}
	return filler, forced
}

// requireRan fails unless each kernel that the user swapped into a model ran.
func (k *kernels) requireRan(s *side) error {
	for _, rule := range s.Model.Path.Swapped(s.graph) {
		if !k.ran[ranRule{s.Model, rule}] {
			return fmt.Errorf("the kernel %s, swapped in at %s%s, never ran, so nothing is known of it: check its phase "+
				"against Steps, and that the prompt goes through that tensor", rule.Kernel.Name, rule.Op, rule.Tensor)
		}
	}
	return nil
}
