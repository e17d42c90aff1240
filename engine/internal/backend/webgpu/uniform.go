package webgpu

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// This file tells a user's kernel the sizes of a batch in the two ways that plain WGSL has: through uniforms of its
// own, and through the lengths of its arrays.

// uniformSlot is shared by the launches that have the same values. Other schedules use it too, and write it anew.
func (s *schedule) uniformSlot(l *launch, variable string) slot {
	return slot{kernel: "uniform " + variable, rows: l.rows, ordinal: slices.Index(s.pipelines, l.pipeline)}
}

// tellSizes readies a launch's uniforms and arrays for the next submission.
func (s *session) tellSizes(sched *schedule, l *launch, e extent, values shader.Values) error {
	if l.pipeline.Kernel.MeasuresArrays() && s.counts != e.counts {
		s.counts = e.counts
		s.generation++
	}
	uniforms, err := l.pipeline.Uniforms(values)
	if err != nil {
		return err
	}
	for variable, data := range uniforms {
		key := sched.uniformSlot(l, variable)
		if _, err := s.reserve(key, len(data)); err != nil {
			return err
		}
		if err := s.scratch[key].Write(0, data); err != nil {
			return err
		}
	}
	return nil
}

// fitted is resolve, but with no room to spare in a tensor whose arrayLength the kernel may ask for.
func (s *session) fitted(sched *schedule, l *launch, name string) gpu.Range {
	if l.pipeline.Kernel.Fills(name) {
		return s.scratch[sched.uniformSlot(l, name)].Whole()
	}
	r, o := s.resolve(sched, l, name), l.operands[name]
	i := slices.IndexFunc(l.pipeline.Bindings, func(b shader.Binding) bool { return b.Name == name && b.Layout != nil })
	if i < 0 || !l.pipeline.Kernel.MeasuresArrays() {
		return r
	}
	used := r.Size
	switch {
	case o.weight != nil:
		used = (o.to - o.from) * o.part().rowBytes()
	case o.node != nil && !o.node.ByKey() && !graph.Is[graph.Append](o.node):
		used = sched.slots[o.node].rowBytes * s.counts[o.node.Rows]
	}
	r.Size = min(r.Size, l.pipeline.Bindings[i].Layout.Bytes(used))
	return r
}
