package webgpu

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

const accessorsNote = `// Read a tensor with NAME_at(row, column), _at4 or _at8, which decode any format; write with NAME_set, _set4 or _set8.
// Or bind it yourself by its name, as an array of f32 or f16. The grid's T, and batch.count, is the number of tokens.
`

// Contract describes, as WGSL comments, what a kernel expects of the host.
func Contract(k *shader.Kernel) string {
	var tensors []string
	for _, name := range k.Tensors() {
		if k.Writes(name) {
			name += " (written)"
		}
		tensors = append(tensors, name)
	}
	return fmt.Sprintf("// Kernel %s, for the op %s.\n// Constants from the host: %s\n// Tensors: %s\n%s",
		k.Name, cmp.Or(k.Op, "of running alone"), cmp.Or(strings.Join(k.Open(), ", "), "none"), strings.Join(tensors, ", "), accessorsNote)
}

// title names a node, or the cache that it stands for.
func title(n *graph.Node) string {
	if op, ok := n.Op.(graph.Append); ok {
		return op.Cache.Name
	}
	return n.String()
}

// stepAt returns nil unless the plan is this backend's.
func stepAt(compiled backend.Plan, rows, index int) (*schedule, *step) {
	if p, ok := compiled.(*plan); ok {
		if s, err := p.schedule(context.Background(), p.sizeOf(min(rows, p.mostRows()), 1)); err == nil {
			return s, s.steps[index]
		}
	}
	return nil, nil
}

// StepKernel returns the kernel of one of a plan's Steps, or nil if the host runs it.
func StepKernel(plan backend.Plan, rows, index int) *shader.Kernel {
	if _, step := stepAt(plan, rows, index); step != nil {
		return step.kernel
	}
	return nil
}

// StepContract describes, as WGSL comments, all that one of a plan's Steps offers its kernel.
func StepContract(plan backend.Plan, rows, index int) string {
	s, step := stepAt(plan, rows, index)
	var nodes, constants []string
	for _, n := range step.nodes {
		nodes = append(nodes, title(n))
	}
	for _, name := range slices.Sorted(maps.Keys(step.shapes)) {
		constants = append(constants, fmt.Sprint(name, " = ", step.shapes[name]))
	}
	text := fmt.Appendf(nil, "// Kernel %s, for the op %s. Here it computes %s.\n// Constants from the model: %s\n// Tensors, as [rows, columns]:\n",
		step.kernel.Name, step.op, strings.Join(nodes, ", "), strings.Join(constants, ", "))
	for _, name := range slices.Sorted(maps.Keys(step.operands)) {
		o, role := step.operands[name], "absent here, and reads as zeros"
		switch {
		case o.weight != nil:
			role = fmt.Sprintf("[%d, %d] %v, %s", o.weight.Rows(), o.width, s.plan.stored(o.weight, form{}).Type, o.weight.Name)
		case o.state != nil:
			role = fmt.Sprintf("[%d, %d] f32, %s", o.state.Size()/o.width, o.width, o.state.Name)
		case o.node != nil && o.node.ByKey():
			role = fmt.Sprintf("T × %d × KEYS values in row 0, %s", o.node.Width(1), o.node)
		case o.node != nil:
			count := "T"
			if graph.Is[graph.Append](o.node) {
				count = "slots"
			}
			if runs := o.node.Width(1) / o.width; runs > 1 {
				count += fmt.Sprint(" × ", runs)
			}
			role = fmt.Sprintf("[%s, %d] %v, %s", count, o.width, s.types[o.node], title(o.node))
		}
		if o.output {
			role += " (written)"
		}
		text = fmt.Appendf(text, "//   %-10s %s\n", name, role)
	}
	return string(text) + accessorsNote
}

// Vet compiles a kernel with made-up sizes, to find the faults in its WGSL before it meets a model.
// A kernel passes if any size will do, since it may well be meant for only some.
func (d *Device) Vet(k *shader.Kernel) error {
	var first error
	for _, size := range []int{64, 8, 1} {
		module, err := k.Sample(size, d.facts(k))
		sample := []*pipeline{{Module: module}}
		if module != nil {
			refused := d.compile(sample)
			if refused == nil {
				d.release(sample)
			}
			err = cmp.Or(refused, err)
		}
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return d.advised(k, first)
}
