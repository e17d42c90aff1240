package cpu

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// computePrimitive reports whether the node is one.
func (r *run) computePrimitive(n *graph.Node, out vector.Matrix) bool {
	x, y := r.everyRow(n, 0), r.everyRow(n, 1)
	switch op := n.Op.(type) {
	case graph.Constant:
		copy(out.Data, r.vectors[op.Value])
	case graph.Map:
		r.mapValues(op.Function, n, out)
	case graph.Reduce:
		runs := vector.Dense(x.Data, n.Inputs[0].At(r.batch.Keys()).Last())
		r.eachRow(runs, func(i int, run []float32) { out.Data[i] = r.reduce(op, run) })
	case graph.Product:
		r.product(n, out, x, y)
	case graph.Gather:
		count, size := n.Inputs[0].Shape[0], out.Columns/y.Columns
		r.eachRow(out, func(i int, row []float32) {
			for j, index := range y.Row(i) {
				copy(row[j*size:][:size], x.Row(i)[expert(index, count)*size:])
			}
		})
	case graph.Scatter:
		size := x.Columns / y.Columns
		r.eachRow(out, func(i int, row []float32) {
			clear(row)
			for j, index := range y.Row(i) {
				sum := row[expert(index, n.Shape[0])*size:][:size]
				add(sum, sum, x.Row(i)[j*size:])
			}
		})
	case graph.Take:
		r.eachRow(out, func(i int, row []float32) {
			if index := y.Row(i)[0]; index < 0 {
				clear(row)
			} else {
				copy(row, x.Row(int(index)))
			}
		})
	case graph.Concatenate:
		left, right := n.Inputs[0].Last(), n.Inputs[1].Last()
		r.eachRow(out, func(i int, row []float32) {
			for run := range len(row) / n.Last() {
				copy(row[run*n.Last():], x.Row(i)[run*left:][:left])
				copy(row[run*n.Last()+left:], y.Row(i)[run*right:][:right])
			}
		})
	case graph.Transpose:
		height, width := n.Shape[len(n.Shape)-2], n.Last()
		matrices := vector.Dense(x.Data, height*width)
		r.eachRow(vector.Dense(out.Data, height*width), func(i int, matrix []float32) {
			r.unit.Transpose(vector.Dense(matrix, width), vector.Dense(matrices.Row(i), height))
		})
	case graph.Reshape:
		copy(out.Data, x.Data)
	default:
		return false
	}
	return true
}

// everyRow is input, in which a Single row stands for each.
func (r *run) everyRow(n *graph.Node, index int) vector.Matrix {
	m := r.input(n, index)
	if index < len(n.Inputs) && n.Inputs[index].Rows == graph.Single {
		m.Stride = 0
	}
	return m
}

func (r *run) reduce(op graph.Reduce, run []float32) float32 {
	if op.Largest {
		_, largest := r.unit.Bounds(run)
		return largest
	}
	return float32(r.unit.Sum(run))
}

func (r *run) product(n *graph.Node, out, x, y vector.Matrix) {
	depth, height, width := n.Inputs[0].Last(), n.Shape[len(n.Shape)-2], n.Last()
	r.eachRow(out, func(i int, row []float32) {
		clear(row)
		for m := range len(row) / (height * width) {
			r.unit.Multiply(
				vector.Dense(row[m*height*width:][:height*width], width),
				vector.Dense(x.Row(i)[m*height*depth:][:height*depth], depth),
				vector.Dense(y.Row(i)[m*width*depth:][:width*depth], depth))
		}
	})
}

// mapValues works a run of the last axis at a time. An input whose runs are one value is stretched first.
func (r *run) mapValues(function graph.Function, n *graph.Node, out vector.Matrix) {
	const valuesInATurn = 8192
	shape := n.At(r.batch.Keys())
	length := shape.Last()
	var inputs [3]vector.Matrix
	var shapes [3]graph.Shape
	for k, input := range n.Inputs {
		inputs[k], shapes[k] = r.everyRow(n, k), input.At(r.batch.Keys()).Padded(len(shape))
	}
	perRow := out.Columns / length
	r.split(out.Rows*perRow, 1+valuesInATurn/length, func(w *worker, from, to int) {
		stretched := w.operands.floats(len(inputs) * length)
		var runs [3][]float32
		_, combines := operators[function] // which takes one value as it is
		for index := from; index < to; index++ {
			i, start := index/perRow, index%perRow*length
			for k := range n.Inputs {
				runs[k] = inputs[k].Row(i)[broadcastIndex(start, shape, shapes[k]):][:shapes[k].Last()]
				if len(runs[k]) < length && !combines {
					runs[k] = fill(stretched[k*length:][:length], runs[k][0])
				}
			}
			r.mapRun(function, out.Row(i)[start:][:length], runs[0], runs[1], runs[2])
		}
	})
}

// broadcastIndex is the index in a row of one shape of the value that stretches to an index in a row of another.
func broadcastIndex(index int, to, from graph.Shape) int {
	found, stride := 0, 1
	for axis, size := range slices.Backward(to) {
		found += index % size % from[axis] * stride
		index /= size
		stride *= from[axis]
	}
	return found
}

func fill(run []float32, value float32) []float32 {
	for i := range run {
		run[i] = value
	}
	return run
}

var operators = map[graph.Function]vector.Operator{
	graph.Plus: vector.Add, graph.Minus: vector.Subtract, graph.Times: vector.Multiply, graph.Over: vector.Divide,
}

func (r *run) mapRun(function graph.Function, out, a, b, c []float32) {
	switch function {
	case graph.Exp:
		copy(out, a)
		r.unit.Exps(out)
	case graph.Log:
		mapUnary(out, a, math.Log)
	case graph.Sqrt:
		for i := range out {
			out[i] = float32(math.Sqrt(float64(a[i])))
		}
	case graph.Normal:
		mapUnary(out, a, func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 })
	case graph.Detach:
		copy(out, a)
	case graph.Larger:
		for i := range out {
			out[i] = max(a[i], b[i])
		}
	case graph.Less:
		for i := range out {
			out[i] = choose(a[i] < b[i], 1, 0)
		}
	case graph.Equal:
		for i := range out {
			out[i] = choose(a[i] == b[i], 1, 0)
		}
	case graph.Where:
		for i := range out {
			out[i] = choose(a[i] != 0, b[i], c[i])
		}
	default:
		r.unit.Combine(operators[function], out, a, b)
	}
}

func mapUnary(out, x []float32, function func(float64) float64) {
	for i, value := range x {
		out[i] = float32(function(float64(value)))
	}
}

func choose(test bool, yes, no float32) float32 {
	if test {
		return yes
	}
	return no
}
