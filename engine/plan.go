package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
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

// Plan lists the steps of a phase. Prefill takes other kernels for a few tokens than for many: PromptTokens says how many, 512 by default.
func (m *Model) Plan(ctx context.Context, phase Phase, options ...Option) (*Plan, error) {
	s, err := m.begin(inPlan, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	p := &Plan{Device: m.Device(), Phase: phase, Tokens: batchRows(phase, s.promptTokens)}
	err = m.withPlan(ctx, phase, func(plan backend.Plan) error {
		for _, step := range plan.Steps(p.Tokens) {
			label := labelStep(phase, step)
			one := PlanStep{Op: label.Op, Layer: label.Layer, Kernel: step.Kernel, Constants: maps.Clone(step.Constants), Note: step.Note}
			for _, n := range step.Nodes {
				if n.Name != "" {
					one.Names = append(one.Names, n.Name)
				}
			}
			p.Steps = append(p.Steps, one)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func batchRows(phase Phase, promptTokens int) int {
	if phase == DecodePhase {
		return 1
	}
	return min(cmp.Or(promptTokens, graph.MaxRows), graph.MaxRows)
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
			stages = append(stages, stage(name))
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", layer, s.Op, kernelpath.Label(s.Kernel, s.Constants), strings.Join(stages, " "), s.Note))
	}
	return fmt.Sprintf("%v of %d tokens on %v: %d steps\n%s", p.Phase, p.Tokens, p.Device, len(p.Steps), table(rows))
}
