package view

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Labels name the parts of a picture. Any may be left out.
type Labels struct {
	// Title heads the picture. X and Y name its horizontal and vertical axes.
	Title, X, Y string
	// Rows and Columns name each row and column of the matrix drawn. For Scatter, Rows name the points.
	Rows, Columns []string
	// Facets name the small pictures of a HeatMap or Plot of three axes, one for each index of the first.
	Facets []string
	// Groups has the group of each of Scatter's points, which decides its colour.
	Groups []string
	// XValues has the place of each column along a Plot's horizontal axis. Otherwise they are at 0, 1, 2...
	XValues *tensor.Tensor
	// Min and Max are numbers that fix the ends of the colour scale of a HeatMap or Highlight, or of a Plot's vertical
	// axis. One that is left out follows the values.
	Min, Max any
}

// mostPoints bounds a chart, and the values of a highlighted text.
const mostPoints = 1 << 18

var errNilTensor = errors.New("got a nil tensor")

// only refuses the fields that a call would otherwise ignore.
func (l Labels) only(used ...string) error {
	for _, field := range []struct {
		name  string
		given bool
	}{
		{"Columns", l.Columns != nil}, {"Facets", l.Facets != nil}, {"Groups", l.Groups != nil},
		{"XValues", l.XValues != nil}, {"Min and Max", l.Min != nil || l.Max != nil},
	} {
		if field.given && !slices.Contains(used, field.name) {
			return fmt.Errorf("it has no use for the labels' %s", field.name)
		}
	}
	for _, given := range []any{l.Min, l.Max} {
		if end := number(given); given != nil && (end == nil || !isFinite(float64(float32(*end)))) {
			return fmt.Errorf("the labels' Min and Max must be finite numbers, but one is the %T %[1]v", given)
		}
	}
	if ends := l.ends(); ends.Min != nil && ends.Max != nil && float32(*ends.Min) >= float32(*ends.Max) {
		return fmt.Errorf("the scale runs from Min %v to Max %v, but it must rise", l.Min, l.Max)
	}
	return nil
}

func (l Labels) ends() figure.Ends { return figure.Ends{Min: number(l.Min), Max: number(l.Max)} }

// number returns nil for anything else.
func number(given any) *float64 {
	value := reflect.ValueOf(given)
	if !value.CanFloat() && !value.CanInt() && !value.CanUint() {
		return nil
	}
	return new(value.Convert(reflect.TypeFor[float64]()).Float())
}

// fit checks that x fits the labels, and returns the lengths of its last two axes. A vector is one row.
func (l Labels) fit(x *tensor.Tensor, mostAxes int) (rows, columns int, err error) {
	if x == nil {
		return 0, 0, errNilTensor
	}
	shape := x.Shape()
	if len(shape) < 1 || len(shape) > mostAxes || x.Len() == 0 {
		return 0, 0, fmt.Errorf("got shape %v, but it draws a vector or a matrix with values in it, "+
			"up to %d axes in all: use Select or Reshape", shape, mostAxes)
	}
	rows, columns = 1, x.Dim(-1)
	if len(shape) > 1 {
		rows = x.Dim(-2)
	}
	if l.Rows != nil && len(l.Rows) != rows || l.Columns != nil && len(l.Columns) != columns {
		return 0, 0, fmt.Errorf("got %d labels for rows and %d for columns, which do not fit shape %v",
			len(l.Rows), len(l.Columns), shape)
	}
	if l.Facets != nil && (len(shape) < 3 || len(l.Facets) != shape[0]) {
		return 0, 0, fmt.Errorf("got %d labels for facets, which do not fit shape %v: they name the first of 3 axes",
			len(l.Facets), shape)
	}
	return rows, columns, nil
}

func (l Labels) figure(part figure.Part, notes ...string) *figure.Figure {
	return figure.New(figure.Content{Title: l.Title, Notes: notes, Parts: []figure.Part{part}})
}

// HeatMap shows a labelled matrix, or several on one scale.
func HeatMap(x *tensor.Tensor, labels Labels) (*figure.Figure, error) {
	const mostAxes = 6
	rows, columns, err := labels.fit(x, mostAxes)
	if err = errors.Join(err, labels.only("Columns", "Facets", "Min and Max")); err != nil {
		return nil, fmt.Errorf("HeatMap: %w", err)
	}
	heat := figure.Array{Values: x.Floats(), Ends: labels.ends(), Width: 560, Height: 380}
	if leading := len(x.Shape()) - 2; leading > 0 {
		if x.Dim(0) > mostPanels {
			return nil, fmt.Errorf("HeatMap: shape %v has more than %d facets: Slice it, or Show it",
				x.Shape(), mostPanels)
		}
		heat.Axes, heat.Layout = plainAxes(x.Shape()[:leading]), figure.Facets
		heat.Axes[0].Name, heat.Axes[0].Labels = "", slices.Clone(labels.Facets)
		if x.Len() > rows*columns {
			heat.Width, heat.Height = 200, 160
		}
	}
	if len(x.Shape()) > 1 || labels.Rows != nil || labels.Y != "" {
		heat.Axes = append(heat.Axes, figure.Axis{Name: labels.Y, Length: rows, Labels: slices.Clone(labels.Rows)})
	}
	heat.Axes = append(heat.Axes, figure.Axis{Name: labels.X, Length: columns, Labels: slices.Clone(labels.Columns)})
	return labels.figure(heat, heat.Ends.Clipped(heat.Values)...), nil
}

