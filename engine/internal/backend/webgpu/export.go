package webgpu

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Standalone is all that another program needs to launch a step's kernel.
type Standalone struct {
	Module       *shader.Module
	Grids        [][3]uint32 // for each pass
	Buffers      []Buffer
	SubgroupSize int // that the kernel was made for; zero if it uses no subgroups
}

// Buffer is what a binding holds before the launch.
type Buffer struct {
	shader.Binding
	Size int
	Data []byte // nil for zeros

	IsTensor, IsWeight bool
	Format             weights.Type // of a tensor
	Result             *graph.Node  // the node that the kernel writes there, if any
	Ring               int          // the slots after which a cache starts again; zero if it does not
}

// Standalone reads out the held step.
func (h *Held) Standalone() (*Standalone, error) {
	// The guard against a software driver's loop limit is no part of the kernel.
	d, platform := h.session.device, *h.session.device.platform
	platform.GuardLoops = false
	bare := &Device{gpu: d.gpu, platform: &platform}
	bare.pipelines.pipelines = map[[3]string]*pipeline{}
	sched := h.blank()
	sched.plan = &plan{device: bare, program: h.sched.plan.program, path: h.sched.plan.path}
	launches, err := h.add(sched, h.step(), nil)
	if err != nil {
		return nil, err
	}
	if len(launches) > 1 {
		return nil, fmt.Errorf("kernel %s cannot be written out here: its step is %d launches. Either a tensor is copied "+
			"into the type that it binds, which Path(\"f16\") spares a kernel of f16, or its weights are too large for one "+
			"binding on %s", h.step().kernel.Name, len(launches), d.gpu.Name)
	}
	grids, err := h.session.measure(sched, h.extent)
	if err != nil {
		return nil, err
	}
	l := launches[0]
	s := &Standalone{Module: l.pipeline.Module, Grids: grids.of(l)}
	if s.Module.Features.Has(shader.Subgroups) {
		s.SubgroupSize = d.gpu.SubgroupSize
	}
	for _, binding := range l.pipeline.Bindings {
		b, err := h.buffer(sched, l, binding)
		if err != nil {
			return nil, err
		}
		s.Buffers = append(s.Buffers, b)
	}
	return s, nil
}

func (h *Held) buffer(sched *schedule, l *launch, binding shader.Binding) (b Buffer, err error) {
	o := l.operands[binding.Name]
	r := h.used(o, h.session.fitted(sched, l, binding.Name))
	b = Buffer{Binding: binding, Size: r.Size, IsTensor: !o.absent(), Format: weights.F32}
	switch {
	case o.weight != nil:
		b.Format, b.IsWeight = o.weight.Type, true
	case o.node != nil:
		b.Format = sched.types[o.node]
	}
	if o.output {
		b.Result = o.node
	}
	if o.node != nil && o.lasts() {
		b.Ring = ringSize(o.node)
	}
	if o.output && !o.lasts() || l.pipeline.Kernel.HasScratch(binding.Name) {
		return b, nil // what lies there is left over from other steps
	}
	if b.Data, err = h.read(r); !slices.ContainsFunc(b.Data, func(value byte) bool { return value != 0 }) {
		b.Data = nil
	}
	return b, err
}
