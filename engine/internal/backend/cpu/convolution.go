package cpu

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// pixelsInATurn is how many windows are laid out at once, to stay in the second-level cache while the weights pass over them.
const pixelsInATurn = 96

// convolution is a Conv2D over one picture.
type convolution struct {
	graph.Conv2D
	x picture
}

// eachTap calls visit with each pixel of an output pixel's window that lies inside the picture, and its place in the window.
func (c convolution) eachTap(pixel int, visit func(tap int, channels []float32)) {
	width := c.x.width / c.Stride
	top, left := pixel/width*c.Stride-c.Pad, pixel%width*c.Stride-c.Pad
	for i := max(top, 0); i < min(top+c.Size, c.x.height); i++ {
		for j := max(left, 0); j < min(left+c.Size, c.x.width); j++ {
			visit((i-top)*c.Size+j-left, c.x.at(i, j))
		}
	}
}

// conv2D lays each pixel's window out as a row, which makes a convolution a product.
func (r *run) conv2D(op graph.Conv2D, out vector.Matrix, x picture) {
	c, taps := convolution{op, x}, op.Size*op.Size
	ins, outs := x.Columns/op.Groups, out.Columns/op.Groups
	// Zeros fill rows up to whole vectors.
	columns := vector.RoundUp(taps * ins)
	weight, stored := vector.Dense(r.session.spare.floats(out.Columns*columns), columns), r.packed(op.Weight)
	r.eachRow(weight, func(i int, row []float32) {
		r.unit.Expand(stored.format, stored.from(i).data, row[:taps*ins])
		clear(row[taps*ins:])
	})
	r.split(out.Rows, pixelsInATurn, func(w *worker, from, to int) {
		for pixel := from; pixel < to; pixel++ {
			clear(out.Row(pixel))
			copy(out.Row(pixel), r.vectors[op.Bias])
		}
		if ins == 1 && outs == 1 {
			c.depthwise(out, weight, from, to)
			return
		}
		windows := vector.Dense(w.operands.floats((to-from)*columns), columns)
		clear(windows.Data) // every group leaves the same places unwritten
		for group := range op.Groups {
			for i := range windows.Rows {
				window := windows.Row(i)
				c.eachTap(from+i, func(tap int, channels []float32) { copy(window[tap*ins:], channels[group*ins:][:ins]) })
			}
			r.multiplyInPanels(out.Part(from, to-from, group*outs, outs), windows, weight.Part(group*outs, outs, 0, columns))
		}
	})
}

// depthwise adds to some pixels of out a convolution in which no channel mixes with another.
func (c convolution) depthwise(out, weight vector.Matrix, from, to int) {
	for pixel := from; pixel < to; pixel++ {
		sums := out.Row(pixel)
		c.eachTap(pixel, func(tap int, channels []float32) {
			for i, value := range channels {
				sums[i] += weight.Data[i*weight.Stride+tap] * value
			}
		})
	}
}

// multiplyInPanels adds x wᵀ to out, for a w that is too large for the processor's cache.
func (r *run) multiplyInPanels(out, x, w vector.Matrix) {
	for left := 0; left < x.Columns; left += panelColumns {
		columns := min(panelColumns, x.Columns-left)
		for top := 0; top < w.Rows; top += panelRows {
			rows := min(panelRows, w.Rows-top)
			r.unit.Multiply(out.Part(0, x.Rows, top, rows), x.Part(0, x.Rows, left, columns), w.Part(top, rows, left, columns))
		}
	}
}
