package webgpu

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Launch runs a kernel alone on f32 tensors, by the names under which it binds them, and returns those that it can write.
// rows is its T. Constants that it neither is given nor has a default for are an error.
func (d *Device) Launch(ctx context.Context, k *shader.Kernel, constants map[string]float64, rows int, tensors map[string]*weights.Tensor) (map[string][]float32, error) {
	c := &call{op: k.Op, shapes: shapes{}, operands: operands{}}
	program := &graph.Program{Kept: map[*graph.Node][]string{}}
	batch := &backend.Batch{Picks: []int{0}, Inputs: map[string][]float32{}}
	alone := &step{call: c, kernel: k, rule: &kernelpath.Rule{Constants: constants}}
	var steps []*step
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if !k.Uses(name) {
			return nil, &shader.Error{Kernel: k.Name, Message: "it has no tensor named " + name}
		}
		// Each tensor is an input of one row, however the kernel indexes it.
		t := tensors[name]
		n := &graph.Node{Op: graph.Input{Name: name}, Rows: graph.Picked, Shape: []int{t.Rows() * t.Columns()}, Name: name, Layer: graph.NoLayer}
		c.operands[name] = operand{node: n, width: t.Columns(), output: k.Writes(name)}
		batch.Inputs[name] = t.Floats()
		steps = append(steps, &step{call: &call{op: "input", operands: operands{"y": written(whole(n))}}, nodes: []*graph.Node{n}, results: []*graph.Node{n}})
		if k.Writes(name) {
			program.Kept[n] = []string{name}
		}
	}
	if len(program.Kept) == 0 {
		return nil, &shader.Error{Kernel: k.Name, Message: "it writes none of the tensors given: " + strings.Join(slices.Sorted(maps.Keys(tensors)), ", ")}
	}
	for _, name := range k.Tensors() {
		if _, given := c.operands[name]; given {
			continue
		}
		// The parts that an op may lack, such as a bias, read as zeros.
		if k.Op == "" || k.Binds(name) || slices.Contains([]string{"x", "y", "w"}, name) {
			return nil, &shader.Error{Kernel: k.Name, Message: "it needs a tensor named " + name}
		}
		c.operands[name] = operand{}
	}
	alone.nodes = []*graph.Node{{Name: k.Name}}
	for slot := range rows {
		batch.Rows = append(batch.Rows, backend.Row{Position: [3]int{slot, slot, slot}, End: slot + 1})
	}
	return d.launchAlone(ctx, program, append(steps, alone), batch)
}

func (d *Device) launchAlone(ctx context.Context, program *graph.Program, steps []*step, batch *backend.Batch) (map[string][]float32, error) {
	path, err := kernelpath.Named("exact")
	if err != nil {
		return nil, err
	}
	p, last := &plan{device: d, program: program, path: path}, len(steps)-1
	sched := &schedule{plan: p, steps: steps, types: map[*graph.Node]weights.Type{}, slots: map[*graph.Node]slot{}}
	sched.chooseTypes()
	sched.assignSlots(steps)
	if err := sched.addLaunches(last, steps[last]); err != nil {
		return nil, err
	}
	if err := d.compile(sched.pipelines); err != nil {
		return nil, err
	}
	defer d.release(sched.pipelines)
	s := d.NewSession().(*session)
	defer s.Close()
	r := &run{queue: queue{session: s, schedule: sched}, batch: batch, extent: extentOf(batch)}
	defer r.abandon()
	groups, grids, err := r.ready(ctx)
	for i := 0; i < last && err == nil; i++ {
		err = r.hostStep(i, steps[i])
	}
	if err != nil {
		return nil, err
	}
	r.commands.Launch(groups[0], grids.of(sched.launches[0]))
	results := map[string][]float32{}
	for n := range program.Kept {
		r.read(n, func(values []float32) error {
			results[n.Name] = values
			return nil
		})
	}
	return results, r.flush(0)
}
