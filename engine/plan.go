package engine

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
)

// Plan is the kernels that a model launches for one batch.
type Plan struct {
	Device Device
	Phase  Phase
	Tokens int
	Steps  []PlanStep
}

// PlanStep is one launch of a kernel.
type PlanStep struct {
	Names     []string // the named tensors that it computes; several if it is fused
	Op        string   // its roles in a kernel path, joined by +
	Layer     int      // -1 outside the layers
	Kernel    string
	Constants map[string]float64 // its tuning
	Note      string             // how it differs from what the path named, or from f32
}

// Plan lists the kernels that the model launches in a phase, with the tensors that each computes. Prefill takes other
// kernels for a few tokens than for many: PromptTokens says how many, 512 by default.
func (m *Model) Plan(ctx context.Context, phase Phase, options ...Option) (*Plan, error) {
	return within(m, "Plan", options, func(s *call.Settings) (*Plan, error) {
		p := &Plan{Device: m.Device(), Phase: phase, Tokens: profile.BatchRows(phase, s.PromptTokens)}
		err := m.model.WithPlan(ctx, m.model.Plain(phase), func(plan backend.Plan) {
			p.Steps = convert(plan.Steps(p.Tokens, 1), func(step backend.Step) PlanStep {
				label := profile.Label(phase, step)
				return PlanStep{step.Nodes.Names(), label.Op, label.Layer, step.Kernel, maps.Clone(step.Constants), step.Note}
			})
		})
		if err != nil {
			return nil, err
		}
		return p, nil
	})
}

// String lists the steps, but for those of a layer that runs as the one before it does.
func (p *Plan) String() string {
	layers := map[int]string{}
	for _, s := range p.Steps {
		layers[s.Layer] += fmt.Sprint(s.Op, s.Kernel, s.Constants, s.Note)
	}
	rows := []string{"layer\top\tkernel\ttensors\tnote"}
	for _, s := range p.Steps {
		layer, last := "", s.Layer
		for s.Layer >= 0 && layers[last+1] == layers[s.Layer] {
			last++
		}
		switch {
		case s.Layer > 0 && layers[s.Layer-1] == layers[s.Layer]:
			continue
		case last > s.Layer:
			layer = fmt.Sprintf("%d-%d", s.Layer, last)
		case s.Layer >= 0:
			layer = fmt.Sprint(s.Layer)
		}
		var stages []string
		for _, name := range s.Names {
			stages = append(stages, names.Stage(name))
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", layer, s.Op, kernelpath.Label(s.Kernel, s.Constants), strings.Join(stages, " "), s.Note))
	}
	return fmt.Sprintf("%v of %d tokens on %v: %d steps\n%s", p.Phase, p.Tokens, p.Device, len(p.Steps), table(rows))
}
