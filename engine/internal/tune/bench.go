package tune

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// bench is a model with sessions that can be held at a step. Its weights on the device are the model's own.
type bench struct {
	*model.Model
	tap      *webgpu.Tap
	runner   runner.Model
	listener runner.Listener
	hardware bool
	searches map[*Sweep]*space
}

// load is a batch on which candidates are tried: so many rows, after depth tokens.
type load struct {
	phase       graph.Phase
	rows, depth int
}

func newBench(m *model.Model, gpu *webgpu.Device, listener runner.Listener) *bench {
	b := &bench{Model: m, tap: gpu.Tap(), runner: m.Runner, listener: listener, searches: map[*Sweep]*space{}}
	b.runner.Pool, b.hardware = runner.NewPool(b.tap, func() {}), gpu.Info().Hardware
	return b
}

func (b *bench) close() {
	b.runner.Pool.Close()
	b.tap.Free()
}

// survey lists what there is to tune: decode first, then prefill from its longest batches down, and in each of those
// the costliest steps first.
func (b *bench) survey(ctx context.Context) ([]*Sweep, error) {
	var sweeps []*Sweep
	for _, phase := range slices.Backward(b.Phases()) {
		more, err := b.surveyPhase(ctx, phase)
		if err != nil {
			return nil, err
		}
		sweeps = append(sweeps, more...)
	}
	return sweeps, nil
}

func (b *bench) surveyPhase(ctx context.Context, phase graph.Phase) ([]*Sweep, error) {
	plan, err := b.runner.Plan(ctx, b.Plain(phase))
	if err != nil {
		return nil, err
	}
	defer b.runner.Pool.Return(plan)
	var sweeps []*Sweep
	for _, rows := range slices.Backward(webgpu.Batches(plan.Plan)) {
		fewest, most := rows[0], min(rows[1], b.longest(rows[0]))
		if most < fewest {
			continue
		}
		sites, err := webgpu.Sites(ctx, plan.Plan, fewest)
		if err != nil {
			return nil, err
		}
		slices.SortStableFunc(sites, func(x, y *webgpu.Site) int { return cmp.Compare(b.cost(y, most), b.cost(x, most)) })
		for _, site := range sites {
			// The output head picks one row of any batch, so it belongs to the smallest.
			if site.Rows == nil || slices.Equal(site.Rows, rows) {
				sweeps = append(sweeps, &Sweep{Site: site, loads: b.loads(site, phase, fewest, most)})
			}
		}
	}
	return sweeps, nil
}

// longest is the largest batch to try among those of at least so many rows.
func (b *bench) longest(fewest int) int {
	return min(max(profile.DefaultLength(b.Device), fewest), b.Context()-1)
}

func (b *bench) cost(site *webgpu.Site, rows int) float64 {
	const flopsPerByte = 32 // about what GPUs can do
	bytes, flops := profile.BatchCost(b.Model, 0, rows).Of(site.Nodes)
	return max(bytes, flops/flopsPerByte) * float64(site.Steps)
}

// loads gives both ends of a site's batches and an odd size between them, the cheapest first. Attention, whose best
// constants depend on the number of keys, is also tried deep in a text.
func (b *bench) loads(site *webgpu.Site, phase graph.Phase, fewest, most int) []load {
	depths := []int{3, 67}
	if b.hardware {
		depths = []int{67, 515, 2051}
	}
	attends := site.Nodes.Has(graph.Is[graph.Attention]) && b.Graph.Causal
	var loads []load
	add := func(rows, depth int) { loads = append(loads, load{phase, rows, max(0, min(depth, b.Context()-rows))}) }
	switch {
	case phase == graph.Decode && attends:
		for _, depth := range depths {
			add(1, depth)
		}
	case phase == graph.Decode:
		add(1, 3)
	case site.Nodes[len(site.Nodes)-1].Rows == graph.Picked:
		add(fewest, 0)
	default:
		between := min(int(math.Sqrt(float64(fewest*most)))|1, most)
		for _, rows := range []int{fewest, between, most} {
			add(rows, 0)
		}
		if attends {
			add(between, depths[len(depths)-1])
		}
	}
	return slices.Compact(loads)
}

// hold runs the model as far as a site, once for each of its loads. end frees what that took.
func (b *bench) hold(ctx context.Context, s *Sweep) (held []*webgpu.Held, end func(), err error) {
	var runs []*runner.Run
	end = func() {
		for _, run := range runs {
			run.End()
		}
	}
	for _, l := range s.loads {
		run := b.runner.Begin(runner.Text(nil), b.listener)
		runs = append(runs, run)
		if l.depth > 0 {
			if err := b.feed(ctx, run, graph.Prefill, l.depth); err != nil {
				return nil, end, err
			}
		}
		h, err := b.tap.HoldSite(s.Site, func() error { return b.feed(ctx, run, l.phase, l.rows) })
		if err != nil {
			return nil, end, err
		}
		if h != nil { // the plan may have cut the batch into smaller ones, or fallen back to another kernel
			held = append(held, h)
		}
	}
	return held, end, nil
}

func (b *bench) feed(ctx context.Context, run *runner.Run, phase graph.Phase, rows int) error {
	last := run.Done() + rows - 1
	run.Append(profile.MadeUp(run.Done(), last+1, b.Transformer.Vocabulary)...)
	return run.Finish(ctx, runner.Work{Phase: phase, Keep: b.Plain(phase).Keep, Wants: func(slot int) bool { return slot == last }})
}
