package cpu

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// state is the value of a graph.State in each lane.
type state struct {
	ledger.Extent
	data []float32
	size int // of one lane's
}

// advance lets update take a state, which has a row for each lane, through the batch.
func (r *run) advance(declared *graph.State, update func(lanes vector.Matrix)) error {
	s := r.session.states[declared.Name]
	if s.size = declared.Size(); len(s.data) != r.batch.States()*s.size {
		s = state{data: make([]float32, r.batch.States()*s.size), size: s.size}
	}
	if err := s.Continue(declared, r.batch); err != nil {
		return err
	}
	update(vector.Dense(s.data, s.size))
	if r.ctx.Err() != nil {
		s.Extent = ledger.Extent{}
	}
	r.session.states[declared.Name] = s
	return nil
}

// starts reports whether a row of the batch is the first of its sequence.
func (r *run) starts(row int) bool { return r.batch.Rows[row].First == r.batch.Slot(row) }

// convolve keeps the rows before a lane's next one in its history [taps - 1, channels].
func (r *run) convolve(op graph.Convolve, out, x, histories vector.Matrix) {
	const channelsInATurn = 512
	weight, bias := vector.Dense(r.vectors[op.Weight], op.Weight.Columns()), r.vectors[op.Bias]
	r.split(x.Columns, channelsInATurn, func(_ *worker, from, to int) {
		for t, row := range r.batch.Rows {
			history := vector.Dense(histories.Row(row.Lane), x.Columns)
			for j := 0; r.starts(t) && j < history.Rows; j++ {
				clear(history.Row(j)[from:to])
			}
			y := out.Row(t)[from:to]
			clear(y)
			if bias != nil {
				copy(y, bias[from:])
			}
			for j := range weight.Columns {
				values := x.Row(t)[from:to]
				if j < history.Rows {
					values = history.Row(j)[from:to]
				}
				for c, value := range values {
					y[c] += weight.Data[(from+c)*weight.Stride+j] * value
				}
				if j > 0 {
					copy(history.Row(j - 1)[from:to], values)
				}
			}
			r.apply(graph.Activate{Function: op.Function, Inner: 1, Outer: 1}, y, y)
		}
	})
}

// deltaRule gives each thread whole heads of states [H, Dk, Dv]. a and b are [T, H].
func (r *run) deltaRule(op graph.DeltaRule, out, qkv, a, b, states vector.Matrix) {
	heads, keySize, valueSize := op.State.Shape[0], op.State.Shape[1], op.State.Shape[2]
	r.split(heads, 1, func(w *worker, head, _ int) {
		memory := w.operands.floats(2*keySize + valueSize)
		q, k, change := memory[:keySize], memory[keySize:2*keySize], memory[2*keySize:]
		keyHead, rate := head/(heads/op.KeyHeads), math.Exp(float64(r.vectors[op.LogRate][head]))
		for t, row := range r.batch.Rows {
			s := states.Row(row.Lane)[head*keySize*valueSize:][:keySize*valueSize]
			if r.starts(t) {
				clear(s)
			}
			r.unitLength(q, qkv.Row(t)[keyHead*keySize:], 1/math.Sqrt(float64(keySize)))
			r.unitLength(k, qkv.Row(t)[(op.KeyHeads+keyHead)*keySize:], 1)
			decay := float32(math.Exp(-rate * softplus(float64(a.Row(t)[head]+r.vectors[op.StepBias][head]))))
			strength := sigmoid(b.Row(t)[head])

			clear(change)
			r.unit.Weigh(change, k, s)
			for j, value := range qkv.Row(t)[2*op.KeyHeads*keySize+head*valueSize:][:valueSize] {
				change[j] = strength * (value - decay*change[j])
			}
			for i, key := range k {
				row := s[i*valueSize:][:len(change)]
				for j, value := range change {
					row[j] = decay*row[j] + key*value
				}
			}
			y := out.Row(t)[head*valueSize:][:valueSize]
			clear(y)
			r.unit.Weigh(y, q, s)
		}
	})
}

// unitLength sets out to the start of x, scaled to a length.
func (r *run) unitLength(out, x []float32, length float64) {
	copy(out, x)
	scale(out, float32(length/math.Sqrt(float64(r.unit.Dot(out, out))+graph.DeltaEpsilon)))
}

func softplus(x float64) float64 {
	if x > 20 {
		return x
	}
	return math.Log1p(math.Exp(x))
}

// pool keeps each value so far, and the weight of the rows that it counts, in state [2, modes × W]. skipped may be nil.
func (r *run) pool(op graph.Pool, out, x vector.Matrix, skipped []float32, states vector.Matrix) {
	const valuesInATurn = 512
	values, totals := states.Row(0)[:out.Columns], states.Row(0)[out.Columns:]
	r.split(out.Columns, valuesInATurn, func(_ *worker, from, to int) {
		for t, row := range r.batch.Rows {
			if r.starts(t) {
				clear(values[from:to])
				clear(totals[from:to])
			}
			for i := from; i < to; i++ {
				mode := op.Modes[i/x.Columns]
				if skipped == nil || skipped[t] == 0 {
					values[i], totals[i] = count(mode, values[i], totals[i], x.Row(t)[i%x.Columns], r.batch.Start+t-row.First)
				}
				switch y := &out.Row(t)[i]; mode {
				case graph.PoolMean, graph.PoolRisingMean:
					*y = values[i] / max(totals[i], 1)
				case graph.PoolRootMean:
					*y = values[i] / float32(math.Sqrt(float64(max(totals[i], 1))))
				default:
					*y = values[i]
				}
			}
		}
	})
}

// count returns a pooled value and its total weight once they count x, which has that index in its sequence.
func count(mode graph.PoolMode, value, total, x float32, index int) (_, _ float32) {
	switch {
	case mode == graph.PoolRisingMean:
		return value + float32(index+1)*x, total + float32(index+1)
	case total == 0 || mode == graph.PoolLast:
		return x, total + 1
	case mode == graph.PoolFirst:
		return value, total + 1
	case mode == graph.PoolMax:
		return max(value, x), total + 1
	}
	return value + x, total + 1
}
