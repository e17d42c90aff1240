package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/cost"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Profile is the time that each step of a model's plans took on its device.
type Profile struct {
	Device Device
	Limits Limits
	Steps  []StepTime // in the order in which they ran: the whole prompt's, then those of one generated token
}

// Limits is what a device was measured to sustain. Both are zero if its backend cannot measure them.
type Limits struct{ BytesPerSecond, FLOPsPerSecond float64 }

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
}

func (s *StepTime) add(other StepTime) {
	s.Calls, s.Time, s.Bytes, s.FLOPs = s.Calls+other.Calls, s.Time+other.Time, s.Bytes+other.Bytes, s.FLOPs+other.FLOPs
}

// Profile times each step of a prompt's prefill and of some decode steps, after a run to warm up.
// Timing each step keeps steps from overlapping, so their sum is more than Bench finds.
func (m *Model) Profile(ctx context.Context, prompt any, options ...Option) (*Profile, error) {
	s, err := m.begin(inProfile, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	m, ids, err := m.prompted(ctx, prompt, s)
	if err != nil {
		return nil, err
	}
	p, steps := &Profile{}, min(first(defaultSteps, s.steps), m.context()-len(ids))
	if p.Limits, err = measure(ctx, m.device); err != nil {
		return nil, err
	}
	type launch struct {
		first  *graph.Node
		kernel string
	}
	index := map[launch]int{}
	timed := func(phase Phase, step backend.Step, batch *backend.Batch, elapsed time.Duration) {
		key := launch{kernel: step.Kernel}
		if len(step.Nodes) > 0 {
			key.first = step.Nodes[0]
		}
		if _, seen := index[key]; !seen {
			index[key], p.Steps = len(p.Steps), append(p.Steps, labelStep(phase, step))
		}
		bytes, flops := m.batchCost(batch.Start, len(batch.Rows), len(batch.Picks)).Of(step.Nodes)
		p.Steps[index[key]].add(StepTime{Calls: 1, Time: elapsed, Bytes: bytes, FLOPs: flops})
	}
	sequence := m.runner.Begin(s.warn)
	defer sequence.End()
	for range 2 {
		p.Steps = nil
		clear(index)
		if _, _, err := m.timeRun(ctx, sequence, ids, steps, greedy, runner.Work{Timed: timed}); err != nil {
			return nil, err
		}
	}
	for i, step := range p.Steps {
		if step.Phase == DecodePhase {
			p.Steps[i].Calls, p.Steps[i].Time = max(step.Calls/steps, 1), step.Time/time.Duration(steps)
			p.Steps[i].Bytes, p.Steps[i].FLOPs = step.Bytes/float64(steps), step.FLOPs/float64(steps)
		}
	}
	p.Device = m.Device()
	return p, nil
}

func labelStep(phase Phase, step backend.Step) StepTime {
	label := StepTime{Phase: phase, Kernel: step.Kernel, Layer: graph.NoLayer}
	var roles []string
	for _, n := range step.Nodes {
		if roles, label.Layer = append(roles, n.Role), n.Layer; n.Name != "" || label.Name == "" {
			label.Name = n.String()
		}
	}
	label.Op = strings.Join(slices.Compact(roles), "+")
	return label
}

func (m *Model) batchCost(start, rows, picks int) cost.Batch {
	batch := cost.Batch{Start: start, Rows: rows, Picks: picks, Causal: m.runner.Causal, CacheValueBytes: 4}
	if _, caches := m.halves(); caches {
		batch.CacheValueBytes = 2
	}
	return batch
}

var measured sync.Map // backend.Device → Limits

func measure(ctx context.Context, device backend.Device) (limits Limits, err error) {
	known, _ := measured.Load(device)
	if limits, ok := known.(Limits); ok {
		return limits, nil
	}
	meter, ok := device.(interface {
		Measure(context.Context) (bytesPerSecond, flopsPerSecond float64, err error)
	})
	if !ok {
		return limits, nil
	}
	if limits.BytesPerSecond, limits.FLOPsPerSecond, err = meter.Measure(ctx); err == nil {
		measured.Store(device, limits)
	}
	return limits, err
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
			index[key], sums = len(sums), append(sums, key)
		}
		sums[index[key]].add(step)
	}
	slices.SortStableFunc(sums, func(a, b StepTime) int { return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(b.Time, a.Time)) })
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
			100*seconds/max(total[s.Phase], 1).Seconds(), p.Limits.rates(s.Bytes/seconds, s.FLOPs/seconds)))
	}
	if total[DecodePhase] == 0 {
		return fmt.Sprintf("%v: %v\n%s", p.Device, total[PrefillPhase].Round(time.Microsecond), table(rows))
	}
	return fmt.Sprintf("%v: prefill %v, decode %v a token\n%s", p.Device,
		total[PrefillPhase].Round(time.Microsecond), total[DecodePhase].Round(time.Microsecond), table(rows))
}

const ratesHeading = "GB/s\tGFLOP/s\tof the limit"

// rates gives the cells under ratesHeading. The limit is the nearer of the two.
func (l Limits) rates(bytesPerSecond, flopsPerSecond float64) string {
	share := "-"
	if l.BytesPerSecond > 0 && l.FLOPsPerSecond > 0 {
		share = fmt.Sprintf("%.0f%%", 100*max(bytesPerSecond/l.BytesPerSecond, flopsPerSecond/l.FLOPsPerSecond))
	}
	return fmt.Sprintf("%.1f\t%.1f\t%s", bytesPerSecond/1e9, flopsPerSecond/1e9, share)
}
