package kernelcheck

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/cost"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// trial is the nodes of one step, in the phase and on the device where a kernel is to be tried on them.
type trial struct {
	nodes   graph.Nodes
	phase   graph.Phase
	causal  bool
	device  backend.Device
	scripts []script
	halves  halves
}

// script is the batches of one sequence: the caches are filled to depth, and then so many rows run at a time.
// In a trial of decode, a few steps follow.
type script struct {
	depth   int
	batches []int
}

// decodeSteps is how many follow each script.
const decodeSteps = 3

// write settles the scripts: small batches, those that are timed, and the largest that the model's plan can launch,
// at the timed depth and at a great one. No sequence but the first passes the context.
func (t *trial) write(timed, largest, depth, context int) {
	const tail, deep = 389, 4099 // a long batch that ends within a tile; past any block of keys
	switch {
	case t.remembers():
		t.scripts = []script{{batches: []int{1, 3, 67, 230}}}
	case t.phase == graph.Decode:
		t.scripts = []script{{batches: []int{3}}} // so that no position is zero
	default:
		t.scripts = []script{{batches: []int{1, 3, 67}}}
	}
	if t.phase == graph.Prefill {
		for _, rows := range slices.Compact(slices.Sorted(slices.Values([]int{timed, min(tail, largest), largest}))) {
			t.scripts = append(t.scripts, script{batches: []int{rows}})
		}
		// Buffers grew until now, and so were new. This batch finds old results in them, as it would in a model.
		t.scripts = append(t.scripts, script{batches: []int{67}})
	}
	if !t.remembers() || !t.causal {
		return
	}
	if t.phase == graph.Decode {
		t.scripts = append(t.scripts, script{depth: depth}, script{depth: max(min(deep, context-decodeSteps), 0)})
	} else if context > 67 {
		t.scripts = append(t.scripts, script{depth: min(deep, context-67), batches: []int{67}})
	}
}

// extent lists the numbers of rows on which the kernel is tried, and gives the most keys that a row then sees.
func (t trial) extent() (batches []int, keys int) {
	for _, s := range t.scripts {
		batches = append(batches, s.batches...)
		length := s.depth
		for _, rows := range s.batches {
			length += rows
		}
		if t.phase == graph.Decode {
			length += decodeSteps
		}
		keys = max(keys, length)
	}
	if t.phase == graph.Decode {
		batches = []int{1}
	}
	if !t.remembers() {
		keys = 0
	}
	return slices.Compact(slices.Sorted(slices.Values(batches))), keys
}

// hasCache reports whether the step has a cache of keys or values.
func (t trial) hasCache() bool { return t.cut(own, 1).Caches() != nil }

// remembers reports whether the step's result depends on the tokens before.
func (t trial) remembers() bool { return t.hasCache() || t.nodes.States() != nil }

// sizes lists those at which the step can be tried, the model's own first.
func (t trial) sizes() []size {
	if t.nodes.Has(func(n *graph.Node) bool { return !resizable(n) }) {
		return []size{own}
	}
	return append([]size{own}, awkward...)
}

// describe gives the shapes of a token's inputs and outputs at a size.
func (t trial) describe(size size) string {
	e := t.cut(size, 1)
	var parts []string
	for _, n := range e.Inputs() {
		parts = append(parts, fmt.Sprint(n.Shape))
	}
	parts = append(parts, "→")
	for _, name := range e.Outputs {
		parts = append(parts, strings.Replace(fmt.Sprint(e.Node(name).Shape), fmt.Sprint(graph.Keys), "keys", 1))
	}
	return strings.Join(parts, " ")
}

func (e *excerpt) model(on backend.Device, path *kernelpath.Path) *runner.Model {
	return &runner.Model{Pool: runner.NewPool(on, func() {}), Device: device.OnPath(on, path), Graph: e.Graph}
}

// begin starts a run of the excerpt on a device, on random inputs that depend only on their slots.
// end frees all that it took.
func (e *excerpt) begin(on backend.Device, path *kernelpath.Path) (run *runner.Run, end func()) {
	all := e.Inputs()
	each := len(all) / e.copies
	p := runner.Text(nil)
	p.Supply = func(_ context.Context, from, to int) (map[string][]float32, error) {
		inputs := map[string][]float32{}
		for i, n := range all {
			if i < each {
				inputs[n.Name] = e.random(n, from*each+i, from, to-from)
			} else {
				inputs[n.Name] = inputs[all[i%each].Name]
			}
		}
		return inputs, nil
	}
	m := e.model(on, path)
	run = m.Begin(p, runner.Listener{})
	return run, func() {
		run.End()
		m.Pool.Close()
	}
}

// feed runs count more tokens.
func (e *excerpt) feed(ctx context.Context, run *runner.Run, count int, work runner.Work) error {
	run.Append(e.tokens(run.Done(), count)...)
	return run.Finish(ctx, work)
}

// fill runs count more tokens, only as far as the caches need.
func (e *excerpt) fill(ctx context.Context, run *runner.Run, count int) error {
	if count == 0 {
		return nil
	}
	return e.feed(ctx, run, count, runner.Work{})
}

// player runs an excerpt on a device, and returns what it gave. planned, which may be nil, is the Work's.
type player func(
	ctx context.Context, e *excerpt, on backend.Device, path *kernelpath.Path, planned func(*graph.Program, []backend.Step),
) (records, error)

