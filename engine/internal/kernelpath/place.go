package kernelpath

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// Kernel is a kernel with values for some of its constants.
type Kernel struct {
	*shader.Kernel // nil leaves the choice to the platform
	Constants      map[string]float64
}

// Check refuses a constant that the kernel does not let a user set, or whose value is not finite.
func (k Kernel) Check() error {
	for _, name := range slices.Sorted(maps.Keys(k.Constants)) {
		if err := CheckConstant(k.Kernel, name); err != nil {
			return err
		}
		if value := k.Constants[name]; math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("the constant %s is %v, but it must be finite", name, value)
		}
	}
	return nil
}

// Place is Use for a kernel with constants, in some phases or else in both.
func (p *Path) Place(step Step, k Kernel, phases ...graph.Phase) (*Path, error) {
	for _, phase := range phases {
		if err := phase.Check(); err != nil {
			return nil, err
		}
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(phases))); len(distinct) == 1 {
		step.Phase = distinct[0].String()
	}
	if len(k.Constants) > 0 {
		step.Constants = map[string]any{}
	}
	for name, value := range k.Constants {
		step.Constants[name] = value
	}
	return p.Use(step, k.Kernel)
}

// CheckTensors refuses a path that puts a kernel at tensors that a model lacks, or that the kernel cannot compute.
func (p *Path) CheckTensors(nodes graph.Nodes) error {
	var known []string
	for _, n := range nodes {
		known = append(known, n.String())
	}
	for _, rule := range p.Rules {
		if rule.Kernel == nil {
			continue
		}
		for _, pattern := range strings.Fields(rule.Tensor) {
			if _, err := names.Match(pattern, known); err != nil {
				return fmt.Errorf("kernel %s: %w", rule.Kernel.Name, err)
			}
			matches := func(n *graph.Node) bool { return graph.Matches(pattern, n.String()) }
			if nodes.Has(func(n *graph.Node) bool { return matches(n) && Fits(rule.Kernel, n) }) {
				continue
			}
			n := nodes[slices.IndexFunc(nodes, matches)]
			if n.Origin() != n {
				return fmt.Errorf("%s is only another name for %s: put kernel %s there", n, n.Origin(), rule.Kernel.Name)
			}
			return fmt.Errorf("kernel %s computes the op %s, but %s comes from the op %s: KernelAt gives a kernel that fits",
				rule.Kernel.Name, rule.Kernel.Op, n, n.Op.Kind())
		}
	}
	return nil
}
