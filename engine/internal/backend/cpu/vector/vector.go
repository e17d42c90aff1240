// Package vector computes products, sums and exponentials, with the processor's vector instructions where it has them.
//
// Every function here is plain Go that hands the whole vectors of its work to a kernel, if there is one,
// and does the rest itself. So a processor with no kernels runs the same code.
package vector

import (
	"unsafe"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Unit is one instruction set's kernels. Strides are in bytes.
type Unit struct {
	Name string

	// dots adds the product of x with each of count packed rows to out. columns is a multiple of step.
	dots map[weights.Type]func(out *float32, count int, rows *byte, stride int, x *float32, columns int)
	// expand decodes count values, a multiple of step and of the format's block.
	expand map[weights.Type]func(out *float32, packed *byte, count int)
	// tile adds the products of tileRows rows of x with count rows of w, a multiple of tileColumns, to out.
	tile     func(out *float32, outStride int, x *float32, xStride int, w *float32, wStride, count, columns int)
	tileRows int
	// weigh adds factors[i] times row i, for count rows, to out. columns is a multiple of step.
	weigh func(out *float32, columns int, factors *float32, count int, rows *float32, stride int)

	// These take a multiple of lanes. exponentiate replaces x by e^(x − top), and returns the sum.
	largest        func(x *float32, count int) float32
	exponentiate   func(x *float32, count int, top float32) float32
	silu, geluTanh func(x *float32, count int)

	// These do too. combine moves on by a step in a and in b for each vector, and repeats one value for a step of 0.
	combine map[Operator]combineKernel
	sum     func(x *float32, count int) float64
	squares func(x *float32, count int, centre float64) float64
	bounds  func(x *float32, count int) (low, high float32, hasNaN bool)
	// transpose writes lanes rows of x, of so many columns, as lanes columns of out.
	transpose func(out *float32, outStride int, x *float32, xStride, columns int)
}

const (
	step        = 32 // values in a turn of a kernel's loop
	tileColumns = 4
)

// RoundUp returns the first length, from that one on, that kernels take whole.
func RoundUp(columns int) int { return (columns + step - 1) / step * step }

// Units lists what this processor can run, fastest first. The last is plain Go.
func Units() []*Unit { return append(native(), &Unit{Name: "portable"}) }

// Matrix is a view of rows that start Stride values apart.
type Matrix struct {
	Data                  []float32
	Rows, Columns, Stride int
}

// Dense views data as whole rows of so many columns.
func Dense(data []float32, columns int) Matrix {
	return Matrix{Data: data, Rows: len(data) / columns, Columns: columns, Stride: columns}
}

// Row returns row i.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.Stride:][:m.Columns] }

// Part views rows from top on and columns from left on.
func (m Matrix) Part(top, rows, left, columns int) Matrix {
	return Matrix{Data: m.Data[top*m.Stride+left:][:(rows-1)*m.Stride+columns], Rows: rows, Columns: columns, Stride: m.Stride}
}

// Expand is weights.Decode.
func (u *Unit) Expand(format weights.Type, packed []byte, out []float32) {
	whole := len(out) - len(out)%max(step, format.BlockValues())
	if kernel := u.expand[format]; kernel != nil && whole > 0 {
		size := format.RowBytes(whole)
		kernel(&out[0], &packed[:size][0], whole)
		packed, out = packed[size:], out[whole:]
	}
	if len(out) > 0 {
		weights.Decode(format, packed, out)
	}
}

// Reads reports whether Dots can read rows of that format and length without expanding them.
func (u *Unit) Reads(format weights.Type, columns int) bool {
	return u.dots[format] != nil && columns%max(step, format.BlockValues()) == 0
}

// Dots adds the product of x with packed row i to out[i]. The unit must read such rows.
func (u *Unit) Dots(out []float32, format weights.Type, packed []byte, x []float32) {
	stride := format.RowBytes(len(x))
	u.dots[format](&out[0], len(out), &packed[:len(out)*stride][0], stride, &x[0], len(x))
}

// Multiply adds x wᵀ to out.
func (u *Unit) Multiply(out, x, w Matrix) {
	whole := 0
	if u.tile != nil {
		whole = x.Columns - x.Columns%step
	}
	if whole > 0 {
		u.multiplyWhole(out, x.Part(0, x.Rows, 0, whole), w.Part(0, w.Rows, 0, whole))
	}
	if whole == x.Columns {
		return
	}
	for i := range x.Rows {
		sums, rest := out.Row(i), x.Row(i)[whole:]
		for j := range w.Rows {
			sums[j] += dot(rest, w.Row(j)[whole:])
		}
	}
}

func (u *Unit) multiplyWhole(out, x, w Matrix) {
	out, dots := out.Part(0, x.Rows, 0, w.Rows), u.dots[weights.F32]
	tiledRows, tiledColumns := x.Rows-x.Rows%u.tileRows, w.Rows-w.Rows%tileColumns
	for i := 0; i < tiledRows && tiledColumns > 0; i += u.tileRows {
		u.tile(&out.Row(i)[0], 4*out.Stride, &x.Row(i)[0], 4*x.Stride, &w.Data[0], 4*w.Stride, tiledColumns, x.Columns)
	}
	for i := range x.Rows {
		done := 0
		if i < tiledRows {
			done = tiledColumns
		}
		if done < w.Rows {
			dots(&out.Row(i)[done], w.Rows-done, (*byte)(unsafe.Pointer(&w.Row(done)[0])), 4*w.Stride, &x.Row(i)[0], x.Columns)
		}
	}
}

// Dot is the inner product of two vectors of one length.
func (u *Unit) Dot(x, y []float32) float32 {
	sum := []float32{0}
	u.Multiply(Dense(sum, 1), Dense(x, len(x)), Dense(y, len(x)))
	return sum[0]
}

// Weigh adds factors × rows to out: each row of rows, as long as out, times its factor.
func (u *Unit) Weigh(out, factors, rows []float32) {
	columns, whole := len(out), 0
	rows = rows[:len(factors)*columns]
	if u.weigh != nil && columns >= step && len(factors) > 0 {
		whole = columns - columns%step
		u.weigh(&out[0], whole, &factors[0], len(factors), &rows[0], 4*columns)
	}
	if whole == columns {
		return
	}
	rest := out[whole:]
	for i, factor := range factors {
		for j, value := range rows[i*columns+whole:][:len(rest)] {
			rest[j] += factor * value
		}
	}
}

// dot keeps four sums, so that an addition need not wait for the one before.
func dot(x, y []float32) float32 {
	var a, b, c, d float32
	for len(x) >= 4 && len(y) >= 4 {
		a, b, c, d = a+x[0]*y[0], b+x[1]*y[1], c+x[2]*y[2], d+x[3]*y[3]
		x, y = x[4:], y[4:]
	}
	for i, value := range x {
		a += value * y[i]
	}
	return (a + b) + (c + d)
}
