package runner

import (
	"math"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/pixels"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Layout says what a record's rows are, and so how users see it.
type Layout int

const (
	// ByRow is seen as it is: [positions, ...].
	ByRow Layout = iota
	// ByKey has rows [heads, keys], and is seen as [heads, positions, keys].
	ByKey
	// ByPixel has one row, a picture [height, width, channels], and is seen as [channels, height, width].
	ByPixel
)

// Record is some rows of one tensor, on the host.
type Record struct {
	Name      string
	Layout    Layout
	Shape     graph.Shape // of one row, with no graph.Keys
	Positions []int
	Data      []float32
}

// Rows is the part of a tensor that one batch has of one prompt.
type Rows struct {
	Record
	Node         *graph.Node
	Prompt       int // its index among the call's
	PromptLength int
	Split        bool // the batch holds a part of the prompt, and not all of it
}

// Row returns the values of Positions[i].
func (r *Record) Row(i int) []float32 {
	width := len(r.Data) / len(r.Positions)
	return r.Data[i*width : (i+1)*width : (i+1)*width]
}

// Tensor returns the record as users see it. It may share the data, which nothing may then write to.
func (r *Record) Tensor() *tensor.Tensor {
	if r.Layout == ByPixel {
		p := r.Grid()
		return Adopt(p.Planes(), p.Channels, p.Height, p.Width)
	}
	x := Adopt(r.Data, append([]int{len(r.Positions)}, r.Shape...)...)
	if r.Layout == ByKey {
		return x.Transpose(0, 1)
	}
	return x
}

// Grid returns the picture of a record that is ByPixel.
func (r *Record) Grid() pixels.Grid {
	return pixels.Grid{Height: r.Shape[0], Width: r.Shape[1], Channels: r.Shape[2], Data: r.Data}
}

// RecordOf undoes Tensor. The positions that it gives count from zero.
func RecordOf(name string, x *tensor.Tensor, layout Layout) *Record {
	record := &Record{Name: name, Layout: layout}
	if layout == ByPixel {
		p := pixels.FromPlanes(x.Floats(), x.Dim(0), x.Dim(1), x.Dim(2))
		record.Shape, record.Positions, record.Data = graph.Shape{p.Height, p.Width, p.Channels}, []int{0}, p.Data
		return record
	}
	if layout == ByKey {
		x = x.Transpose(0, 1)
	}
	record.Shape, record.Positions, record.Data = x.Shape()[1:], Span(0, x.Dim(0)), x.Floats()
	return record
}

// Adopt returns a tensor over data, which nothing may write to again.
func Adopt(data []float32, shape ...int) *tensor.Tensor {
	return adopt.Tensor(data, shape).(*tensor.Tensor)
}

// Span returns the numbers [from, to).
func Span(from, to int) []int {
	numbers := make([]int, to-from)
	for i := range numbers {
		numbers[i] = from + i
	}
	return numbers
}

// RowError is the largest difference between two versions of a row of that shape, relative to the reference's largest
// value. Rows with an axis of keys may come from batches that ended at different slots; the keys that only one has
// are unseen.
func RowError(shape graph.Shape, reference, candidate []float32) float64 {
	heads := 1
	if shape.ByKey() {
		heads = shape.Width(1)
	}
	var worst, largest float64
	width := min(len(reference), len(candidate)) / heads
	for head := range heads {
		theirs := candidate[head*len(candidate)/heads:]
		for i, want := range reference[head*len(reference)/heads:][:width] {
			if want >= -math.MaxFloat32 || theirs[i] != want { // both are -Inf where a score is masked
				worst = max(worst, math.Abs(float64(theirs[i])-float64(want)))
			}
			if size := math.Abs(float64(want)); size > largest && size <= math.MaxFloat32 {
				largest = size
			}
		}
	}
	if worst == 0 {
		return 0
	}
	return worst / largest
}
