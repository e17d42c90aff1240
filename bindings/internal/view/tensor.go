package view

import (
	"cmp"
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

// Tensor shows a tensor's shape, statistics, heat map and histogram.
func Tensor(x *tensor.Tensor, origin Origin) *figure.Figure {
	values, shape := x.Floats(), x.Shape()
	content := figure.Content{Title: fmt.Sprint(cmp.Or(origin.name, "Tensor"), " ", shape)}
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
	heat := figure.Array{Values: values, Axes: origin.axes, Width: 480, Height: 220, ClipOutliers: true}
	if origin.axes == nil {
		heat.Axes = plainAxes(shape)
	} else if origin.layout == figure.Facets {
		heat = attentionMaps(values, origin.axes, figure.Facets)
	}
	row := figure.Row{heat}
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