// try computes the step on the path, and on a reference device.
// The kernel on trial is that of the path's last rule.
func (t trial) try(
	ctx context.Context, play player, size size, path *kernelpath.Path, reference backend.Device,
) (*outcome, error) {
	e := t.cut(size, 1)
	kernel, ran, rounds := path.Rules[len(path.Rules)-1].Kernel.Name, false, false
	got, err := play(ctx, e, t.device, path, func(program *graph.Program, steps []backend.Step) {
		isKernel := func(step backend.Step) bool { return step.Kernel == kernel }
		ran = ran || program.Phase == t.phase && slices.ContainsFunc(steps, isKernel)
		if i := slices.IndexFunc(steps, isKernel); i >= 0 && program.Phase == t.phase {
			rounds = rounds || steps[i].Rounds
		}
	})
	if err != nil {
		return nil, err
	}
	if !ran {
		return nil, fmt.Errorf("kernel %s did not run once its step was cut out of the model, "+
			"so it cannot be checked apart: use Compare", kernel)
	}
	want, err := play(ctx, e.asReference(rounds), reference, nil, nil)
	if err != nil {
		return nil, err
	}
	return &outcome{excerpt: e, got: got, want: want, rounds: rounds}, nil
}

// results is a player of the scripts. It returns the excerpt's outputs and caches.
func (t trial) results(
	ctx context.Context, e *excerpt, on backend.Device, path *kernelpath.Path, planned func(*graph.Program, []backend.Step),
) (records, error) {
	results := records{}
	work := runner.Work{Keep: e.Outputs, Planned: planned, Observe: results.observe}
	run, end := e.begin(on, path)
	defer end()
	for _, s := range t.scripts {
		if err := t.play(ctx, e, run, s, work); err != nil {
			return nil, err
		}
		for _, n := range e.appends {
			record, err := run.ReadCache(n.Op.(graph.Append).Cache)
			if err != nil {
				return nil, err
			}
			results[n.Name] = append(results[n.Name], record)
		}
	}
	return results, nil
}

func (t trial) play(ctx context.Context, e *excerpt, run *runner.Run, s script, work runner.Work) error {
	if err := run.Rewind(); err != nil {
		return err
	}
	if err := e.fill(ctx, run, s.depth); err != nil {
		return err
	}
	for _, count := range s.batches {
		if err := e.feed(ctx, run, count, work); err != nil {
			return err
		}
	}
	if t.phase == graph.Prefill {
		return nil
	}
	work.Phase = graph.Decode
	return e.feed(ctx, run, decodeSteps, work)
}

// Timing is what a step costs at the least, and the time that it took on each of some paths.
type Timing struct {
	Bytes, FLOPs float64
	Times        []time.Duration
	Matrices     []bool // whether it ran on cooperative matrices
}

// time gives the median time of the step for a batch of rows, on each path in turns.
// A decode step has depth tokens before it.
func (t trial) time(ctx context.Context, rows, depth int, paths ...*kernelpath.Path) (*Timing, error) {
	const rounds, mostCopies, pastAnyCache = 5, 256, 256 << 20
	if t.phase == graph.Prefill || !t.remembers() {
		depth = 0
	}
	timing := &Timing{Matrices: make([]bool, len(paths))}
	batch := cost.Batch{Start: depth, Rows: rows, Picks: rows, Causal: t.causal, CacheValueBytes: paths[0].Cache.BlockBytes()}
	batch.Ends = rows // every row of an excerpt is a token's
	timing.Bytes, timing.FLOPs = batch.Of(t.nodes)
	copies, held := 1, int(timing.Bytes)
	for _, n := range t.cut(own, 1).Inputs() {
		held += 4 * min(depth, graph.MaxRows) * n.Width(0)
	}
	if t.device.Info().Hardware {
		copies = min(pastAnyCache/held+1, mostCopies)
	}
	t.halves = halves{} // the platform's kernels are timed on the weights as they are stored
	e := t.cut(own, copies)
	var runs []*runner.Run
	for _, path := range paths {
		run, end := e.begin(t.device, path)
		defer end()
		if err := e.fill(ctx, run, depth); err != nil {
			return nil, err
		}
		if err := run.Mark(); err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	// Each copy has a time of its own, so that the median is free of the first one's wait for its inputs.
	times := make([][]time.Duration, len(paths))
	for round := range 1 + rounds {
		for i, run := range runs {
			laps := make([]time.Duration, copies)
			timed := func(_ graph.Phase, step backend.Step, _ *backend.Batch, elapsed time.Duration) {
				if at := slices.IndexFunc(step.Nodes, func(n *graph.Node) bool { return e.step[n.Name] }); at >= 0 {
					laps[e.copyOf[step.Nodes[at].Name]] += elapsed
					timing.Matrices[i] = timing.Matrices[i] || step.Matrices
				}
			}
			if err := run.Rewind(); err != nil {
				return nil, err
			}
			if err := e.feed(ctx, run, rows, runner.Work{Phase: t.phase, Keep: e.Outputs, Timed: timed}); err != nil {
				return nil, err
			}
			if round > 0 { // the first warms up
				times[i] = append(times[i], laps...)
			}
		}
	}
	for _, all := range times {
		timing.Times = append(timing.Times, slices.Sorted(slices.Values(all))[len(all)/2])
	}
	return timing, nil
}
