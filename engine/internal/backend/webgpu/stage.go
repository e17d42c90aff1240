package webgpu

import (
	_ "embed"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// This file gives a kernel that binds a tensor itself the plain f32 or f16 values that it declares. A weight is
// converted as it is uploaded. Any other tensor is staged: a launch before or after the kernel's copies it.

// form is how a kernel takes a tensor. The zero value is through accessors, as it is stored.
type form struct {
	plain, halves bool
	// narrow says that the kernel may launch a workgroup for each row of its matrix, and cannot be told otherwise.
	narrow bool
}

func formOf(k *shader.Kernel, tensor string) form {
	return form{plain: k.Binds(tensor), halves: k.BindsHalves(tensor), narrow: k.Foreign && k.Op == "linear"}
}

func (f form) floats() bool { return f.plain && !f.halves }

func (f form) format() weights.Type {
	if f.halves {
		return weights.F16
	}
	return weights.F32
}

// mostRows is the most of a matrix that one launch may have.
func (f form) mostRows() int {
	if f.narrow {
		return math.MaxUint16 / 8 * 8
	}
	return math.MaxInt
}

//go:embed stage.wgsl
var stageSource string

var stageKernel = sync.OnceValues(func() (*shader.Kernel, error) { return shader.Parse("stage", stageSource) })

// stagedMark reports a value that a staged f16 cannot hold. No step has so many results that it is one of theirs.
const stagedMark = marksPerStep - 1

// stagedOverflow is the error for that mark. Unlike the path's f16, a kernel's own has no wider form to go back to.
func (s *schedule) stagedOverflow(mark uint32) error {
	index := int(math.MaxUint32 - mark)
	if index%marksPerStep != stagedMark || index/marksPerStep >= len(s.steps) {
		return nil
	}
	step := s.steps[index/marksPerStep]
	if !slices.ContainsFunc(step.launches, func(l *launch) bool { return l.stages }) {
		return nil
	}
	return fmt.Errorf("at %s: kernel %s binds a tensor as f16, but a value that it reads or writes there is past 65,504 "+
		"or NaN: use a kernel that takes f32", step.results[0], step.kernel.Name)
}

// stage replaces the operands that a launch's kernel cannot bind as they are stored by copies.
// It returns the launches that fill those before it, and that store them after it.
func (s *schedule) stage(step *step, l *launch) (before, after []*launch, err error) {
	for i, name := range slices.Sorted(maps.Keys(l.operands)) {
		o, f := l.operands[name], formOf(step.kernel, name)
		if name == "bias" && o.absent() && f.plain && step.kernel.Foreign {
			l.operands[name] = zeros(l.operands["y"].width)
		}
		if f.plain && o.weight != nil && o.stride != 0 { // the bias of a part of a matrix
			l.operands[name] = matrix(weights.FromFloats(o.weight.Name, o.weight.Floats()[o.offset:][:o.width], o.width))
		}
		if !f.plain || o.node == nil || o.encoded || graph.Is[graph.Append](o.node) {
			continue
		}
		// What a kernel writes as f16 is always staged, since only the copying checks its range.
		if s.types[o.node] == f.format() && o.stride == 0 && (!f.halves || !o.output) {
			continue
		}
		if o.node.ByKey() || s.plan.program.Rows == graph.Pixels {
			continue // for store to refuse
		}
		stored := o
		if o.stride == 0 {
			stored.width = o.node.Width(1)
		}
		staged := &graph.Node{Op: graph.Input{Name: name}, Name: name, Rows: o.node.Rows, Shape: []int{stored.width}}
		s.types[staged] = f.format()
		s.slots[staged] = slot{rows: staged.Rows, rowBytes: f.format().RowBytes(stored.width), ordinal: -1 - i}
		l.operands[name] = operand{node: staged, width: o.width, output: o.output, staged: true}

		from, to, list := stored, operand{node: staged, width: stored.width, staged: true}, &before
		if o.output {
			from, to, list = to, from, &after
		}
		copying, err := s.copying(step, from, written(to), f)
		if err != nil {
			return nil, nil, err
		}
		copying.step, *list = l.step, append(*list, copying)
	}
	return before, after, nil
}

func (s *schedule) copying(of *step, from, to operand, f form) (*launch, error) {
	kernel, err := stageKernel()
	if err != nil {
		return nil, err
	}
	l := &launch{rows: from.node.Rows, operands: operands{"x": from, "y": to}, stages: true}
	tensors, err := s.store(&step{kernel: kernel, results: of.results}, l.operands)
	if err != nil {
		return nil, err
	}
	l.pipeline, err = s.plan.device.specialise(kernel, shapes{"N": to.width, "HALVES": f.halves, "REPORT": stagedMark}, nil, tensors, hints{})
	return l, err
}

// main is the first launch of the step's own kernel.
func (s *step) main() *launch {
	return s.launches[slices.IndexFunc(s.launches, func(l *launch) bool { return !l.stages })]
}

// stagingNote says in a plan which tensors are copied, since that takes time.
func (s *step) stagingNote() []string {
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(s.main().operands)) {
		if s.main().operands[name].staged {
			notes = append(notes, fmt.Sprintf("%s through a copy in %v", name, formOf(s.kernel, name).format()))
		}
	}
	return notes
}

