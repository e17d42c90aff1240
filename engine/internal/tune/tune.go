// Package tune sweeps the constants that kernels' headers offer, at one model's shapes, on the device that it is on.
//
// The model runs as far as a step and is held there, so candidates meet its own weights and activations, and need no
// memory of their own. The kernel as it is gives the results that they must match.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// DefaultBudget is how long a sweep may take.
const DefaultBudget = 5 * time.Minute

// Result is a tuned path, and how it came about.
type Result struct {
	Path     *kernelpath.Path
	Sweeps   []*Sweep
	Speeds   []Speed
	Complete bool // no sweep was cut short
}

// Sweep is the search at one site.
type Sweep struct {
	*webgpu.Site
	Best          map[string]float64 // nil unless it beats the present constants
	Before, After time.Duration      // of one step; zero if it was never timed
	Tried, Wrong  int

	loads    []load
	finished bool
}

// Run tunes a model. If ctx ends, it returns what it has so far along with the error.
func Run(ctx context.Context, m *model.Model, s *call.Settings) (*Result, error) {
	gpu, onWebGPU := m.Device.(*webgpu.Device)
	switch {
	case !onWebGPU:
		const format = `only the webgpu backend has kernels to tune, but this model is on %s: add Backend("webgpu")`
		return nil, fmt.Errorf(format, m.Device.Info().Backend)
	case m.Graph.Rows != graph.Tokens:
		return nil, fmt.Errorf("tuning runs on tokens, but this model takes %v", m.Graph.Rows)
	}
	base, err := m.PathOrDefault()
	if err != nil {
		return nil, err
	}
	r := &Result{Path: base}
	err = r.sweep(ctx, m, gpu, cmp.Or(s.Budget, DefaultBudget), s.Listener)
	if err == nil {
		err = r.conclude(ctx, m, base, s.Listener)
	}
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	var refusal error
	if r.Path, refusal = r.onto(base); refusal != nil {
		return nil, refusal
	}
	return r, err
}

func (r *Result) sweep(ctx context.Context, m *model.Model, gpu *webgpu.Device, budget time.Duration, to runner.Listener) error {
	end := time.Now().Add(budget)
	b := newBench(m, gpu, to.Quiet())
	defer b.close()
	var err error
	if r.Sweeps, err = b.survey(ctx); err != nil {
		return err
	}
	// Each sweep has an equal share of the time that is left. Those that it cuts short go on with what the others spare.
	for open := slices.Clone(r.Sweeps); len(open) > 0 && time.Now().Before(end); {
		for i, s := range open {
			done := len(r.Sweeps) - r.count(func(s *Sweep) bool { return !s.finished })
			to.Report(runner.Progress{
				Task: fmt.Sprintf("tuning %s, %s", s.Kernel, s.Batch()), Unit: "kernels", Done: int64(done), Total: int64(len(r.Sweeps)),
			})
			within, cancel := context.WithDeadline(ctx, end)
			err := b.search(within, s, time.Now().Add(time.Until(end)/time.Duration(len(open)-i)))
			cancel()
			if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
				return nil
			} else if err != nil {
				return fmt.Errorf("tuning %v: %w", s.Place, err)
			}
		}
		open = slices.DeleteFunc(open, func(s *Sweep) bool { return s.finished })
	}
	r.Complete = r.count(func(s *Sweep) bool { return !s.finished }) == 0
	return nil
}

func (r *Result) count(holds func(*Sweep) bool) (n int) {
	for _, s := range r.Sweeps {
		if holds(s) {
			n++
		}
	}
	return n
}

// onto returns a path with all that the sweeps have kept.
func (r *Result) onto(base *kernelpath.Path) (*kernelpath.Path, error) {
	var tunings []kernelpath.Tuning
	for _, s := range r.Sweeps {
		if s.Best != nil {
			tunings = append(tunings, kernelpath.Tuning{Place: s.Place, Constants: s.Best})
		}
	}
	if tunings == nil {
		return base, nil
	}
	return base.Tune(tunings)
}
