package runner

import (
	"fmt"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// cut returns the longest next batch that the plan can take, and the slot at which it ends: no later than end, and
// after all that its rows attend to.
func (r *Run) cut(plan *Plan, end int, work Work) (batch *backend.Batch, next int, err error) {
	g := r.model.Graph
	batch = &backend.Batch{Start: r.done, Warn: r.listener.Warn}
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

	var rows []backend.Row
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

// connect gives a batch its callbacks.
func (r *Run) connect(batch *backend.Batch, plan *Plan, work Work) {
	batch.Force = work.Force
	observe := func(n *graph.Node, data []float32) error {
		for _, name := range plan.Program.Kept[n] {
			parts := []Rows{r.rows(batch, n, name, data)}
			if n.Sparse {
				parts = r.runs(parts[0])
			}
			for _, part := range parts {
				if err := work.Observe(part); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if work.Observe != nil { // with none, nothing is read back
		batch.Observe = observe
	}
	batch.Edit = func(n *graph.Node, data []float32) error {
		change := r.model.Changes[plan.Program.Edits[n]]
		// A patch is told only where its rows start.
		for _, part := range r.runs(r.rows(batch, n, change.Name, data)) {
			if err := change.Edit(work.Phase, part, r.listener); err != nil {
				return err
			}
		}
		return nil
	}
	if work.Planned != nil {
		work.Planned(plan.Program, plan.Steps(len(batch.Rows), len(batch.Picks)))
	}
	if work.Timed != nil {
		steps := plan.Steps(len(batch.Rows), len(batch.Picks))
		batch.Timed = func(step int, elapsed time.Duration) { work.Timed(work.Phase, steps[step], batch, elapsed) }
	}
}

// rows describes a node's values in a batch.
func (r *Run) rows(batch *backend.Batch, n *graph.Node, name string, data []float32) Rows {
	record := Record{Name: name, Shape: r.prompt.Shape(n).At(batch.Keys()), Data: data}
	if n.ByKey() {
		record.Layout = ByKey
	}
	switch n.Rows {
	case graph.Pixels:
		record.Layout, record.Positions = ByPixel, []int{0}
	case graph.Picked, graph.Sequences:
		for _, i := range batch.Chosen(n.Rows) {
			record.Positions = append(record.Positions, batch.Start+i)
		}
	default:
		record.Positions = Span(batch.Start, batch.Keys())
	}
	split := batch.Rows != nil && batch.Start < r.length && (batch.Start > 0 || batch.Keys() < r.length)
	return Rows{Record: record, Node: n, PromptLength: r.length, Split: split}
}

// runs cuts rows where their positions have gaps, and leaves out those at which a sparse tensor means nothing.
func (r *Run) runs(rows Rows) []Rows {
	shown := func(i int) bool { return !rows.Node.Sparse || r.prompt.Covers(rows.Positions[i]) }
	width := rows.Shape.Width(0)
	var runs []Rows
	for from := 0; from < len(rows.Positions); {
		to := from + 1
		if shown(from) {
			for to < len(rows.Positions) && shown(to) && rows.Positions[to] == rows.Positions[to-1]+1 {
				to++
			}
			run := rows
			run.Positions, run.Data = rows.Positions[from:to], rows.Data[from*width:to*width]
			runs = append(runs, run)
		}
		from = to
	}
	return runs
}
