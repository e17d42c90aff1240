package cpu

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// norm takes each run along the last axis as a row.
func (r *run) norm(op graph.Norm, out, x vector.Matrix) {
	weight, bias := r.vectors[op.Weight], r.vectors[op.Bias]
	r.eachRow(out, func(i int, row []float32) {
		copy(row, x.Row(i))
		if op.Centre {
			centre(row)
		}
		factor := float32(1 / math.Sqrt(float64(r.unit.Dot(row, row))/float64(len(row))+float64(op.Epsilon)))
		if weight == nil {
			scale(row, factor)
		}
		offset := op.Offset
		for j, w := range weight {
			row[j] = row[j] * factor * (offset + w)
		}
		if bias != nil {
			add(row, row, bias)
		}
	})
}

func centre(row []float32) {
	var sum float64
	for _, value := range row {
		sum += float64(value)
	}
	mean := float32(sum / float64(len(row)))
	for i := range row {
		row[i] -= mean
	}
}

// rotation is a batch's angles for one RoPE, which most layers of a model share.
type rotation struct {
	op    graph.RoPE
	table vector.Matrix // [T, cosines then sines]
}

func (r *run) rotation(op graph.RoPE) vector.Matrix {
	for _, known := range r.rotations {
		if known.op.Scale == op.Scale && slices.Equal(known.op.Frequencies, op.Frequencies) && slices.Equal(known.op.Axes, op.Axes) {
			return known.table
		}
	}
	pairs := len(op.Frequencies)
	table := vector.Dense(make([]float32, len(r.batch.Rows)*2*pairs), 2*pairs)
	r.eachRow(table, func(i int, row []float32) {
		for pair, frequency := range op.Frequencies {
			axis := 0
			if op.Axes != nil {
				axis = op.Axes[pair]
			}
			sine, cosine := math.Sincos(float64(float32(float32(r.batch.Rows[i].Position[axis]) * frequency)))
			row[pair], row[pairs+pair] = op.Scale*float32(cosine), op.Scale*float32(sine)
		}
	})
	r.rotations = append(r.rotations, rotation{op, table})
	return table
}

// rope rotates x [T, H, size].
func (r *run) rope(op graph.RoPE, size int, out, x vector.Matrix) {
	table, pairs := r.rotation(op), len(op.Frequencies)
	r.eachRow(out, func(i int, row []float32) {
		copy(row, x.Row(i))
		cosines, sines := table.Row(i)[:pairs], table.Row(i)[pairs:][:pairs]
		for head := range slices.Chunk(row, size) {
			low, high := head[:pairs], head[pairs:][:pairs]
			for j, cosine := range cosines {
				low[j], high[j] = low[j]*cosine-high[j]*sines[j], high[j]*cosine+low[j]*sines[j]
			}
		}
	})
}

// sumHeads adds up the runs of heads that are as long as sum.
func sumHeads(sum, heads []float32) {
	clear(sum)
	for head := range slices.Chunk(heads, len(sum)) {
		add(sum, sum, head)
	}
}

func add(sum, x, y []float32) {
	x, y = x[:len(sum)], y[:len(sum)]
	for i := range sum {
		sum[i] = x[i] + y[i]
	}
}

func scale(row []float32, factor float32) {
	for i := range row {
		row[i] *= factor
	}
}
