package kernelcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelfolder"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// vector is the one batch that a saved kernel is launched on.
type vector struct {
	*excerpt
	phase       graph.Phase
	depth, rows int
}

// Save writes the kernel at a tensor to a folder, with random inputs and what the cpu backend makes of them.
func Save(ctx context.Context, m *model.Model, folder, name string, phase graph.Phase, s *call.Settings) error {
	v := vector{phase: phase, rows: profile.BatchRows(phase, s.PromptTokens)}
	found, err := atRows(ctx, m, name, phase, v.rows)
	if err != nil {
		return err
	}
	base, err := m.PathOrDefault()
	if err != nil {
		return err
	}
	t, largest, err := newTrial(ctx, m, base, found.Kernel, name, phase)
	if err != nil {
		return err
	}
	path, err := base.Place(kernelpath.Step{Tensor: pattern(name)}, found.Kernel, phase)
	if err != nil {
		return err
	}
	v.excerpt, v.rows = t.cut(own, 1), min(v.rows, largest)
	if t.nodes[len(t.nodes)-1].Rows == graph.Picked {
		v.rows = 1 // as in a generation, whose kernel this is
	}
	if v.depth, err = v.settleDepth(m, s.Depth); err != nil {
		return err
	}
	launch, err := v.launch(ctx, path, found.Kernel.Kernel)
	if err != nil {
		return err
	}
	source, err := launch.Module.Standard()
	if err != nil {
		return err
	}
	want, err := v.expected(ctx, launch.Module.Rounds())
	if err != nil {
		return err
	}
	manifest, files := describeLaunch(launch, want)
	manifest.Kernel, manifest.Computes, manifest.Rows = found.Name, t.nodes.Names(), v.rows
	files[kernelfolder.SourceFile] = []byte(source)
	return kernelfolder.Write(folder, manifest, files)
}

// settleDepth gives the number of tokens before the batch.
func (v vector) settleDepth(m *model.Model, asked *int) (int, error) {
	const pastATile = 67
	room := m.Context() - v.rows
	switch {
	case asked == nil && v.phase == graph.Decode:
		return min(pastATile, room), nil
	case asked == nil || *asked == 0:
		return 0, nil
	case !m.Graph.Causal:
		return 0, errors.New("the option Depth needs a model that continues a text")
	case *asked > room:
		return 0, fmt.Errorf("Depth(%d) leaves no room for %d rows in the context of %d tokens: "+
			"lower it or PromptTokens%s", *asked, v.rows, m.Context(), m.OrMoreContext(*asked+v.rows))
	}
	return *asked, nil
}

func (v vector) lead(ctx context.Context, run *runner.Run) error {
	if v.depth == 0 {
		return nil
	}
	return v.feed(ctx, run, v.depth, runner.Work{Keep: v.Outputs})
}

// launch runs the excerpt as far as the kernel, and reads out what that would be given.
func (v vector) launch(ctx context.Context, path *kernelpath.Path, k *shader.Kernel) (*webgpu.Standalone, error) {
	gpu, err := device.AnyWebGPU()
	if err != nil {
		return nil, err
	}
	tap := gpu.Tap()
	run, end := v.begin(tap, path)
	defer end()
	if err := v.lead(ctx, run); err != nil {
		return nil, err
	}
	held, err := tap.HoldKernel(k.Source, func(n *graph.Node) bool { return v.step[n.Name] }, func() error {
		return v.feed(ctx, run, v.rows, runner.Work{Phase: v.phase, Keep: v.Outputs})
	})
	switch {
	case err != nil:
		return nil, err
	case held == nil:
		return nil, fmt.Errorf("kernel %s did not run once its step was cut out of the model, so it cannot be saved", k.Name)
	case held.Rows() != v.rows:
		return nil, fmt.Errorf("this step runs at most %d rows at once: give PromptTokens(%[1]d)", held.Rows())
	}
	return held.Standalone()
}

