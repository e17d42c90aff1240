package xla

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

var minusInfinity, notANumber = float32(math.Inf(-1)), float32(math.NaN())

// cache returns [capacity, heads, D].
func (l *lowering) cache(cache *graph.Cache) hlo.Value {
	return l.get(storeName(cache.Name), hlo.F32, cacheShape(cache, l.lengths.keys)...)
}

// append sends the rows that are padding past the end of the cache, where they are dropped.
func (l *lowering) append(cache *graph.Cache, x hlo.Value) {
	old, slots := l.cache(cache), l.field(slotField)
	capacity := l.Int(old.Shape[0])
	l.update(cache.Name, old.Put(slots.Less(l.keys()).Choose(slots.With("remainder", capacity), capacity), x))
}

// filled tells the slots along a Keys axis from its padding.
func (l *lowering) filled() hlo.Value { return l.Iota(l.lengths.keys).Less(l.keys()) }

// inOrder returns a cache with a row for each slot. One that a ring has dropped is NaN, in case an edit asks for it.
func (l *lowering) inOrder(cache hlo.Value) hlo.Value {
	if cache.Shape[0] == l.lengths.keys {
		return cache
	}
	slots, capacity := l.Iota(l.lengths.keys), l.Int(cache.Shape[0])
	dropped := slots.Less(l.keys().Subtract(capacity)).Reshape(-1, 1, 1)
	return dropped.Choose(l.Float(notANumber), cache.Take(slots.With("remainder", capacity)))
}

// attention reads caches as they lie. A place holds the last slot that falls on it, or a negative one if none does yet.
func (l *lowering) attention(op graph.Attention, q, keys, values hlo.Value) hlo.Value {
	capacity, last := l.Int(keys.Shape[0]), l.keys().Subtract(l.Int(1))
	age := last.Add(capacity).Subtract(l.Iota(keys.Shape[0])).With("remainder", capacity)
	return l.mix(softmax(l.scores(op, q, keys, last.Subtract(age))), values)
}

// scores gives [T, H, S] from q [T, H, D] and keys [S, cache heads, D], which are those of the slots [S].
func (l *lowering) scores(op graph.Attention, q, keys, slots hlo.Value) hlo.Value {
	rows := q.Shape[0]
	scores := hlo.Einsum("tcgd,scd->tcgs", q.Reshape(rows, keys.Shape[1], -1, q.Last()), keys).Reshape(rows, q.Shape[1], -1).Times(op.Scale)
	if op.SoftCap != 0 {
		scores = scores.Times(1 / op.SoftCap).Apply("tanh").Times(op.SoftCap)
	}
	perRow := func(field int) hlo.Value { return l.field(field).Reshape(rows, 1, 1) }
	seen := slots.Compare("GE", perRow(firstField)).With("and", slots.Less(perRow(endField)))
	if op.Window > 0 {
		seen = seen.With("and", slots.Subtract(perRow(slotField)).Apply("abs").Less(l.Int(op.Window)))
	}
	return seen.Choose(scores, l.Float(minusInfinity))
}

// mix weighs values [S, cache heads, D] by probabilities [T, H, S]. In a plain product a NaN in a slot that is
// not seen would spoil every row, so what is not finite is left out, and spoils only the heads that weigh it.
func (l *lowering) mix(probabilities, values hlo.Value) hlo.Value {
	zero, heads := l.Float(0), values.Shape[1]
	probabilities = probabilities.Reshape(probabilities.Shape[0], heads, -1, probabilities.Last())
	finite := values.Apply("abs").Less(l.Float(-minusInfinity))
	faults := hlo.Einsum("scd,d->sc", finite.Choose(zero, l.Float(1)), l.Float(1).Broadcast(values.Last()))
	spoiled := zero.Less(hlo.Einsum("tcgs,sc->tcg", probabilities.Apply("abs"), faults)).Column()
	return spoiled.Choose(l.Float(notANumber), hlo.Einsum("tcgs,scd->tcgd", probabilities, finite.Choose(values, zero)))
}
