package runner

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// cut returns the longest next batch that the plan can take, and the slot at which it ends: no later than end, and
// after all that its rows attend to.
func (r *Run) cut(plan *Plan, end int, work Work) (batch *backend.Batch, next int, err error) {
	g := r.model.Graph
	batch = &backend.Batch{Start: r.done}
	maxRows, maxPicks := 1, 1
	switch {
	case g.Rows == graph.Pixels: // the backend cuts a picture up itself
		batch.Height, batch.Width, batch.Progress = r.prompt.Height, r.prompt.Width, r.report
		r.reported = true
		return batch, end, nil
	case work.Phase == graph.Decode:
	case g.Causal:
		maxRows, maxPicks = plan.Limits(min(end, r.done+graph.MaxRows))
		maxRows = min(maxRows, graph.MaxRows)
	default:
		maxRows, maxPicks = plan.Limits(end)
	}

	rows := make([]backend.Row, 0, min(end-r.done, maxRows))
	var picks, ends []int
	for i := range min(end-r.done, maxRows) {
		slot := r.done + i
		row := r.prompt.row(g, slot)
		rows = append(rows, row)
		if plan.picks && (work.Wants == nil || work.Wants(slot)) {
			picks = append(picks, i)
		}
		if len(picks) > maxPicks {
			break
		}
		if slot+1 == r.prompt.Length || r.prompt.row(g, slot+1).Sequence != row.Sequence {
			ends = append(ends, i)
		}
		if row.End == slot+1 {
			batch.Rows, batch.Picks, batch.Ends = rows, picks, ends
		}
	}
	if batch.Rows == nil {
		return nil, 0, fmt.Errorf("a sequence of %d %v has to run all at once, but this device takes only %d "+
			"with these tensors kept: keep fewer, or shorten it", rows[0].End-rows[0].First, g.Rows, min(maxRows, maxPicks))
	}
	batch.Later = r.prompt.Length - batch.Keys()
	return batch, batch.Keys(), nil
}
