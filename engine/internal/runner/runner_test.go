package runner

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// small is the CPU with the limits of a small GPU. It counts its plans and lists its batches.
type small struct {
	backend.Device
	rows, picks    int
	compiled, open int
	batches        [][2]int // rows and picks
}

type smallPlan struct {
	backend.Plan
	device *small
}

func (d *small) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	plan, err := d.Device.Compile(ctx, program)
	d.compiled, d.open = d.compiled+1, d.open+1
	return smallPlan{plan, d}, err
}

func (p smallPlan) Limits(int) (rows, picks int) { return p.device.rows, p.device.picks }

func (p smallPlan) Run(ctx context.Context, session backend.Session, batch *backend.Batch) error {
	p.device.batches = append(p.device.batches, [2]int{len(batch.Rows), len(batch.Picks)})
	return p.Plan.Run(ctx, session, batch)
}

func (p smallPlan) Close() {
	p.device.open--
	p.Plan.Close()
}

// echo is a model whose one logit is its token.
func echo(t *testing.T, rows, picks int) (*Model, *small) {
	b := graph.NewBuilder(graph.Tokens)
	table := weights.FromFloats("table", []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 10, 1)
	x := b.Lookup(graph.Lookup{Table: table, Scale: 1}).As("embed_out")
	b.Output(b.Pick(x).As("logits"))
	b.Pool(x, nil, graph.PoolMean).As("mean")
	g, err := b.Graph()
	require.NoError(t, err)
	device := &small{Device: cpu.Open(), rows: rows, picks: picks}
	m := &Model{Pool: NewPool(device, func() {}), Device: device, Graph: g}
	t.Cleanup(func() {
		m.Pool.Close()
		require.Zero(t, device.open)
	})
	return m, device
}

func TestBatchesKeepWithinLimits(t *testing.T) {
	m, device := echo(t, 4, 2)
	positions := []int{9, 0, 1, 2, 8}
	recorder, s := NewRecorder(positions, 10), m.Begin(Text([]int{9, 8, 7, 6, 5, 4, 3, 2, 1, 0}), Listener{})
	defer s.End()
	require.NoError(t, s.Finish(t.Context(), Work{Keep: []string{"logits"}, Wants: recorder.Wants, Observe: recorder.Observe}))
	require.Equal(t, [][2]int{{2, 2}, {4, 1}, {4, 2}}, device.batches)
	require.Equal(t, []float32{0, 9, 8, 7, 1}, recorder.Record(m.Graph.Node("logits"), 10).Data)
}

func TestATextThatIsNotCausalIsNeverCut(t *testing.T) {
	m, device := echo(t, 4, 4)
	m.Graph.Causal = false
	texts := Text(make([]int, 1+2+3+5))
	texts.Starts = []int{1, 3, 6}
	err := m.Run(t.Context(), texts, Work{Keep: []string{"embed_out"}}, Listener{})
	require.ErrorContains(t, err, "a sequence of 5 tokens")
	require.Equal(t, [][2]int{{3, 0}, {3, 0}}, device.batches)
}

func TestASequencesRowComesWhenItEnds(t *testing.T) {
	m, device := echo(t, 4, 4)
	texts := Text([]int{1, 2, 3, 4, 5, 6, 7, 8, 9})
	texts.Starts = []int{1, 7}
	recorder := NewRecorder(nil, texts.Length)
	require.NoError(t, m.Run(t.Context(), texts, Work{Keep: []string{"mean"}, Observe: recorder.Observe}, Listener{}))
	require.Len(t, device.batches, 3, "the second text is cut")
	means := recorder.Record(m.Graph.Node("mean"), texts.Length)
	require.Equal(t, []any{[]int{0, 6, 8}, []float32{1, 4.5, 8.5}}, []any{means.Positions, means.Data})
}

func TestPlansAreSharedBoundedAndPinned(t *testing.T) {
	m, device := echo(t, 4, 4)
	plan := func(m Model, changes ...Change) *Plan {
		m.Changes = changes
		plan, err := m.Plan(t.Context(), graph.Request{Keep: []string{"logits"}})
		require.NoError(t, err)
		return plan
	}
	base := plan(*m)
	m.Pool.Pin(base)
	for range 3 {
		m.Pool.Return(plan(*m, Change{Change: graph.Change{Name: "embed_out"}, Edit: func(graph.Phase, Rows, Listener) error { return nil }}))
	}
	require.Equal(t, 2, device.compiled, "patches at one name share a plan")

	for i := range 2 * maxIdlePlans {
		m.Pool.Return(plan(*m, Change{Change: graph.Change{Name: "embed_out", Vector: weights.FromFloats(fmt.Sprint(i), []float32{1}, 1)}}))
	}
	require.Equal(t, maxIdlePlans, device.open)
	require.Same(t, base, plan(*m))
}

func TestAGroupsPlansGoWithItsLastClaim(t *testing.T) {
	m, device := echo(t, 4, 4)
	m.Group = "variant"
	one, two := m.Pool.Claim(m.Group), m.Pool.Claim(m.Group)
	plan, err := m.Plan(t.Context(), graph.Request{Keep: []string{"logits"}})
	require.NoError(t, err)
	m.Pool.Return(plan)
	one(true)
	one(true)
	two(false)
	require.Equal(t, 1, device.open, "a plan with no weights of its own is kept for the next such variant")
	two(true)
	require.Zero(t, device.open)
	require.Empty(t, m.Pool.groups)
}

func TestARecorderOfTheLastRowsStaysSmall(t *testing.T) {
	node, r := &graph.Node{Name: "x", Shape: []int{1}}, NewRecorder([]int{-2, 3}, 1)
	for slot := range 1000 {
		require.NoError(t, r.Observe(Rows{Record: Record{"x", ByRow, node.Shape, []int{slot}, []float32{float32(slot)}}, Node: node}))
		require.Less(t, len(r.series["x"].data), 10)
	}
	require.Equal(t, []float32{998, 3}, r.Record(node, 1000).Data)
}
