package webgpu

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// This file says where a path's arithmetic lets a plan leave f32. Kernels scale activations into f16's range themselves,
// so only weights and shapes can rule it out, and both are known before anything runs.

// The range in which a matrix's largest weight lets f16 hold the rest, and the share of its rows that may be too faint
// for f16 all the same, as those of dead units are.
const (
	leastLargestWeight = 1.0 / 4096
	mostLargestWeight  = 65504
	mostFaintShare     = 0.01
)

// magnitude is what kernels/largest.wgsl finds in a matrix.
type magnitude struct {
	largest   float32
	faintRows int
}

// unfit says why f16 cannot hold a matrix of that many rows, or is empty.
func (m magnitude) unfit(rows int) string {
	switch {
	case m.largest != 0 && !(m.largest >= leastLargestWeight && m.largest <= mostLargestWeight):
		return fmt.Sprintf("whose largest value is %.3g", m.largest)
	case float64(m.faintRows) > mostFaintShare*float64(rows):
		return fmt.Sprintf("%d of whose %d rows have no value above 6e-5", m.faintRows, rows)
	}
	return ""
}

// EmulateVariable names the environment variable that, set to 1, has a software driver take the kernels on cooperative
// matrices as a GPU would. It only imitates them, several times slower than f32, but then it rounds as a GPU does.
const EmulateVariable = "DOPPLERNB_EMULATE_MATRICES"

// onMatrices reports whether the plan's large products run on cooperative matrices.
func (p *plan) onMatrices() bool {
	d := p.device
	if d.platform.Emulated && !p.emulates {
		return false
	}
	return p.path.Arithmetic != kernelpath.Float && d.platform.Coop != nil && d.gpu.Features.Has(shader.Matrices) &&
		d.gpu.MatrixTile*d.gpu.MatrixTile%(4*d.gpu.SubgroupSize) == 0
}

// arithmetic is the path's, but that f16 becomes split for a model with sharp attention, such as Gemma 4,
// in which rounding would add up to more than a hundredth. So it does for an embedding model: people store its vectors,
// and those should not depend on the device or the batch.
func (p *plan) arithmetic() kernelpath.Arithmetic {
	if p.path.Arithmetic == kernelpath.Half && (p.program.Sharp || p.program.Embeds) {
		return kernelpath.Split
	}
	return p.path.Arithmetic
}

// splits reports whether products take two f16s for each factor. Rounding them would send some tokens to other experts,
// so a model that has experts always does.
func (p *plan) splits() bool { return p.arithmetic() == kernelpath.Split || p.program.Routes }

// coopKernel is the kernel on cooperative matrices for some nodes, or nil if they are to keep f32.
func (f *fuser) coopKernel(op string, nodes []*graph.Node) *shader.Kernel {
	if !f.onMatrices() || !f.many(op, nodes[0]) || f.whyFloat(nodes) != "" {
		return nil
	}
	k := shader.Builtin(f.device.platform.Coop[op])
	halfCache := f.path.Cache == weights.F16 && !f.size.wideCaches
	if k == nil || f.arithmetic() == kernelpath.Split && !k.Declares("TERMS") || op == "attention" && !halfCache {
		return nil
	}
	return k
}

// packedKernel is the kernel on packed dot products for some nodes, or nil if it would not pay.
func (f *fuser) packedKernel(op string, nodes graph.Nodes) *shader.Kernel {
	d := f.device
	if f.path.Arithmetic != kernelpath.Half || !d.gpu.Features.Has(shader.PackedDot) || f.size.many(nodes[0].Rows) {
		return nil
	}
	values := 0
	for _, n := range nodes {
		if product, ok := n.Op.(graph.Linear); ok {
			w := f.stored(product.Weight, form{})
			if !shader.HasRuns(w.Type, w.Columns()) {
				return nil
			}
			values += w.Rows() * w.Columns()
		}
	}
	if float64(values) < d.platform.PackedValues {
		return nil
	}
	return shader.Builtin(d.platform.Packed[op])
}

// whyFloat says why one of the nodes has to keep f32, or is empty.
func (p *plan) whyFloat(nodes []*graph.Node) string {
	for _, n := range nodes {
		if reason := p.keepsFloat[n]; reason != "" {
			return reason
		}
	}
	return ""
}

// narrows reports whether a step has one of our kernels that take f16 factors, for which others can stand in.
func (s *step) narrows() bool {
	return s.kernel != nil && s.kernel.Arithmetic == "f16" && (s.rule == nil || !s.rule.Custom)
}

