package webgpu

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// largeRows is the number past which a batch is tuned for the platform's BatchRows.
const largeRows = 2 * graph.MaxRows

// size picks among a plan's schedules.
type size struct {
	manyRows, manyPicks bool // too many for the matrix-vector kernels
	mostRows            int  // if they are many, but too few to fill the device with the largest tiles; else zero
	large               bool // they are enough to fill it with those, however narrow a product is
	// After an overflow, what the path stores as f16 is stored as f32.
	wideActivations, wideCaches bool
}

// many reports whether a tensor with such rows has too many for the matrix-vector kernels.
func (s size) many(rows graph.Axis) bool {
	switch rows {
	case graph.Picked:
		return s.manyPicks
	case graph.Single:
		return false
	}
	return s.manyRows || rows == graph.Pixels
}

func (p *plan) sizeOf(rows, picks int) size { return p.sizeWith(p.fewRows(), rows, picks) }

// sizeWith is the size of a batch if the matrix-vector kernels take up to few rows.
func (p *plan) sizeWith(few, rows, picks int) size {
	if p.program.Rows == graph.Pixels {
		return size{}
	}
	s := size{manyRows: rows > few, manyPicks: picks > few && p.picks, large: rows > largeRows}
	bounds := p.rowBounds()
	if at, _ := slices.BinarySearch(bounds, rows); s.manyRows && at < len(bounds) {
		s.mostRows = bounds[at]
	}
	return s
}

// fewRows is the most rows that the matrix-vector kernels take. They read the weights again for each row, so a large
// model leaves them sooner for f16 factors. A prompt alone does not, since a short one is promised f32.
func (p *plan) fewRows() int {
	platform := p.device.platform
	if !p.program.Together || !p.onMatrices() || p.splits() || platform.FewValues == 0 {
		return platform.FewRows
	}
	values, quantised := p.linearValues()
	least := 1
	if 2*quantised > values {
		least = platform.FewQuantisedRows
	}
	return min(platform.FewRows, max(least, int(platform.FewValues)/max(values, 1)))
}

// linearValues counts the weights of the program's products, and those of them that are quantised.
func (p *plan) linearValues() (all, quantised int) {
	for _, n := range p.program.Nodes {
		product, ok := n.Op.(graph.Linear)
		if !ok {
			continue
		}
		w := p.stored(product.Weight, form{})
		all += w.Rows() * w.Columns()
		if w.Type.BlockValues() > 1 {
			quantised += w.Rows() * w.Columns()
		}
	}
	return all, quantised
}

// rowBounds lists the numbers of rows up to which a batch of many has a schedule of its own.
func (p *plan) rowBounds() []int {
	platform := p.device.platform
	switch {
	case p.onMatrices():
		return slices.Clone(platform.CoopRows)
	case platform.SomeRows > 0:
		return []int{platform.SomeRows}
	}
	return nil
}