// Plot shows each row of a matrix as a line, and each of several matrices as a chart, all on one scale.
func Plot(x *tensor.Tensor, labels Labels) (*figure.Figure, error) {
	const mostFacets = 36
	rows, columns, err := labels.fit(x, 3)
	if err = errors.Join(err, labels.only("Columns", "Facets", "XValues", "Min and Max")); err != nil {
		return nil, fmt.Errorf("Plot: %w", err)
	}
	if x.Len() > mostPoints || x.Len()/rows/columns > mostFacets {
		return nil, fmt.Errorf("Plot: shape %v has more than %d values or %d facets: use HeatMap, or Slice it",
			x.Shape(), mostPoints, mostFacets)
	}
	places := tensor.Range(columns).Float64s()
	if labels.XValues != nil {
		if labels.Columns != nil {
			return nil, errors.New("Plot: the horizontal axis takes Columns or XValues, not both")
		}
		if places, err = abscissas(labels.XValues, columns); err != nil {
			return nil, fmt.Errorf("Plot: XValues %w", err)
		}
	}
	values := x.Float64s()
	var charts figure.Row
	for facet := range slices.Chunk(values, rows*columns) {
		chart := figure.Chart{
			XAxis: labels.X, YAxis: labels.Y, XNames: slices.Clone(labels.Columns), Width: 560, Height: 220,
			Ends: labels.ends(),
		}
		for row := range slices.Chunk(facet, columns) {
			name := nameAt(labels.Rows, len(chart.Series))
			chart.Series = append(chart.Series, figure.Series{Name: name, X: places, Y: row})
		}
		if len(x.Shape()) == 3 {
			chart.Title = fmt.Sprint(len(charts))
			if labels.Facets != nil {
				chart.Title = figure.Name(labels.Facets[len(charts)])
			}
			chart.Covers, chart.Width, chart.Height = values, 260, 150
		}
		charts = append(charts, chart)
	}
	return labels.figure(charts, labels.ends().Clipped(x.Floats())...), nil
}

func nameAt(names []string, i int) string {
	if names == nil {
		return ""
	}
	return names[i]
}

// abscissas returns so many places on a horizontal axis.
func abscissas(x *tensor.Tensor, count int) ([]float64, error) {
	if len(x.Shape()) != 1 || x.Len() != count {
		return nil, fmt.Errorf("has shape %v, but must be a vector of %d", x.Shape(), count)
	}
	places := x.Float64s()
	if i := slices.IndexFunc(places, func(v float64) bool { return !isFinite(v) }); i >= 0 {
		return nil, fmt.Errorf("has %g at %d, which has no place on the axis", places[i], i)
	}
	return places, nil
}

// Scatter shows a point for each pair of values, coloured by its group.
func Scatter(x, y *tensor.Tensor, labels Labels) (*figure.Figure, error) {
	if x == nil || y == nil {
		return nil, fmt.Errorf("Scatter: %w", errNilTensor)
	}
	if err := labels.only("Groups"); err != nil {
		return nil, fmt.Errorf("Scatter: %w", err)
	}
	n := y.Len()
	if len(y.Shape()) != 1 || n == 0 || n > mostPoints {
		return nil, fmt.Errorf("Scatter: y has shape %v, but must be a vector of 1 to %d values", y.Shape(), mostPoints)
	}
	if labels.Rows != nil && len(labels.Rows) != n || labels.Groups != nil && len(labels.Groups) != n {
		return nil, fmt.Errorf("Scatter: got %d Rows and %d Groups for %s: give one for each",
			len(labels.Rows), len(labels.Groups), counted(n, "point"))
	}
	places, err := abscissas(x, n)
	if err != nil {
		return nil, fmt.Errorf("Scatter: x %w", err)
	}
	chart := figure.Chart{XAxis: labels.X, YAxis: labels.Y, Width: 480, Height: 340}
	groups := map[string]int{}
	for i, value := range y.Float64s() {
		group := nameAt(labels.Groups, i)
		if _, known := groups[group]; !known {
			groups[group] = len(chart.Series)
			chart.Series = append(chart.Series, figure.Series{Name: group, Style: figure.Dots})
		}
		s := &chart.Series[groups[group]]
		s.X, s.Y = append(s.X, places[i]), append(s.Y, value)
		s.Names = append(s.Names, pointName(i, nameAt(labels.Rows, i)))
	}
	const mostGroups = 200
	if len(groups) > mostGroups {
		return nil, fmt.Errorf("Scatter: got %d groups, and the most is %d: to name points, use Rows",
			len(groups), mostGroups)
	}
	return labels.figure(chart), nil
}

func pointName(i int, name string) string {
	const longest = 80
	if name == "" {
		return fmt.Sprint("point ", i)
	}
	return fmt.Sprintf("point %d %.*s", i, longest, figure.Name(name))
}

// Highlight shows tokens as text, coloured by a value for each, or by one row of several.
func Highlight(pieces []string, values *tensor.Tensor, labels Labels) (*figure.Figure, error) {
	const mostTokens = 1 << 14
	_, columns, err := labels.fit(values, 2)
	if err = errors.Join(err, labels.only("Min and Max")); err != nil {
		return nil, fmt.Errorf("Highlight: %w", err)
	}
	first := len(pieces) - columns
	if first != 0 && first != 1 {
		const advice = "the last axis must have a value for each, or for each but the first"
		return nil, fmt.Errorf("Highlight: got shape %v for %s: %s",
			values.Shape(), counted(len(pieces), "token"), advice)
	}
	if columns > mostTokens || values.Len() > mostPoints {
		return nil, fmt.Errorf("Highlight: shape %v has more than %d tokens or %d values: Slice it",
			values.Shape(), mostTokens, mostPoints)
	}
	text := figure.Highlight{
		Tokens: tokens(pieces), First: first, Values: values.Floats(), Rows: slices.Clone(labels.Rows),
		Ends: labels.ends(),
	}
	return labels.figure(text, text.Ends.Clipped(text.Values)...), nil
}
