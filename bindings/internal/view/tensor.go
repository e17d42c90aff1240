package view

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// summary describes a tensor's finite values, and counts the others.
type summary struct {
	least, greatest, mean, deviation float64
	finite, nans, infinities         int
	peak, firstNaN                   int // places of the largest magnitude and of the first NaN
}

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func summarize(values []float32) summary {
	s := summary{least: math.Inf(1), greatest: math.Inf(-1)}
	largest := -1.0
	for i, stored := range values {
		switch v := float64(stored); {
		case math.IsNaN(v):
			if s.nans++; s.nans == 1 {
				s.firstNaN = i
			}
		case math.IsInf(v, 0):
			s.infinities++
		default:
			s.finite++
			s.least, s.greatest, s.mean = min(s.least, v), max(s.greatest, v), s.mean+v
			if math.Abs(v) > largest {
				largest, s.peak = math.Abs(v), i
			}
		}
	}
	s.mean /= float64(s.finite)
	for _, stored := range values {
		if v := float64(stored); isFinite(v) {
			s.deviation += (v - s.mean) * (v - s.mean)
		}
	}
	s.deviation = math.Sqrt(s.deviation / float64(s.finite))
	return s
}

// notFinite says how many values are NaN or infinite, if any are.
func (s summary) notFinite() string {
	var counts []string
	if s.nans > 0 {
		counts = append(counts, fmt.Sprint(s.nans, " NaN"))
	}
	if s.infinities > 0 {
		counts = append(counts, fmt.Sprint(s.infinities, " Inf"))
	}
	return strings.Join(counts, ", ")
}

// Tensor shows a tensor's shape, statistics, heat map and histogram. The heat map's rows are the first axis that is longer than one.
func Tensor(x *tensor.Tensor) *figure.Figure {
	values, shape := x.Floats(), x.Shape()
	content := figure.Content{Title: fmt.Sprint("Tensor ", shape)}
	if len(values) <= 1 {
		content.Title += fmt.Sprint(": ", x)
		return figure.New(content)
	}
	s := summarize(values)
	if bad := s.notFinite(); bad != "" {
		content.Title += " with " + bad
	}
	if s.finite > 0 {
		content.Notes = append(content.Notes, fmt.Sprintf("min %s, max %s, mean %s, std %s; largest magnitude at %v",
			figure.Number(s.least), figure.Number(s.greatest), figure.Number(s.mean), figure.Number(s.deviation), place(s.peak, shape)))
	}
	if s.nans > 0 {
		content.Tone = figure.Bad
		content.Notes = append(content.Notes, fmt.Sprint("first NaN at ", place(s.firstNaN, shape)))
	}
	row := figure.Row{flattened(values, shape)}
	if s.finite > 64 && s.greatest > s.least {
		row = append(row, histogram(values, s))
	}
	content.Parts = []figure.Part{row}
	content.Text = strings.Join(slices.Concat([]string{content.Title}, content.Notes, []string{fmt.Sprint(x)}), "\n")
	return figure.New(content)
}

// place returns the indices of the nth value.
func place(n int, shape []int) []int {
	indices := make([]int, len(shape))
	for axis, length := range slices.Backward(shape) {
		indices[axis], n = n%length, n/length
	}
	return indices
}

func flattened(values []float32, shape []int) figure.HeatMap {
	heat := figure.HeatMap{Values: values, Rows: 1, Columns: len(values), Width: 480, Height: 220, ClipOutliers: true}
	var axes []string
	for axis, length := range shape {
		if length > 1 {
			axes = append(axes, fmt.Sprint("axis ", axis))
		}
	}
	if len(axes) > 1 {
		heat.Rows = shape[slices.IndexFunc(shape, func(length int) bool { return length > 1 })]
		heat.Columns, heat.RowAxis, axes = len(values)/heat.Rows, axes[0], axes[1:]
	}
	heat.ColumnAxis = strings.Join(axes, " × ")
	return heat
}

