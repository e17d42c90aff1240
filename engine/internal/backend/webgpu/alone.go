package webgpu

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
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
// A tensor's values become the scalars of its binding, whatever their types.
func (d *Device) Launch(ctx context.Context, k *shader.Kernel, constants map[string]float64, rows int, tensors map[string]*weights.Tensor) (map[string][]float32, error) {
	c := &call{op: k.Op, shapes: shapes{}, operands: operands{}}
	// The pipeline that the launch will take is needed early, for the layouts of the kernel's own bindings.
	early, err := d.specialise(k, c.shapes, constants, asFloats(k, tensors), hints{mostRows: graph.MaxRows})
	if err != nil {
		return nil, err
	}
	program := &graph.Program{Kept: map[*graph.Node][]string{}}
	batch := &backend.Batch{Picks: []int{0}, Inputs: map[string][]float32{}}
	alone := &step{call: c, kernel: k, rule: &kernelpath.Rule{Constants: constants}}
	var steps []*step
	typed := map[string]*shader.Binding{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		if !k.Uses(name) {
			return nil, refusal(k, "it has no tensor named %s, but %s", name, strings.Join(k.Tensors(), ", "))
		}
		t := tensors[name]
		if batch.Inputs[name], typed[name], err = asBound(early.Module, name, t.Floats()); err != nil {
			return nil, err
		}
		// Each tensor is an input of one row, however the kernel indexes it.
		n := &graph.Node{Op: graph.Input{Name: name}, Rows: graph.Picked, Shape: []int{len(batch.Inputs[name])}, Name: name, Layer: graph.NoLayer}
		c.operands[name] = operand{node: n, width: t.Columns(), output: k.Writes(name), encoded: typed[name] != nil}
		steps = append(steps, &step{call: &call{op: "input", operands: operands{"y": written(whole(n))}}, nodes: []*graph.Node{n}, results: []*graph.Node{n}})
		if k.Writes(name) {
			program.Kept[n] = []string{name}
		}
	}
	if len(program.Kept) == 0 {
		written := slices.DeleteFunc(k.Tensors(), func(name string) bool { return !k.Writes(name) })
		return nil, refusal(k, "it writes none of the tensors given: %s. Give its outputs too, at their shapes: %s",
			strings.Join(slices.Sorted(maps.Keys(tensors)), ", "), strings.Join(written, ", "))
	}
	for _, name := range k.Tensors() {
		if _, given := c.operands[name]; given {
			continue
		}
		// The parts that an op may lack, such as a bias, read as zeros.
		if k.Op == "" || k.Binds(name) || slices.Contains([]string{"x", "y", "w"}, name) {
			return nil, refusal(k, "it needs a tensor named %s", name)
		}
		c.operands[name] = operand{}
	}
	alone.nodes = []*graph.Node{{Name: k.Name}}
	for slot := range rows {
		batch.Rows = append(batch.Rows, backend.Row{Position: [3]int{slot, slot, slot}, End: slot + 1})
	}
	results, err := d.launchAlone(ctx, program, append(steps, alone), batch)
	if err != nil {
		return nil, err
	}
	for name, words := range results {
		if b := typed[name]; b != nil {
			if results[name], err = b.Decode(asBytes(words), tensors[name].Rows()*tensors[name].Columns()); err != nil {
				return nil, refusal(k, "in the result %s, %v", name, err)
			}
		}
	}
	return results, nil
}

// asFloats describes the tensors of a kernel that runs alone.
func asFloats(k *shader.Kernel, given map[string]*weights.Tensor) map[string]shader.Tensor {
	tensors := map[string]shader.Tensor{}
	for _, name := range k.Tensors() {
		tensors[name] = shader.Tensor{Type: weights.F32}
	}
	for name, t := range given {
		tensors[name] = shader.Tensor{Type: weights.F32, Width: t.Columns(), Stride: t.Columns()}
	}
	return tensors
}

// asBound gives values as the words of the kernel's own binding, and that binding, unless it takes them as they are.
func asBound(module *shader.Module, name string, values []float32) ([]float32, *shader.Binding, error) {
	k := module.Kernel
	own := slices.DeleteFunc(slices.Clone(module.Bindings), func(b shader.Binding) bool { return !b.Own() || b.Name != name })
	if !slices.ContainsFunc(own, func(b shader.Binding) bool { return !b.Floats() }) {
		return values, nil, nil
	}
	b := own[0]
	unlike := func(other shader.Binding) bool { return other.Values() != b.Values() || b.Values() == "" }
	if slices.ContainsFunc(own[1:], unlike) || slices.Contains(k.Accessed(), name) && b.Values() != "f32" {
		return nil, nil, refusal(k, "it binds %s as %s, and takes it in another type too", name, b.Type)
	}
	data, err := b.Encode(values)
	if err != nil {
		return nil, nil, refusal(k, "it binds %s as %s: %v", name, b.Type, err)
	}
	words := make([]float32, len(data)/4)
	for i := range words {
		words[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return words, &b, nil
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
