package ledger

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Extent is the slots [First, End) that a cache holds.
type Extent struct {
	First, End int
}

// Append records that a batch is written to a cache, unless the cache lacks slots that the batch may read.
func (e *Extent) Append(cache *graph.Cache, batch *backend.Batch) error {
	if batch.Start == 0 {
		*e = Extent{}
	}
	oldest := 0
	if cache.Window > 0 {
		oldest = max(0, batch.Start-cache.Window+1)
		if len(batch.Rows) > graph.MaxRows && batch.Keys() > cache.Capacity(batch.Keys()) {
			return fmt.Errorf("%s is a ring, which takes at most %d rows at once, not %d", cache.Name, graph.MaxRows, len(batch.Rows))
		}
	}
	if err := e.Check(cache, oldest, batch.Start); err != nil {
		return err
	}
	*e = Extent{First: max(e.First, batch.Keys()-cache.Capacity(batch.Keys())), End: batch.Keys()}
	return nil
}

// Check reports an error unless the cache holds the slots [from, to).
func (e *Extent) Check(cache *graph.Cache, from, to int) error {
	if from > to || to > e.End || from < e.First && from < to {
		return fmt.Errorf("slots %d to %d of %s are needed, but it holds slots %d to %d", from, to, cache.Name, e.First, e.End)
	}
	return nil
}

// Continue records that a batch is added to a recurrent state, unless the state sums up other slots than those before it.
func (e *Extent) Continue(state *graph.State, batch *backend.Batch) error {
	if batch.Start > 0 && batch.Rows[0].First != batch.Start && e.End != batch.Start {
		return fmt.Errorf("%s is at slot %d, so it cannot go on from slot %d", state.Name, e.End, batch.Start)
	}
	e.End = batch.Keys()
	return nil
}
