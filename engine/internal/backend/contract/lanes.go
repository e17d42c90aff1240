package contract

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The lanes of a case that has any.
const (
	laneCount = 14
	laneSlots = 48
)

func lane(index int) backend.Lane { return backend.Lane{Index: index, First: index * laneSlots} }

// stretch is the positions [from, to) of the sequence in a lane.
type stretch struct{ lane, from, to int }

// inLanes feeds some stretches, in a batch that is not the session's first.
func inLanes(phase graph.Phase, stretches ...stretch) feed {
	f := feed{phase: phase, start: laneCount * laneSlots, stretches: stretches}
	for _, s := range stretches {
		f.rows += s.to - s.from
	}
	return f
}

// spread puts a batch's rows in the lanes of its stretches.
func (f feed) spread(batch *backend.Batch) {
	batch.Lanes, batch.Slots = laneCount, laneCount*laneSlots
	rows := batch.Rows
	for _, s := range f.stretches {
		for position := s.from; position < s.to; position++ {
			rows[0].Lane, rows[0].First = s.lane, lane(s.lane).First
			rows[0].Position, rows[0].End = [3]int{position, position, position}, rows[0].First+position+1
			rows = rows[1:]
		}
	}
}

// fork copies the first slots of a lane to others.
type fork struct {
	from, slots int
	to          []int
}

func (f fork) String() string { return fmt.Sprint("forking lane ", f.from) }

func (f fork) perform(p *player) error {
	return p.session.Fork(lane(f.from), f.slots, tabulate(len(f.to), func(i int) backend.Lane { return lane(f.to[i]) }))
}

// laneScript starts sequences in any order, forks one, decodes few and many at once, and gives a lane to another.
func laneScript() []action {
	first := inLanes(graph.Prefill, stretch{2, 0, 21}, stretch{13, 0, 5}, stretch{0, 0, 1})
	first.start = 0
	forked := []int{3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	all := []stretch{{0, 2, 3}, {2, 22, 23}}
	for _, index := range forked {
		all = append(all, stretch{index, 5, 6})
	}
	return []action{
		first,
		inLanes(graph.Decode, stretch{0, 1, 2}, stretch{2, 21, 22}),
		fork{13, 5, forked},
		inLanes(graph.Decode, all...),
		inLanes(graph.Prefill, stretch{7, 6, 8}, stretch{2, 0, 3}, stretch{13, 5, 40}),
		inLanes(graph.Decode, stretch{13, 40, 41}, stretch{2, 3, 4}, stretch{7, 8, 9}),
		inLanes(graph.Decode, stretch{4, 6, 7}),
	}
}

func laneCases() []*Case {
	attention := func(cacheHeads, size, window int) func(m *maker) {
		return func(m *maker) {
			q, k := m.RoPE(m.Input("q", 2*cacheHeads, size), rotation(size/2)), m.RoPE(m.Input("k", cacheHeads, size), rotation(size/2))
			heads := m.attend(q, k, m.Input("v", cacheHeads, size), graph.Attention{Window: window}, false).As("out_heads")
			m.linear(m.Pick(heads), weights.F16, false, 40).As("out")
		}
	}
	recurrent := func(m *maker) {
		x := m.Convolve(m.Input("x", 2*10+2*7), graph.Convolve{Weight: m.matrix(weights.F32, 34, 4)}).As("out_convolved")
		rule := graph.DeltaRule{KeyHeads: 1, LogRate: m.vector(-4, 2), StepBias: m.vector(-1, 2)}
		m.DeltaRule(x, m.Input("a", 2), m.Input("b", 2), rule, 10, 7).As("out")
	}
	// More rows than a ring would take, in one batch.
	long := []action{packed(false, 3, graph.MaxRows+40, 1, 30)}
	return []*Case{
		newCase(Case{Name: "lanes/attention", script: laneScript(), together: true}, attention(2, 16, 0)),
		newCase(Case{Name: "lanes/window_odd_width", script: laneScript(), together: true, keep: "out* attn_probs"}, attention(1, 7, 9)),
		newCase(Case{Name: "lanes/recurrent", script: laneScript(), together: true}, recurrent),
		newCase(Case{Name: "lanes/none_long", script: long, together: true}, attention(1, 16, 9)),
		newCase(Case{Name: "lanes/none_recurrent", script: []action{packed(false, 3, 1, 30)}, together: true}, recurrent),
	}
}