// keepFloat has later schedules give a step's nodes f32 kernels.
func (p *plan) keepFloat(nodes []*graph.Node, reason string) {
	if p.keepsFloat == nil {
		p.keepsFloat = map[*graph.Node]string{}
	}
	for _, n := range nodes {
		p.keepsFloat[n] = "f32 arithmetic, since " + reason
	}
}

// errKeepsFloat says that a schedule has to be made again.
var errKeepsFloat = errors.New("an op has to keep f32")

// vetWeights returns errKeepsFloat if a schedule would round a matrix that f16 cannot hold.
func (p *plan) vetWeights(ctx context.Context, schedules map[size]*schedule, ranges map[weightPart]gpu.Range) error {
	readers := map[weightPart][]*graph.Node{}
	for _, s := range schedules {
		for _, l := range s.launches {
			if l.step == len(s.steps) || !s.steps[l.step].narrows() {
				continue
			}
			for name, o := range l.operands {
				if isMatrix(name) && o.weight != nil && o.weight.Type != weights.F16 {
					readers[o.part()] = append(readers[o.part()], s.steps[l.step].nodes...)
				}
			}
		}
	}
	largest, err := p.device.largest(ctx, readers, ranges)
	for part, size := range largest {
		if reason := size.unfit(part.to - part.from); reason != "" {
			own := slices.DeleteFunc(readers[part], func(n *graph.Node) bool {
				matrices, _ := n.Op.Weights()
				return !slices.ContainsFunc(matrices, func(w *weights.Tensor) bool { return p.stored(w, form{}) == part.tensor })
			})
			p.keepFloat(own, fmt.Sprintf("f16 cannot hold %s, %s", part.tensor.Name, reason))
			err = errKeepsFloat
		}
	}
	return err
}

// largest gives the magnitude of each of some stored parts, of which it measures those that are new.
func (d *Device) largest(
	ctx context.Context, parts map[weightPart][]*graph.Node, ranges map[weightPart]gpu.Range,
) (map[weightPart]magnitude, error) {
	d.weights.Lock()
	defer d.weights.Unlock()
	var fresh []weightPart
	for part := range parts {
		if d.weights.parts[part].magnitude == nil {
			fresh = append(fresh, part)
		}
	}
	if err := errors.Join(ctx.Err(), d.measureParts(fresh, ranges)); err != nil {
		return nil, err
	}
	sizes := make(map[weightPart]magnitude, len(parts))
	for part := range parts {
		sizes[part] = *d.weights.parts[part].magnitude
	}
	return sizes, nil
}

func (d *Device) measureParts(parts []weightPart, ranges map[weightPart]gpu.Range) error {
	if parts == nil {
		return nil
	}
	pipelines := make([]*pipeline, len(parts))
	for i, part := range parts {
		columns := part.tensor.Columns()
		w := map[string]shader.Tensor{"w": {Type: part.tensor.Type, Width: columns, Stride: columns}}
		values := shader.Values{"K": shader.Of(columns), "N": shader.Of(part.to - part.from)}
		module, err := shader.Builtin("largest").Specialise(values, w, false)
		if err != nil {
			return err
		}
		pipelines[i] = &pipeline{Module: module}
	}
	if err := d.compile(pipelines); err != nil {
		return err
	}
	defer d.release(pipelines)
	results, err := d.gpu.NewBuffer(len(parts) * gpu.Alignment)
	if err != nil {
		return err
	}
	defer results.Free()
	var commands gpu.Commands
	for i, p := range pipelines {
		group, err := d.gpu.Bind(p.program, []gpu.Range{{Buffer: results, Offset: i * gpu.Alignment, Size: 8}, ranges[parts[i]]}, nil)
		if err != nil {
			return err
		}
		defer group.Free() //nolint:gocritic // all are needed until the end
		grids, err := p.Grids(nil)
		if err != nil {
			return err
		}
		commands.Launch(group, grids)
	}
	commands.Read(results.Whole())
	return d.gpu.Do(&commands, func(data []byte) error {
		for i, part := range parts {
			result := data[i*gpu.Alignment:]
			d.weights.parts[part].magnitude = &magnitude{
				largest:   math.Float32frombits(binary.LittleEndian.Uint32(result)),
				faintRows: int(binary.LittleEndian.Uint32(result[4:])),
			}
		}
		return nil
	})
}
