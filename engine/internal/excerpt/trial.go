package excerpt

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/cost"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Trial is the nodes of one step, in the phase and on the device where a kernel is to be tried on them.
type Trial struct {
	Nodes  []*graph.Node
	Phase  graph.Phase
	Causal bool
	Device backend.Device
}

// HasCache reports whether the step has a cache of keys or values.
func (t Trial) HasCache() bool {
	return (&graph.Program{Nodes: cut(t.Nodes, Own, 1).Nodes}).Caches() != nil
}

// remembers reports whether the step's result depends on the tokens before.
func (t Trial) remembers() bool {
	return t.HasCache() || (&graph.Program{Nodes: t.Nodes}).States() != nil
}

// Sizes lists the sizes at which the step can be tried, the model's own first.
func (t Trial) Sizes() []Size {
	if slices.ContainsFunc(t.Nodes, func(n *graph.Node) bool { return !resizable(n) }) {
		return []Size{Own}
	}
	return append([]Size{Own}, awkward...)
}

// Describe gives the shapes of a token's inputs and outputs at a size.
func (t Trial) Describe(size Size) string {
	e := cut(t.Nodes, size, 1)
	var parts []string
	for _, n := range e.inputs {
		parts = append(parts, fmt.Sprint(n.Shape))
	}
	parts = append(parts, "→")
	for _, name := range e.outputs {
		parts = append(parts, strings.Replace(fmt.Sprint(e.node(name).Shape), fmt.Sprint(graph.Keys), "keys", 1))
	}
	return strings.Join(parts, " ")
}

// begin starts a sequence of the excerpt on a device. end frees all that it took.
func (t Trial) begin(e *excerpt, device backend.Device, path *kernelpath.Path) (s *runner.Sequence, end func()) {
	m := &runner.Model{Pool: runner.NewPool(device, func() {}), Graph: e.Rewrite(func(_, n *graph.Node) *graph.Node { return n }), Causal: t.Causal}
	if gpu, ok := device.(interface {
		On(*kernelpath.Path) backend.Device
	}); ok {
		m.Device = gpu.On(path)
	}
	s = m.Begin(nil)
	return s, func() {
		s.End()
		m.Pool.Close()
	}
}

// feed runs count more tokens, on random inputs that depend only on their slots.
func (t Trial) feed(ctx context.Context, e *excerpt, s *runner.Sequence, count int, work runner.Work) error {
	tokens := make([]int, count)
	if lookup, ok := t.Nodes[0].Op.(graph.Lookup); ok {
		for i := range tokens {
			tokens[i] = (len(s.Tokens()) + i) * 7919 % lookup.Table.Rows()
		}
	}
	work.Keep, work.Inputs = e.outputs, func(from, to int) map[string][]float32 {
		inputs, each := map[string][]float32{}, len(e.inputs)/e.copies
		for i, n := range e.inputs {
			if i < each {
				inputs[n.Name] = noise(from*each+i, (to-from)*n.Width(0), 1)
			} else {
				inputs[n.Name] = inputs[e.inputs[i%each].Name]
			}
		}
		return inputs
	}
	return s.Feed(ctx, tokens, work)
}

