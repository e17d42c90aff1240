package webgpu

import (
	"context"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Steps lists the schedule for a batch. Every call gives the same slice, which must not be changed.
func (p *plan) Steps(rows, picks int) []backend.Step {
	if p.mostRows() == 1 {
		rows, picks = 1, min(picks, 1)
	}
	s, err := p.schedule(context.Background(), p.sizeOf(rows, picks))
	if err != nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.described == nil {
		for _, step := range s.steps {
			s.described = append(s.described, s.describe(step))
		}
	}
	return s.described
}

func (s *schedule) describe(step *step) backend.Step {
	if step.kernel == nil {
		return backend.Step{Nodes: step.nodes, Kernel: "host", Side: step.side}
	}
	main := step.main().pipeline
	described := backend.Step{
		Nodes: step.nodes, Kernel: step.kernel.Name, Constants: main.tuning, Side: step.side,
		Rounds: main.Rounds(), Matrices: step.kernel.Features.Has(shader.Matrices),
	}
	var notes []string
	storage := "f16 storage with f32 arithmetic"
	switch {
	case described.Rounds:
		notes, storage = append(notes, "f16 factors with f32 sums"), "f16 storage"
	case described.Matrices && main.tuning["TERMS"] > 1:
		notes = append(notes, "factors split into two f16s")
	case step.whyFloat != "":
		notes = append(notes, step.whyFloat)
	}
	if step.rule != nil && step.rule.Note != "" {
		notes = append(notes, step.rule.Note)
	}
	if result := step.results[0]; s.types[result] == weights.F16 && !graph.Is[graph.Append](result) {
		notes = append(notes, storage)
	}
	described.Note = strings.Join(append(notes, step.stagingNote()...), "; ")
	return described
}