// histogram counts on a logarithmic axis once the counts are large, so that the rare large values of a model's tensors show.
func histogram(values []float32, s summary) figure.Chart {
	const bins = 40
	width := (s.greatest - s.least) / bins
	bars := figure.Series{Style: figure.Bars, X: make([]float64, bins), Y: make([]float64, bins)}
	for i := range bars.X {
		bars.X[i] = s.least + (float64(i)+0.5)*width
	}
	for _, stored := range values {
		if v := float64(stored); isFinite(v) {
			bars.Y[min(int((v-s.least)/width), bins-1)]++
		}
	}
	return figure.Chart{Series: []figure.Series{bars}, XAxis: "value", YAxis: "count", Log: slices.Max(bars.Y) > 50, Width: 170, Height: 130}
}

// Labels name the parts of a picture. Any may be left out.
type Labels struct {
	// Title heads the picture. X and Y name its horizontal and vertical axes.
	Title, X, Y string
	// Rows and Columns name each row and column of the matrix drawn.
	Rows, Columns []string
}

// matrix checks that x is a vector or a matrix that fits the labels, and returns its size.
func (l Labels) matrix(x *tensor.Tensor) (rows, columns int, err error) {
	if x == nil {
		return 0, 0, fmt.Errorf("got a nil tensor")
	}
	if rank := len(x.Shape()); rank < 1 || rank > 2 || x.Len() == 0 {
		return 0, 0, fmt.Errorf("got shape %v, but it draws a vector or a matrix with values in it: use Select or Reshape", x.Shape())
	}
	rows, columns = x.Len()/x.Dim(-1), x.Dim(-1)
	if l.Rows != nil && len(l.Rows) != rows || l.Columns != nil && len(l.Columns) != columns {
		return 0, 0, fmt.Errorf("got %d labels for rows and %d for columns, which do not fit shape %v", len(l.Rows), len(l.Columns), x.Shape())
	}
	return rows, columns, nil
}

// HeatMap shows a labelled matrix.
func HeatMap(x *tensor.Tensor, labels Labels) (*figure.Figure, error) {
	rows, columns, err := labels.matrix(x)
	if err != nil {
		return nil, fmt.Errorf("HeatMap: %w", err)
	}
	return figure.New(figure.Content{Title: labels.Title, Parts: []figure.Part{figure.HeatMap{
		Values: x.Floats(), Rows: rows, Columns: columns, RowNames: slices.Clone(labels.Rows), ColumnNames: slices.Clone(labels.Columns),
		RowAxis: labels.Y, ColumnAxis: labels.X, Width: 560, Height: 380,
	}}}), nil
}

// Plot shows each row of a matrix as a line.
func Plot(x *tensor.Tensor, labels Labels) (*figure.Figure, error) {
	const mostValues = 1 << 18
	rows, columns, err := labels.matrix(x)
	if err != nil {
		return nil, fmt.Errorf("Plot: %w", err)
	}
	if x.Len() > mostValues {
		return nil, fmt.Errorf("Plot: shape %v has more than %d values: use HeatMap, or Slice it", x.Shape(), mostValues)
	}
	chart := figure.Chart{XAxis: labels.X, YAxis: labels.Y, XNames: slices.Clone(labels.Columns), Width: 560, Height: 220}
	places := widened(tensor.Range(columns))
	for row := range rows {
		line := figure.Series{X: places, Y: widened(x.Reshape(rows, columns).Select(0, row))}
		if labels.Rows != nil {
			line.Name = labels.Rows[row]
		}
		chart.Series = append(chart.Series, line)
	}
	return figure.New(figure.Content{Title: labels.Title, Parts: []figure.Part{chart}}), nil
}

func widened(x *tensor.Tensor) []float64 {
	values := make([]float64, x.Len())
	for i, v := range x.Floats() {
		values[i] = float64(v)
	}
	return values
}
