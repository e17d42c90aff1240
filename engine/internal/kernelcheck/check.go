// Package kernelcheck finds the kernel at a tensor, and tries another in its place. It cuts that one step out of the
// model, as a graph of its own, to check and time the kernel on.
package kernelcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/compare"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Report says whether a kernel is right, and how fast it is.
type Report struct {
	Tolerance float64
	Rounds    bool // the kernel rounds its factors to f16, and so did the reference
	Cases     []Case
	Fault     *Fault // at the first size that failed
	Device    backend.Device
	Batches   []int
	Keys      int
	Tokens    int
	Timing    *Timing // on the path with the kernel, and then on the one without
}

// Case is a kernel's error at one size.
type Case struct {
	Size    string
	Error   float64
	OK      bool
	Refused string
}

// Check tries a kernel at a tensor in a phase, with all that it would fuse there.
func Check(
	ctx context.Context, m *model.Model, kernel kernelpath.Kernel, name string, phase graph.Phase, s *call.Settings,
) (*Report, error) {
	if depth := call.First(0, s.Depth); depth >= m.Context() {
		return nil, fmt.Errorf("Depth(%d) leaves no room in the context of %d tokens: lower it%s",
			depth, m.Context(), m.OrMoreContext(depth+1))
	}
	base, err := m.PathOrDefault()
	if err != nil {
		return nil, err
	}
	trial, largest, err := newTrial(ctx, m, base, kernel, name, phase)
	if err != nil {
		return nil, err
	}
	path, err := base.Place(kernelpath.Step{Tensor: pattern(name)}, kernel, phase)
	if err != nil {
		return nil, err
	}
	r := &Report{Device: trial.device, Tolerance: compare.FloatTolerance}
	switch {
	case path.Activations == weights.F16 || trial.hasCache() && path.Cache == weights.F16:
		r.Tolerance = compare.HalfTolerance
	case trial.hasCache() && kernel.Arithmetic == "f16":
		r.Tolerance *= 2 // the reference rounds the factors alike, but for the probabilities
	}
	r.Tolerance = call.First(r.Tolerance, s.Tolerance)
	length := profile.DefaultLength(trial.device)
	depth := call.First(length, s.Depth)
	r.Tokens = profile.BatchRows(phase, cmp.Or(s.PromptTokens, length))
	trial.write(r.Tokens, largest, depth, m.Context())
	r.Batches, r.Keys = trial.extent()
	sizes := trial.sizes()
	for i := 0; i < len(sizes); i++ {
		name := trial.describe(sizes[i])
		results, err := trial.try(ctx, trial.results, sizes[i], path, cpu.Open())
		if refusal, ok := errors.AsType[*shader.Error](err); ok && sizes[i] != own && errors.Is(err, shader.ErrRequirement) {
			r.Cases = append(r.Cases, Case{Size: name, OK: true, Refused: refusal.Message})
			if i == len(awkward) && !slices.ContainsFunc(r.Cases[1:], func(c Case) bool { return c.Refused == "" }) {
				sizes = append(sizes, aligned...)
			}
			continue
		} else if err != nil {
			return nil, fmt.Errorf("at %s: %w", name, err)
		}
		r.judge(name, results)
	}
	if kernel.Batches && len(trial.cut(own, 1).Outputs) > 0 {
		name := trial.describe(own) + AtOnce
		results, err := trial.try(ctx, trial.together, own, path, cpu.Open())
		if err != nil {
			return nil, fmt.Errorf("at %s: %w", name, err)
		}
		r.judge(name, results)
	}
	r.Timing, err = trial.time(ctx, r.Tokens, depth, path, base)
	return r, err
}

// judge adds a case, and locates its fault if it is the first to fail.
func (r *Report) judge(name string, results *outcome) {
	r.Rounds = r.Rounds || results.rounds
	worst, relative := results.worst()
	one := Case{Size: name, Error: relative, OK: relative <= r.Tolerance}
	if !one.OK && r.Fault == nil {
		r.Fault = worst.locate(r.Tolerance)
		r.Fault.Size = name
	}
	r.Cases = append(r.Cases, one)
}

// newTrial finds the step that a kernel would run if it were put into a path, and the most rows that it would have.
func newTrial(
	ctx context.Context, m *model.Model, base *kernelpath.Path, kernel kernelpath.Kernel, name string, phase graph.Phase,
) (t trial, largest int, err error) {
	t = trial{phase: phase, causal: m.Graph.Causal, halves: halvesOf(kernel.Kernel)}
	if err := requireName(m, name); err != nil {
		return t, largest, err
	}
	path, err := base.Place(kernelpath.Step{Tensor: name}, kernel, phase)
	if err != nil {
		return t, largest, err
	}
	err = visitSteps(ctx, m, path, name, phase, func(s step) {
		if s.kernel.Source == kernel.Source {
			t.nodes, largest = s.Nodes, s.largest(m)
		}
	})
	if err != nil {
		return t, largest, err
	}
	if t.nodes == nil {
		return t, largest, fmt.Errorf("kernel %s would never run at %s: the ops there cannot be fused into one %s",
			kernel.Name, name, kernel.Op)
	}
	t.device, err = device.AnyWebGPU()
	return t, largest, err
}
