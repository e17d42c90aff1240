package webgpu

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// shelved is a backend.Shelved, in f32.
type shelved struct {
	*gpu.Buffer
	rows, rowBytes int
}

// shelve copies a node's rows to a buffer of their own. A second try fills the first one's again.
func (r *run) shelve(n *graph.Node) error {
	kept := r.shelves[n]
	if kept == nil {
		kept = &shelved{rows: r.extent.counts[n.Rows], rowBytes: 4 * n.Width(r.extent.keys)}
		var err error
		if kept.Buffer, err = r.session.device.gpu.NewBuffer(kept.rows * kept.rowBytes); err != nil {
			return err
		}
		r.shelves[n] = kept
		r.batch.Shelve(n, kept)
	}
	if r.schedule.types[n] != weights.F32 { // the host widens it
		r.read(n, func(values []float32) error { return kept.Write(0, asBytes(values)) })
		return nil
	}
	r.commands.Copy(gpu.Range{Buffer: r.session.scratch[r.schedule.slots[n]], Size: kept.Size}, kept.Buffer, 0)
	return nil
}

// unshelve copies runs of rows to an input.
func (r *run) unshelve(n *graph.Node, runs []backend.ShelvedRun) error {
	rowBytes, filled := 4*n.Width(r.extent.keys), 0
	fits := func(run backend.ShelvedRun) bool {
		kept, ok := run.Shelved.(*shelved)
		filled += run.To - run.From
		return ok && kept.rowBytes == rowBytes && 0 <= run.From && run.From < run.To && run.To <= kept.rows &&
			filled <= r.extent.counts[n.Rows]
	}
	if i := slices.IndexFunc(runs, func(run backend.ShelvedRun) bool { return !fits(run) }); i >= 0 {
		return fmt.Errorf("the shelved rows %d to %d do not fit %s", runs[i].From, runs[i].To, n)
	}
	offset := 0
	for _, run := range runs {
		part := gpu.Range{Buffer: run.Shelved.(*shelved).Buffer, Offset: run.From * rowBytes, Size: (run.To - run.From) * rowBytes}
		r.commands.Copy(part, r.session.scratch[r.schedule.slots[n]], offset)
		offset += part.Size
	}
	return nil
}
