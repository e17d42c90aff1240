package kernelcheck

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// hardware is timed as a real GPU is, whatever its adapter. It notes what was compiled for decode.
type hardware struct {
	backend.Device
	kernels  map[string]int
	matrices map[*weights.Tensor]bool
}

func (d *hardware) Info() backend.Info { return backend.Info{Hardware: true} }

func (d *hardware) On(path *kernelpath.Path) backend.Device {
	return &hardware{d.Device.(*webgpu.Device).On(path), d.kernels, d.matrices}
}

func (d *hardware) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	plan, err := d.Device.Compile(ctx, program)
	if err == nil && program.Phase == graph.Decode {
		for _, step := range plan.Steps(1, 1) {
			d.kernels[step.Kernel]++
			if op, ok := step.Nodes[0].Op.(graph.Linear); ok {
				d.matrices[op.Weight] = true
			}
		}
	}
	return plan, err
}

func TestAGPUIsTimedOnManyCopies(t *testing.T) {
	device, err := webgpu.Open(webgpu.Options{AllowSoftware: true})
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	b := graph.NewBuilder(graph.Tokens)
	q := b.Linear(b.Input("x", 8), weights.FromFloats("w", noise(0, 128), 16, 8), nil, 2, 8).As("q")
	keys, values := b.Append(b.Input("k", 1, 8), "keys", 0), b.Append(b.Input("v", 1, 8), "values", 0)
	attention := b.Attention(q, keys, values, graph.Attention{Scale: 1}).As("out")

	for kernel, test := range map[string]struct {
		nodes    []*graph.Node
		matrices int
	}{"matvec_row": {[]*graph.Node{q}, 256}, "attention_online": {[]*graph.Node{keys, values, attention}, 0}} {
		path, err := kernelpath.Named("fast")
		require.NoError(t, err)
		path, err = path.Use(kernelpath.Step{Tensor: pattern("q") + " " + pattern("out"), Phase: "decode"}, shader.Builtin(kernel))
		require.NoError(t, err)
		d := &hardware{device, map[string]int{}, map[*weights.Tensor]bool{}}
		timing, err := trial{nodes: test.nodes, phase: graph.Decode, causal: true, device: d}.time(t.Context(), 1, 3, path)
		require.NoError(t, err)
		require.Positive(t, timing.Times[0])
		require.Equal(t, 256, d.kernels[kernel])
		require.Len(t, d.matrices, test.matrices)
		require.Zero(t, device.Allocated())
	}
}
