package xla

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/xla/hlo"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// state returns that of each lane.
func (l *lowering) state(state *graph.State) hlo.Value {
	return l.get(storeName(state.Name), hlo.F32, stateShape(state, l.lengths.lanes)...)
}

// convolve leaves out the taps that fall before a row's sequence, in place of zeroing its state. x is [T, C].
func (l *lowering) convolve(op graph.Convolve, x hlo.Value) hlo.Value {
	history, weight := op.State.Shape[0], l.weight(op.Weight).Transpose(1, 0)
	rows, earlier, state := x.Shape[0], l.field(earlierField), l.state(op.State)
	all := hlo.Concatenate(0, x, state.Reshape(-1, x.Last()))
	// The place in all that a row would have if its lane's history went on into the batch.
	afterHistory := l.field(laneField).Multiply(l.Int(history)).Add(l.Int(rows + history)).Add(earlier)
	before, sum := l.field(slotField).Subtract(l.field(firstField)).Column(), l.Float(0)
	var taps []hlo.Value
	for tap := range history + 1 {
		back := l.Int(history - tap)
		values := all.Take(earlier.Less(back).Choose(afterHistory, l.Iota(rows)).Subtract(back))
		values = before.Less(back).Choose(l.Float(0), values)
		sum = sum.Add(values.Multiply(weight.Slice(0, tap, 1)))
		taps = append(taps, values.Reshape(rows, 1, -1))
	}
	l.update(op.State.Name, state.Put(l.field(storesField), hlo.Concatenate(1, taps[1:]...)))
	return l.activate(op.Function, l.biased(sum, op.Bias))
}

// deltaRule loops over the tokens. a and b are [T, H].
func (l *lowering) deltaRule(op graph.DeltaRule, qkv, a, b hlo.Value) hlo.Value {
	rows, heads, keySize, valueSize := qkv.Shape[0], op.State.Shape[0], op.State.Shape[1], op.State.Shape[2]
	keyWidth := op.KeyHeads * keySize
	unit := func(from int) hlo.Value { // [T, H, Dk]
		x := qkv.Slice(1, from, keyWidth).Reshape(rows, op.KeyHeads, 1, keySize)
		x = x.Divide(x.Multiply(x).Sum().Plus(graph.DeltaEpsilon).Apply("sqrt"))
		return x.Broadcast(rows, op.KeyHeads, heads/op.KeyHeads, keySize).Reshape(rows, heads, keySize)
	}
	q, k := unit(0).Times(float32(1/math.Sqrt(float64(keySize)))), unit(keyWidth)
	v := qkv.Slice(1, 2*keyWidth, heads*valueSize).Reshape(rows, heads, valueSize)
	a = a.Add(l.weight(op.StepBias))
	softplus := l.Float(20).Less(a).Choose(a, a.Apply("exponential").Apply("log_plus_one"))
	decay := softplus.Multiply(l.weight(op.LogRate).Apply("exponential")).Apply("negate").Apply("exponential").Reshape(rows, heads, 1, 1)
	strength, starts := b.Apply("logistic").Column(), l.field(slotField).Compare("EQ", l.field(firstField))

	lanes := l.field(laneField)
	start := []hlo.Value{l.state(op.State), l.Float(0).Broadcast(rows, heads, valueSize)}
	end := l.Loop(l.tokens(), start, func(t hlo.Value, carried []hlo.Value) []hlo.Value {
		key, lane := k.Take(t), lanes.Take(t)
		s := starts.Take(t).Choose(l.Float(0), carried[0].Take(lane)).Multiply(decay.Take(t))
		change := v.Take(t).Subtract(hlo.Einsum("hk,hkv->hv", key, s)).Multiply(strength.Take(t))
		s = s.Add(key.Column().Multiply(change.Reshape(heads, 1, valueSize)))
		return []hlo.Value{carried[0].Put(lane, s), carried[1].Put(t, hlo.Einsum("hk,hkv->hv", q.Take(t), s))}
	})
	l.update(op.State.Name, end[0])
	return end[1]
}

// pool loops over the rows of x [T, W]. skipped is [T].
func (l *lowering) pool(op graph.Pool, x, skipped hlo.Value) hlo.Value {
	width, zero, one := x.Last(), l.Float(0), l.Float(1)
	indices := l.field(slotField).Subtract(l.field(firstField)).As(hlo.F32)
	start := []hlo.Value{l.state(op.State).Reshape(op.State.Shape...), zero.Broadcast(x.Shape[0], op.State.Shape.Last())}
	end := l.Loop(l.tokens(), start, func(t hlo.Value, carried []hlo.Value) []hlo.Value {
		row, index, counts := x.Take(t), indices.Take(t), skipped.Take(t).Compare("EQ", zero)
		before := index.Compare("EQ", zero).Choose(zero, carried[0])
		var states, results []hlo.Value
		for i, mode := range op.Modes {
			own := before.Slice(1, i*width, width)
			value, total, weight := own.Slice(0, 0, 1), own.Slice(0, 1, 1), one
			next := value.Add(row)
			switch mode {
			case graph.PoolFirst:
				next = zero.Less(total).Choose(value, row)
			case graph.PoolLast:
				next = row
			case graph.PoolMax:
				next = zero.Less(total).Choose(value.With("maximum", row), row)
			case graph.PoolRisingMean:
				weight = index.Plus(1)
				next = value.Add(row.Multiply(weight))
			}
			value, total = counts.Choose(next, value), counts.Choose(total.Add(weight), total)
			states = append(states, hlo.Concatenate(0, value, total))
			switch mode {
			case graph.PoolMean, graph.PoolRisingMean:
				value = value.Divide(total.With("maximum", one))
			case graph.PoolRootMean:
				value = value.Divide(total.With("maximum", one).Apply("sqrt"))
			}
			results = append(results, value.Reshape(width))
		}
		return []hlo.Value{hlo.Concatenate(1, states...), carried[1].Put(t, hlo.Concatenate(0, results...))}
	})
	l.update(op.State.Name, end[0].Reshape(stateShape(op.State, 1)...))
	return end[1]
}
