package cpu

import (
	"iter"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// cache keeps each head's slots together, as attention reads them.
type cache struct {
	*graph.Cache
	ledger.Extent
	data  []float32 // [heads, slots, D]
	slots int
}

func (c *cache) heads() int { return c.Shape[0] }
func (c *cache) width() int { return c.Shape[1] }

// runs yields the slots [from, to) of one head, as the first slot and the rows of each stretch that is unbroken in memory.
func (c *cache) runs(head, from, to int) iter.Seq2[int, vector.Matrix] {
	return func(yield func(int, vector.Matrix) bool) {
		for slot := from; slot < to; {
			place := slot % c.slots
			count := min(to-slot, c.slots-place)
			if !yield(slot, vector.Dense(c.data[(head*c.slots+place)*c.width():][:count*c.width()], c.width())) {
				return
			}
			slot += count
		}
	}
}

// exchange calls visit with the cache's and a [slots, heads, D] tensor's views of each head's slots from first on.
func (c *cache) exchange(first int, tensor []float32, visit func(cached, plain []float32)) {
	rows := vector.Dense(tensor, c.heads()*c.width())
	for head := range c.heads() {
		for slot, run := range c.runs(head, first, first+rows.Rows) {
			for i := range run.Rows {
				visit(run.Row(i), rows.Row(slot - first + i)[head*c.width():][:c.width()])
			}
		}
	}
}

// grow makes room for so many slots, and for a reply to follow them. A ring has its full size before it wraps, so no slot changes place.
func (c *cache) grow(keys int) {
	const fewest = 64
	if c.slots >= c.Capacity(keys) {
		return
	}
	slots := c.Capacity(max(keys+keys/8, c.slots+c.slots/2, fewest))
	data, old := make([]float32, c.heads()*slots*c.width()), c.slots*c.width()
	for head := range c.heads() {
		copy(data[head*slots*c.width():], c.data[head*old:][:old])
	}
	c.data, c.slots = data, slots
}