var zeroVectors sync.Map // by length, so that layers and plans share an upload

// zeros stands for a bias that the model lacks, where the kernel cannot be edited to do without.
func zeros(length int) operand {
	shared, _ := zeroVectors.LoadOrStore(length, weights.FromFloats("no bias", make([]float32, length), length))
	return matrix(shared.(*weights.Tensor))
}

// checkForm refuses a tensor that a kernel binds itself, and that could not be given the form that it declares.
func checkForm(k *shader.Kernel, name string, o operand, stored weights.Type) error {
	f := formOf(k, name)
	if !f.plain || o.encoded || o.absent() || stored == f.format() && o.stride == 0 {
		return nil
	}
	here := fmt.Sprint("stored as ", stored)
	switch {
	case o.stride != 0:
		here = "a part of a larger tensor"
	case o.node != nil && graph.Is[graph.Append](o.node):
		here = fmt.Sprintf("an %v cache, by the path's kvDtype or after an overflow", stored)
	}
	const format = "it binds %[1]s as plain %[2]v, but here %[1]s is %[3]s: use the accessors %[1]s_at and %[1]s_set"
	return &shader.Error{Kernel: k.Name, Message: fmt.Sprintf(format, name, f.format(), here)}
}

// checkHalves refuses to round a weight to f16 if that would make a value of it infinite.
func (p *plan) checkHalves(k *shader.Kernel, name string, w *weights.Tensor) error {
	if !k.BindsHalves(name) || w.Type == weights.F16 || p.fitHalves[w] {
		return nil
	}
	const firstInfinite = 65520
	row := make([]float32, w.Columns())
	var largest float32
	for i := range w.Rows() {
		weights.Decode(w.Type, w.ReadRows(i, i+1), row)
		largest = max(largest, slices.Max(row), -slices.Min(row))
		if j := slices.IndexFunc(row, func(x float32) bool { return x >= firstInfinite || x <= -firstInfinite }); j >= 0 {
			message := fmt.Sprintf("it binds %s as f16, which cannot hold the value %g of %s", name, row[j], w.Name)
			return &shader.Error{Kernel: k.Name, Message: message}
		}
	}
	if isMatrix(name) && largest != 0 && largest < leastLargestWeight {
		return refusal(k, "it binds %s as f16, which cannot hold %s, whose largest value is %.3g", name, w.Name, largest)
	}
	if p.fitHalves == nil {
		p.fitHalves = map[*weights.Tensor]bool{}
	}
	p.fitHalves[w] = true
	return nil
}