// expected gives the rows that the batch writes, by their node's name.
func (v vector) expected(ctx context.Context, rounds bool) (map[string]*runner.Record, error) {
	run, end := v.asReference(rounds).begin(cpu.Open(), nil)
	defer end()
	if err := v.lead(ctx, run); err != nil {
		return nil, err
	}
	want := map[string]*runner.Record{}
	observe := func(rows runner.Rows) error {
		if want[rows.Name] == nil {
			want[rows.Name] = &runner.Record{}
		}
		record := want[rows.Name]
		record.Positions, record.Data = append(record.Positions, rows.Positions...), append(record.Data, rows.Data...)
		return nil
	}
	if err := v.feed(ctx, run, v.rows, runner.Work{Phase: v.phase, Keep: v.Outputs, Observe: observe}); err != nil {
		return nil, err
	}
	for _, n := range v.Nodes {
		if op, ok := n.Op.(graph.Append); ok && v.step[n.Name] {
			record, err := run.ReadCache(op.Cache)
			if err != nil {
				return nil, err
			}
			want[n.Name] = lastRows(record, v.rows)
		}
	}
	return want, nil
}

func lastRows(record *runner.Record, count int) *runner.Record {
	first, width := max(0, len(record.Positions)-count), len(record.Row(0))
	return &runner.Record{Positions: record.Positions[first:], Data: record.Data[first*width:]}
}

var bindingTypes = map[shader.Access]string{shader.Read: "read-only-storage", shader.Write: "storage", shader.Uniform: "uniform"}

func describeLaunch(launch *webgpu.Standalone, want map[string]*runner.Record) (kernelfolder.Manifest, map[string][]byte) {
	k, files := launch.Module.Kernel, map[string][]byte{}
	m := kernelfolder.Manifest{Op: k.Op, Features: []string{}, SubgroupSize: launch.SubgroupSize, Tolerance: compare.FloatTolerance}
	if launch.Module.Features.Has(shader.F16) {
		m.Features = append(m.Features, "shader-f16")
	}
	if launch.Module.Features.Has(shader.Subgroups) {
		m.Features = append(m.Features, "subgroups")
	}
	for i, grid := range launch.Grids {
		if !slices.Contains(grid[:], 0) {
			m.Passes = append(m.Passes, kernelfolder.Pass{EntryPoint: k.Passes[i].Entry, Workgroups: grid})
		}
	}
	for _, buffer := range launch.Buffers {
		b := kernelfolder.Binding{Name: buffer.Name, Binding: buffer.Number, Type: bindingTypes[buffer.Access], Size: buffer.Size}
		if buffer.IsTensor {
			b.Holds = strings.ToLower(buffer.Format.String())
		}
		if buffer.Format == weights.F16 && !buffer.IsWeight {
			m.Tolerance = compare.HalfTolerance
		}
		if buffer.Data != nil {
			b.File = b.Name + ".bin"
			files[b.File] = buffer.Data
		}
		if buffer.Result != nil && want[buffer.Result.Name] != nil {
			rows, first := place(want[buffer.Result.Name], buffer)
			b.Expected = &kernelfolder.Expected{
				File: b.Name + ".expected.bin", FirstRow: first, Rows: len(rows.Positions), Columns: len(rows.Row(0)),
			}
			files[b.Expected.File] = weights.Encode(weights.F32, rows.Data)
		}
		m.Bindings = append(m.Bindings, b)
	}
	return m, files
}

// place finds some rows in their buffer. Where a ring starts again among them, it keeps those after that.
func place(rows *runner.Record, buffer webgpu.Buffer) (kept *runner.Record, first int) {
	switch {
	case !graph.Is[graph.Append](buffer.Result):
		return rows, 0
	case buffer.Ring == 0:
		return rows, rows.Positions[0]
	}
	rows = lastRows(rows, 1+rows.Positions[len(rows.Positions)-1]%buffer.Ring)
	return rows, rows.Positions[0] % buffer.Ring
}
