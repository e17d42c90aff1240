package ledger

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func causal(start, rows int) *backend.Batch {
	batch := &backend.Batch{Start: start}
	for i := range rows {
		batch.Rows = append(batch.Rows, backend.Row{End: start + i + 1})
	}
	return batch
}

func TestCheckNamesWhatDoesNotFit(t *testing.T) {
	b, table := graph.NewBuilder(graph.Tokens), weights.FromFloats("table", make([]float32, 6), 3, 2)
	b.Add(b.Add(b.Lookup(graph.Lookup{Table: table}), b.Lookup(graph.Lookup{Table: table, ByPosition: true})), b.Input("x", 2)).As("out")
	g, err := b.Graph()
	require.NoError(t, err)
	program, err := g.Specialise(graph.Request{Keep: []string{"out"}, Changes: []graph.Change{{Name: "x"}}})
	require.NoError(t, err)
	for message, spoil := range map[string]func(batch *backend.Batch){
		"a batch of 0 rows":             func(batch *backend.Batch) { batch.Rows = nil },
		"none numbered 3":               func(batch *backend.Batch) { batch.Rows[1].Token = 3 },
		"none numbered -1":              func(batch *backend.Batch) { batch.Rows[0].Position[0] = -1 },
		"row 2 cannot be picked":        func(batch *backend.Batch) { batch.Picks = []int{2} },
		"cannot attend to slots 0 to 8": func(batch *backend.Batch) { batch.Rows[0].End = 8 },
		"cannot attend to slots 6 to 6": func(batch *backend.Batch) { batch.Rows[0].First = 6 },
		"input x has 0 values":          func(batch *backend.Batch) { batch.Inputs = nil },
		"the program has edits":         func(batch *backend.Batch) { batch.Edit = nil },
	} {
		batch := causal(5, 2)
		batch.Inputs, batch.Edit = map[string][]float32{"x": make([]float32, 4)}, func(*graph.Node, []float32) error { return nil }
		require.NoError(t, Check(program, batch))
		spoil(batch)
		require.ErrorContains(t, Check(program, batch), message)
	}
}

func TestARingIsRewoundOnlyAsFarAsItReaches(t *testing.T) {
	ring := &graph.Cache{Name: "ring", Window: 8}
	var extent Extent
	require.ErrorContains(t, extent.Append(ring, causal(1, 1)), "slots 0 to 1 of ring are needed")
	require.ErrorContains(t, extent.Append(ring, causal(0, 600)), "at most 512 rows")
	require.NoError(t, extent.Append(ring, causal(0, 500)))
	require.NoError(t, extent.Append(ring, causal(500, 500)))
	require.Equal(t, Extent{First: 480, End: 1000}, extent)
	require.NoError(t, extent.Append(ring, causal(1000-graph.MaxRows, 1)))
	require.Error(t, extent.Append(ring, causal(486, 1)), "a rewind brings no dropped slot back")
	require.Error(t, extent.Check(ring, 485, 490), "nor is what was rewound still held")
	require.NoError(t, extent.Append(ring, causal(0, 3)))
	require.Equal(t, Extent{End: 3}, extent)
}

func TestAStateGoesOnOnlyFromItsEnd(t *testing.T) {
	state := &graph.State{Name: "state"}
	var extent Extent
	require.NoError(t, extent.Continue(state, causal(0, 5)))
	require.ErrorContains(t, extent.Continue(state, causal(4, 1)), "state is at slot 5")
	require.NoError(t, extent.Continue(state, causal(5, 1)))
	require.NoError(t, extent.Continue(state, causal(0, 1)))
}

func TestSharedFreesAfterTheLastUser(t *testing.T) {
	var shared Shared[string, int]
	var freed []int
	free, failure := func(value int) { freed = append(freed, value) }, errors.New("no room")
	_, err := shared.Acquire("key", func() (int, error) { return 0, failure })
	require.ErrorIs(t, err, failure)
	for user := 1; user <= 2; user++ {
		value, err := shared.Acquire("key", func() (int, error) { return user, nil })
		require.NoError(t, err)
		require.Equal(t, 1, value)
	}
	shared.Release("key", free)
	require.Empty(t, freed)
	shared.Release("key", free)
	require.Equal(t, []int{1}, freed)
}