// Error is the worst relative error of any row that the step computes on the path, against a reference device.
// The kernel on trial is that of the path's last rule.
func (t Trial) Error(ctx context.Context, size Size, path *kernelpath.Path, reference backend.Device) (float64, error) {
	batches := []int{1, 3, 67}
	switch {
	case t.remembers():
		batches = append(batches, 230)
	case t.Phase == graph.Decode:
		batches = []int{3} // so that no position is zero
	}
	e := cut(t.Nodes, size, 1)
	var rows, cached [2][][]float32
	kernel, ran := path.Rules[len(path.Rules)-1].Kernel.Name, false
	for i, device := range []backend.Device{t.Device, reference} {
		observe := func(part runner.Rows) error {
			rows[i] = append(rows[i], make([][]float32, max(0, (part.Slots[len(part.Slots)-1]+1)*len(e.outputs)-len(rows[i])))...)
			for j, slot := range part.Slots {
				rows[i][slot*len(e.outputs)+slices.Index(e.outputs, part.Name)] = part.Row(j)
			}
			return nil
		}
		s, end := t.begin(e, device, path)
		defer end()
		work := runner.Work{Observe: observe, Planned: func(program *graph.Program, steps []backend.Step) {
			ran = ran || i == 0 && program.Phase == t.Phase && slices.ContainsFunc(steps, func(step backend.Step) bool { return step.Kernel == kernel })
		}}
		for _, count := range batches {
			if err := t.feed(ctx, e, s, count, work); err != nil {
				return 0, err
			}
		}
		if work.Phase = t.Phase; t.Phase == graph.Decode {
			if err := t.feed(ctx, e, s, 3, work); err != nil {
				return 0, err
			}
		}
		for _, n := range e.appends {
			record, err := s.ReadCache(n.Op.(graph.Append).Cache)
			if err != nil {
				return 0, err
			}
			cached[i] = slices.AppendSeq(cached[i], slices.Chunk(record.Data, n.Width(0)))
		}
	}
	if !ran {
		return 0, fmt.Errorf("kernel %s did not run once its step was cut out of the model, so it cannot be checked apart: use Compare", kernel)
	}
	worst := 0.0
	for i, want := range cached[1] {
		worst = max(worst, runner.RowError(e.appends[0], want, cached[0][i]))
	}
	for i, want := range rows[1] {
		worst = max(worst, runner.RowError(e.node(e.outputs[i%len(e.outputs)]), want, rows[0][i]))
	}
	return worst, nil
}

// Timing is what a step costs at the least, and the time that it took on each of some paths.
type Timing struct {
	Bytes, FLOPs float64
	Times        []time.Duration
}

// Time gives the median time of the step for a batch of rows, on each path in turns. A decode step has depth tokens before it.
func (t Trial) Time(ctx context.Context, rows, depth int, paths ...*kernelpath.Path) (*Timing, error) {
	const rounds, mostCopies, pastAnyCache = 5, 256, 256 << 20
	if t.Phase == graph.Prefill || !t.remembers() {
		depth = 0
	}
	one, timing := cut(t.Nodes, Own, 1), &Timing{}
	batch := cost.Batch{Start: depth, Rows: rows, Picks: rows, Causal: t.Causal, CacheValueBytes: paths[0].Cache.BlockBytes()}
	timing.Bytes, timing.FLOPs = batch.Of(t.Nodes)
	copies, held := 1, int(timing.Bytes)
	for _, n := range one.inputs {
		held += 4 * min(depth, graph.MaxRows) * n.Width(0)
	}
	if t.Device.Info().Hardware {
		copies = min(pastAnyCache/held+1, mostCopies)
	}
	e := cut(t.Nodes, Own, copies)
	var sequences []*runner.Sequence
	for _, path := range paths {
		s, end := t.begin(e, t.Device, path)
		defer end()
		if err := t.feed(ctx, e, s, depth, runner.Work{}); err != nil {
			return nil, err
		}
		if err := s.Mark(); err != nil {
			return nil, err
		}
		sequences = append(sequences, s)
	}
	times := make([][1 + rounds]time.Duration, len(paths)) // the first round warms up
	for round := range 1 + rounds {
		for i, s := range sequences {
			timed := func(_ graph.Phase, step backend.Step, _ *backend.Batch, elapsed time.Duration) {
				if slices.ContainsFunc(step.Nodes, func(n *graph.Node) bool { return e.own[n.Name] }) {
					times[i][round] += elapsed
				}
			}
			if err := s.Rewind(); err != nil {
				return nil, err
			}
			if err := t.feed(ctx, e, s, rows, runner.Work{Phase: t.Phase, Timed: timed}); err != nil {
				return nil, err
			}
		}
	}
	for _, all := range times {
		timing.Times = append(timing.Times, slices.Sorted(slices.Values(all[1:]))[rounds/2]/time.Duration(copies))
	}
	return timing, nil
}
