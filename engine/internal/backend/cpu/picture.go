package cpu

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// picture is a matrix with a row for each pixel.
type picture struct {
	vector.Matrix
	height, width int
}

func (p picture) at(line, column int) []float32 { return p.Row(line*p.width + column) }

func (r *run) picture(n *graph.Node) picture {
	return picture{r.value(n), r.batch.Height * n.Zoom, r.batch.Width * n.Zoom}
}

// computePicture computes the ops that only pictures have, and reports whether a node's is one.
func (r *run) computePicture(n *graph.Node) bool {
	out, x := r.picture(n), r.picture(n.Inputs[0])
	eachPixel := func(visit func(i, j int, channels []float32)) {
		r.eachRow(out.Matrix, func(pixel int, channels []float32) { visit(pixel/out.width, pixel%out.width, channels) })
	}
	switch op := n.Op.(type) {
	case graph.Linear: // which has many rows and few columns, as a convolution does
		r.conv2D(graph.Conv2D{Weight: op.Weight, Bias: op.Bias, Size: 1, Stride: 1, Groups: 1}, out.Matrix, x)
	case graph.Conv2D:
		r.conv2D(op, out.Matrix, x)
	case graph.GroupNorm:
		r.groupNorm(op, out.Matrix, x.Matrix)
	case graph.Upsample:
		eachPixel(func(i, j int, channels []float32) { copy(channels, x.at(i/op.Factor, j/op.Factor)) })
	case graph.Shuffle:
		f := op.Factor
		eachPixel(func(i, j int, channels []float32) {
			source := x.at(i/f, j/f)[i%f*f+j%f:]
			for c := range channels {
				channels[c] = source[c*f*f]
			}
		})
	case graph.Unshuffle:
		f := op.Factor
		eachPixel(func(i, j int, channels []float32) {
			for place := range f * f {
				for c, value := range x.at(i*f+place/f, j*f+place%f) {
					channels[c*f*f+place] = value
				}
			}
		})
	case graph.Rechannel:
		eachPixel(func(i, j int, channels []float32) { rechannel(channels, x.at(i, j)) })
	case graph.PictureAttention:
		r.pictureAttention(op, out.Matrix, x.Matrix, r.input(n, 1), r.input(n, 2))
	case graph.LinearAttention:
		r.linearAttention(op, n.Last(), out.Matrix, x.Matrix)
	default:
		return false
	}
	return true
}

func rechannel(out, x []float32) {
	repeats, count := max(len(out)/len(x), 1), max(len(x)/len(out), 1)
	for c := range out {
		out[c] = total(x[c/repeats*count:][:count]) / float32(count)
	}
}

func total(values []float32) (sum float32) {
	for _, value := range values {
		sum += value
	}
	return sum
}

// moments are sums of values and of their squares. In float64, a variance survives the subtraction of a large mean.
type moments struct {
	values, squares float64
}

func (r *run) groupNorm(op graph.GroupNorm, out, x vector.Matrix) {
	const strip = 1024 // pixels
	size, strips := x.Columns/op.Groups, make([][]moments, (x.Rows+strip-1)/strip)
	r.split(x.Rows, strip, func(_ *worker, from, to int) {
		sums := make([]moments, x.Columns)
		for pixel := from; pixel < to; pixel++ {
			for c, value := range x.Row(pixel) {
				wide := float64(value)
				sums[c] = moments{sums[c].values + wide, sums[c].squares + wide*wide}
			}
		}
		strips[from/strip] = sums
	})
	groups := make([]moments, op.Groups)
	for _, sums := range strips {
		for c, sum := range sums {
			groups[c/size].values += sum.values
			groups[c/size].squares += sum.squares
		}
	}
	means, factors, bias := make([]float32, x.Columns), slices.Clone(r.vectors[op.Weight]), r.vectors[op.Bias]
	for c := range means {
		count := float64(x.Rows * size)
		mean := groups[c/size].values / count
		variance := max(groups[c/size].squares/count-mean*mean, 0)
		means[c], factors[c] = float32(mean), factors[c]/float32(math.Sqrt(variance+float64(op.Epsilon)))
	}
	r.eachRow(out, func(pixel int, channels []float32) {
		for c, value := range x.Row(pixel) {
			channels[c] = (value-means[c])*factors[c] + bias[c]
		}
	})
}

// pictureAttention holds the scores of a few queries at a time.
func (r *run) pictureAttention(op graph.PictureAttention, out, q, k, v vector.Matrix) {
	const queries = 4 * queriesInATurn
	clear(out.Data)
	r.split(q.Rows, queries, func(w *worker, from, to int) {
		scores := vector.Dense(w.results.floats((to-from)*k.Rows), k.Rows)
		clear(scores.Data)
		r.multiplyInPanels(scores, q.Part(from, to-from, 0, q.Columns), k)
		for i := range scores.Rows {
			scale(scores.Row(i), op.Scale)
			r.softmax(scores.Row(i))
		}
		for top := 0; top < v.Rows; top += panelRows {
			for i := range scores.Rows {
				r.unit.Weigh(out.Row(from+i), scores.Row(i)[top:min(top+panelRows, v.Rows)], v.Data[top*v.Stride:])
			}
		}
	})
}

// linearAttention sets out [pixels, H, size] from qkv [pixels, H, 3, size].
func (r *run) linearAttention(op graph.LinearAttention, size int, out, qkv vector.Matrix) {
	r.split(out.Columns/size, 1, func(w *worker, head, _ int) {
		// sums is Σ k ⊗ v, and then one more row, Σ k.
		sums, positive := vector.Dense(w.results.floats((size+1)*size), size), w.operands.floats(size)
		part := func(pixel, which int) []float32 { return qkv.Row(pixel)[(3*head+which)*size:][:size] }
		relu := graph.Activate{Function: graph.ReLU, Inner: 1, Outer: 1}
		clear(sums.Data)
		for pixel := range qkv.Rows {
			r.apply(relu, positive, part(pixel, 1))
			for i := range positive {
				r.unit.Weigh(sums.Row(i), positive[i:i+1], part(pixel, 2))
			}
			add(sums.Row(size), sums.Row(size), positive)
		}
		for pixel := range qkv.Rows {
			r.apply(relu, positive, part(pixel, 0))
			y := out.Row(pixel)[head*size:][:size]
			clear(y)
			r.unit.Weigh(y, positive, sums.Data)
			scale(y, 1/(r.unit.Dot(positive, sums.Row(size))+op.Epsilon))
		}
	})
}
