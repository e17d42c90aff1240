package kernelcheck

import (
	"context"
	"fmt"
	"maps"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// Found is the kernel that computes a tensor.
type Found struct {
	kernelpath.Kernel
	Contract string
}

// At finds the kernel that computes a tensor in a phase or, if that is another op's, the one that its op has alone.
func At(ctx context.Context, m *model.Model, name string, phase graph.Phase) (*Found, error) {
	return atRows(ctx, m, name, phase, profile.BatchRows(phase, 0))
}

// atRows is At for a batch of that many rows.
func atRows(ctx context.Context, m *model.Model, name string, phase graph.Phase, rows int) (*Found, error) {
	var found *Found
	visit := func(s step) {
		if found == nil && kernelpath.Fits(s.kernel, s.node) {
			found = &Found{kernelpath.Kernel{Kernel: s.kernel, Constants: maps.Clone(s.Constants)}, s.contract()}
		}
	}
	if err := visitStepsOf(ctx, m, m.Path, name, phase, rows, visit); err != nil || found != nil {
		return found, err
	}
	path, err := m.PathOrDefault()
	if err != nil {
		return nil, err
	}
	if path, err = path.Set("fuse", false); err != nil {
		return nil, err
	}
	if err := visitStepsOf(ctx, m, path, name, phase, rows, visit); err != nil || found != nil {
		return found, err
	}
	return nil, fmt.Errorf("no kernel computes %s in %v", name, phase)
}

// step is a step that computes a node.
type step struct {
	backend.Step
	node   *graph.Node
	kernel *shader.Kernel
	plan   backend.Plan
	index  int
	rows   int
}

func (s step) contract() string { return webgpu.StepContract(s.plan, s.rows, s.index) }

// largest is the most rows that a batch of the model gives the step. A sequence that is not causal has no such bound
// but the context, so there it is that of a large tile.
func (s step) largest(m *model.Model) int {
	const largeTile = 4096
	most := min(m.Context(), largeTile)
	if m.Graph.Causal {
		most = min(most, graph.MaxRows)
	}
	rows, picks := s.plan.Limits(most)
	if s.node.Rows == graph.Picked {
		rows = min(rows, picks)
	}
	return min(most, rows)
}

// visitSteps shows the steps that compute a tensor, in a variant of the model on webgpu and on a path.
func visitSteps(
	ctx context.Context, m *model.Model, path *kernelpath.Path, name string, phase graph.Phase, visit func(step),
) error {
	return visitStepsOf(ctx, m, path, name, phase, profile.BatchRows(phase, 0), visit)
}

// visitStepsOf is visitSteps for a batch of that many rows.
func visitStepsOf(
	ctx context.Context, m *model.Model, path *kernelpath.Path, name string, phase graph.Phase, rows int, visit func(step),
) error {
	if err := requireName(m, name); err != nil {
		return err
	}
	variant := m.Variant
	variant.Path, variant.Listener = path, runner.Listener{}
	if m.Device.Info().Backend != device.WebGPU {
		variant.Backend = device.WebGPU
	}
	v, err := m.With(ctx, variant)
	if err != nil {
		return err
	}
	defer v.Close()

	request, n := m.Plain(phase), m.Given().Node(name)
	if n == nil {
		request.Inputs = m.Optional()
		n = m.Given(request.Inputs...).Node(name)
	}
	// A tensor that no plain run computes has to be asked for.
	if request.Inputs != nil || n.Aside || n.Rows == graph.Sequences {
		request.Keep = []string{name}
	}
	n = n.Origin()
	same := func(other *graph.Node) bool { return other.String() == n.String() && other.Op.Kind() == n.Op.Kind() }
	return v.WithPlan(ctx, request, func(plan backend.Plan) {
		for i, s := range plan.Steps(rows, 1) {
			if kernel := webgpu.StepKernel(plan, rows, i); kernel != nil && s.Nodes.Has(same) {
				visit(step{s, n, kernel, plan, i, rows})
			}
		}
	})
}

func requireName(m *model.Model, name string) error {
	if _, err := names.Match(name, m.Graph.Names()); err != nil {
		return err
	}
	if m.Graph.Node(name) == nil {
		return fmt.Errorf("%q is a pattern: name one tensor", name)
	}
	return nil
}
