package webgpu

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// shelved is a backend.Shelved, in f32.
type shelved struct {
	*gpu.Buffer
	rowBytes int
}

// shelve copies a node's rows to a buffer of their own. A second try fills the first one's again.
func (r *run) shelve(n *graph.Node) error {
	kept := r.shelves[n]
	if kept == nil {
		kept = &shelved{rowBytes: 4 * n.Width(r.extent.keys)}
		var err error
		if kept.Buffer, err = r.session.device.gpu.NewBuffer(r.extent.counts[n.Rows] * kept.rowBytes); err != nil {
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
	for _, run := range runs {
		kept, ok := run.Shelved.(*shelved)
		count := run.To - run.From
		exists := ok && kept.rowBytes == rowBytes && run.From >= 0 && count > 0 && run.To*rowBytes <= kept.Size
		if !exists || filled+count > r.extent.counts[n.Rows] {
			return fmt.Errorf("the shelved rows %d to %d do not fit %s", run.From, run.To, n)
		}
		part := gpu.Range{Buffer: kept.Buffer, Offset: run.From * rowBytes, Size: count * rowBytes}
		r.commands.Copy(part, r.session.scratch[r.schedule.slots[n]], filled*rowBytes)
		filled += count
	}
	return nil
}
