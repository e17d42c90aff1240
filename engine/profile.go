package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
)

// Profile is the time that each step of a model's plans took on its device.
type Profile struct {
	Device Device
	Limits Limits
	Steps  []StepTime // in the order in which they ran: the whole prompt's, then those of one generated token
}

// Limits is what a device was measured to sustain. All are zero if its backend cannot measure them.
type Limits struct {
	BytesPerSecond       float64
	FLOPsPerSecond       float64 // in f32
	MatrixFLOPsPerSecond float64 // on cooperative matrices; zero if there are none
}

// StepTime is one step, or a sum of steps. Bytes and FLOPs are the least that its ops need, with weights as they are stored.
type StepTime struct {
	Phase  Phase
	Name   string // the last tensor that it computes
	Op     string // its roles in a kernel path, joined by + where they are fused
	Kernel string
	Layer  int // -1 outside the layers
	Calls  int

	Time         time.Duration
	Bytes, FLOPs float64
	Matrices     bool // its kernel runs on cooperative matrices
}

// Profile times each step of a prompt's prefill and of some decode steps, after a run to warm up.
// Timing each step keeps steps from overlapping, so their sum is more than Bench finds.
func (m *Model) Profile(ctx context.Context, prompt any, options ...Option) (*Profile, error) {
	return within(m, "Profile", options, func(s *call.Settings) (*Profile, error) {
		return newProfile(ctx, m.model, prompt, s)
	})
}

func newProfile(ctx context.Context, m *model.Model, prompt any, s *call.Settings) (*Profile, error) {
	limits, err := profile.Measure(ctx, m.Device)
	if err != nil {
		return nil, err
	}
	timeSteps := profile.Steps
	if s.Differentiated != nil {
		timeSteps = gradientSteps
	}
	steps, err := timeSteps(ctx, m, prompt, s)
	if err != nil {
		return nil, err
	}
	times := convert(steps, func(step profile.Step) StepTime { return StepTime(step) })
	return &Profile{Device: describe(m.Device), Limits: Limits(limits), Steps: times}, nil
}

// ByOp sums the steps over the layers, for each phase, op and kernel, the slowest first.
func (p *Profile) ByOp() []StepTime {
	return p.sum(func(s StepTime) StepTime { return StepTime{Phase: s.Phase, Op: s.Op, Kernel: s.Kernel} })
}

// ByKernel sums the steps for each phase and kernel, the slowest first.
func (p *Profile) ByKernel() []StepTime {
	return p.sum(func(s StepTime) StepTime { return StepTime{Phase: s.Phase, Kernel: s.Kernel} })
}

func (p *Profile) sum(group func(StepTime) StepTime) []StepTime {
	var sums []StepTime
	index := map[StepTime]int{}
	for _, step := range p.Steps {
		key := group(step)
		key.Layer = graph.NoLayer
		if _, seen := index[key]; !seen {
			index[key] = len(sums)
			sums = append(sums, key)
		}
		sum := &sums[index[key]]
		sum.Matrices = step.Matrices
		sum.Calls += step.Calls
		sum.Time += step.Time
		sum.Bytes += step.Bytes
		sum.FLOPs += step.FLOPs
	}
	slices.SortStableFunc(sums, func(a, b StepTime) int {
		return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(b.Time, a.Time))
	})
	return sums
}

// String gives ByOp as a table.
func (p *Profile) String() string {
	var total [2]time.Duration
	for _, step := range p.Steps {
		total[step.Phase] += step.Time
	}
	rows := []string{"phase\top\tkernel\tcalls\tµs\tshare\t" + ratesHeading}
	for _, s := range p.ByOp() {
		seconds := max(s.Time, 1).Seconds()
		rows = append(rows, fmt.Sprintf("%v\t%s\t%s\t%d\t%.1f\t%.1f%%\t%s", s.Phase, s.Op, s.Kernel, s.Calls, seconds*1e6,
			100*seconds/max(total[s.Phase], 1).Seconds(), p.Limits.rates(s.Bytes/seconds, s.FLOPs/seconds, s.Matrices)))
	}
	if total[DecodePhase] == 0 {
		return fmt.Sprintf("%v: %v\n%s", p.Device, total[PrefillPhase].Round(time.Microsecond), table(rows))
	}
	return fmt.Sprintf("%v: prefill %v, decode %v a token\n%s", p.Device,
		total[PrefillPhase].Round(time.Microsecond), total[DecodePhase].Round(time.Microsecond), table(rows))
}

const ratesHeading = "GB/s\tGFLOP/s\tof the limit"

// rates gives the cells under ratesHeading. The limit is the nearer of the two.
func (l Limits) rates(bytesPerSecond, flopsPerSecond float64, matrices bool) string {
	if matrices {
		l.FLOPsPerSecond = l.MatrixFLOPsPerSecond
	}
	share := "-"
	if l.BytesPerSecond > 0 && l.FLOPsPerSecond > 0 {
		share = fmt.Sprintf("%.0f%%", 100*max(bytesPerSecond/l.BytesPerSecond, flopsPerSecond/l.FLOPsPerSecond))
	}
	return fmt.Sprintf("%.1f\t%.1f\t%s", bytesPerSecond/1e9, flopsPerSecond/1e9, share)
}
