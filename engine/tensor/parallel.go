package tensor

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/threads"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
)

// valuesInATurn repays handing work to another thread, and stays in the cache for a second pass.
const valuesInATurn = 1 << 14

var unit = vector.Units()[0]

// split shares n items, each of which costs so many values, among the cpu backend's threads.
// Where it cuts does not depend on their number, so neither does any result.
// visit must not fail, since a panic on another thread would end the process.
func split(n, cost int, visit func(from, to int)) {
	size := max(valuesInATurn/max(cost, 1), 1)
	switch {
	case n > size:
		threads.Shared().Each(context.Background(), pieces(n, size), func(_, turn int) {
			visit(turn*size, min(n, (turn+1)*size))
		})
	case n > 0:
		visit(0, n)
	}
}

// each is split for one item at a time.
func each(n, cost int, visit func(i int)) {
	split(n, cost, func(from, to int) {
		for i := from; i < to; i++ {
			visit(i)
		}
	})
}

// pieces returns how many of a size it takes to cover n.
func pieces(n, size int) int { return (n + size - 1) / size }
