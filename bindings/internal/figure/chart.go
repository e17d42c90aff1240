package figure

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Style is how a series is drawn.
type Style int

// The styles. Bars must be evenly spaced.
const (
	Lines Style = iota
	Dots
	Alarms // red dots
	Bars
)

// Series is points with finite X. One whose Y is not finite is marked at the chart's edge.
type Series struct {
	Name  string
	X, Y  []float64
	Style Style
	// Names, if not nil, are read out with the points.
	Names []string
}

// Chart is series on shared axes.
type Chart struct {
	Title        string // for one of several
	Series       []Series
	XAxis, YAxis string
	// XNames, if not nil, label the places 0, 1, 2...
	XNames []string
	// Log makes the vertical axis logarithmic. Zero is drawn at its foot.
	Log bool
	// Covers are more values for the vertical axis to hold, so that charts side by side can have one scale.
	Covers []float64
	// Ends are the vertical axis's, which must not be logarithmic.
	Ends Ends
	// Rules are dashed lines across the chart, under one name.
	RuleName      string
	Rules         []float64
	Width, Height float64
}

// Okabe and Ito's colours, which readers with weak colour vision can tell apart, and then some for many groups.
var seriesColours = each([]uint32{
	0x0072b2, 0xe69f00, 0x009e73, 0xd55e00, 0xcc79a7, 0x56b4e9, 0x808080, 0x8856d6, 0xa6b81c, 0x9c5a3c,
}, rgb)

const (
	mostRead = 1 << 15 // points that a chart carries, to read them out
	mostKeys = 40
)

// span is the range of an axis.
type span struct{ low, high float64 }

func spanOf(values []float64, padding float64) span {
	values = slices.DeleteFunc(values, func(v float64) bool { return special(v) >= 0 })
	if len(values) == 0 {
		return span{0, 1}
	}
	low, high := slices.Min(values), slices.Max(values)
	room := cmp.Or((high-low)*padding, math.Abs(high)/2, 0.5)
	return span{low - room, high + room}
}

// share returns how far along the span a value lies. Those beyond it stay at its ends, and NaN goes to the top.
func (s span) share(v float64) float64 {
	if math.IsNaN(v) {
		return 1
	}
	return min(max((v-s.low)/(s.high-s.low), 0), 1)
}

func (c Chart) level(y float64) float64 {
	if c.Log {
		return math.Log10(y)
	}
	return y
}

// spans returns the ranges of X and of the levels of Y, and whether every X is a whole number.
func (c Chart) spans() (across, up span, whole bool) {
	var xs, levels []float64
	for _, s := range c.Series {
		xs = append(xs, s.X...)
		for _, y := range s.Y {
			levels = append(levels, c.level(y))
		}
		if s.Style == Bars { // they rise from zero, or on a logarithmic axis from one
			levels = append(levels, 0)
		}
	}
	for _, y := range slices.Concat(c.Rules, c.Covers) {
		levels = append(levels, c.level(y))
	}
	across, up = spanOf(slices.Clone(xs), 0.025), spanOf(levels, 0.07)
	if !c.Log && slices.ContainsFunc(c.Series, func(s Series) bool { return s.Style == Bars }) {
		up.low = 0
	}
	if c.XNames != nil {
		across = span{-0.5, float64(len(c.XNames)) - 0.5}
	}
	if c.Log && up.high-up.low < 1 {
		up = span{math.Floor(up.low), math.Ceil(up.high)}
	}
	return across, c.Ends.of(up), !slices.ContainsFunc(xs, func(x float64) bool { return x != math.Trunc(x) })
}

// ticks labels the vertical and the horizontal axis.
func (c Chart) ticks(across, up span, whole bool) (left, bottom []tick) {
	yStep, xStep := roundStep((up.high-up.low)*24/c.Height), roundStep((across.high-across.low)*40/c.Width)
	if c.Log {
		yStep = max(yStep, 1)
	}
	if whole {
		xStep = max(xStep, 1)
	}
	zeroAtFoot := c.Log && slices.ContainsFunc(c.Series, func(s Series) bool { return s.Style != Bars && slices.Contains(s.Y, 0) })
	if zeroAtFoot {
		left = []tick{{c.Height, "0"}}
	}
	for _, level := range multiples(yStep, up.low, up.high) {
		t := tick{c.Height * (1 - up.share(level)), tickText(level)}
		if c.Log {
			t.text = shortExponent(fmt.Sprintf("%.4g", math.Pow(10, level)))
		}
		if !zeroAtFoot || t.at < c.Height-nameRoom {
			left = append(left, t)
		}
	}
	if c.XNames != nil {
		return left, indexTicks(len(c.XNames), each(c.XNames, Name), c.Width, nameRoom)
	}
	for _, x := range multiples(xStep, across.low, across.high) {
		bottom = append(bottom, tick{c.Width * across.share(x), tickText(x)})
	}
	return left, bottom
}

func (c Chart) draw() *drawing {
	area := box{0, 0, c.Width, c.Height}
	across, up, whole := c.spans()
	left, bottom := c.ticks(across, up, whole)
	d := new(drawing)
	var keys []*drawing
	d.fill(area.grown(0.5), frame)
	d.fill(area, paper)
	for _, t := range left {
		d.fill(box{0, t.at - 0.25, c.Width, t.at + 0.25}, gridLine)
	}

	var seen [3]bool
	for i, s := range c.Series {
		colour := seriesColours[i%len(seriesColours)]
		if s.Style == Alarms {
			colour = Bad.colour()
		}
		points := make([]point, len(s.X))
		for j, y := range s.Y {
			points[j] = point{c.Width * across.share(s.X[j]), c.Height * (1 - up.share(c.level(y)))}
			if kind := special(y); kind >= 0 {
				d.fill(box{points[j].x, points[j].y, points[j].x, points[j].y}.grown(3), specials[kind].colour)
				seen[kind] = true
			}
		}
		d.series(area, s, points, colour)
		if s.Name != "" && len(points) > 0 && i < mostKeys {
			keys = append(keys, key(shorten(Name(s.Name), 40), colour))
		}
	}
	for kind := range seen {
		if seen[kind] {
			keys = append(keys, key(specials[kind].name, specials[kind].colour))
		}
	}
	for _, rule := range c.Rules {
		y := c.Height * (1 - up.share(c.level(rule)))
		for x := 0.0; x+4 <= c.Width; x += 7 {
			d.fill(box{x, y - 0.5, x + 4, y + 0.5}, faint)
		}
	}
	if len(c.Rules) > 0 {
		keys = append(keys, label("- - "+c.RuleName, small, ink))
	}
	d.axes(forPixels, area, left, bottom, c.YAxis, c.XAxis)
	d.place(wrapped(keys, c.Width+20, 16, 3), point{0, 1}, 0, -6)
	d.place(label(c.Title, strong, ink), bottomCentre, c.Width/2, d.box.top-2)
	return d
}

func (d *drawing) series(area box, s Series, points []point, colour color.RGBA) {
	radius := 2.5
	if len(points) > 64 && s.Names == nil || len(points) > 512 {
		radius = 1.5
	}
	if s.Style == Alarms {
		radius *= 1.4
	}
	var lines, dots [][]point
	for i, p := range points {
		switch {
		case special(s.Y[i]) >= 0:
		case s.Style == Bars:
			half := area.width() / float64(len(points)) * 0.42
			d.fill(box{p.x - half, p.y, p.x + half, area.bottom}, colour)
		case s.Style == Lines && i > 0 && special(s.Y[i-1]) < 0:
			lines[len(lines)-1] = append(lines[len(lines)-1], p)
			if len(points) <= 64 {
				dots = append(dots, []point{p})
			}
		default:
			dots = append(dots, []point{p})
			if s.Style == Lines {
				lines = append(lines, []point{p})
			}
		}
	}
	d.stroke(area.grown(radius), lines, 0.75, colour)
	d.stroke(area.grown(radius), dots, radius, colour)
}

func (c Chart) points() (count int) {
	for _, s := range c.Series {
		count += len(s.X)
	}
	return count
}

func (c Chart) omitted() string {
	var notes []string
	if c.points() > mostRead {
		notes = append(notes, fmt.Sprintf("Past %d points a chart does not read them out.", mostRead))
	}
	if len(c.Series) > len(seriesColours) && c.Series[0].Name != "" {
		notes = append(notes, fmt.Sprintf("Colours repeat after %d, and the key ends at %d.",
			len(seriesColours), mostKeys))
	}
	return strings.Join(notes, " ")
}

func (c Chart) live() widget {
	data := object{"svg": c.draw().svg(""), "alt": shorten(c.text(), longestAlt)}
	if c.points() == 0 || c.points() > mostRead {
		return widget{"drawing", data}
	}
	narrow := func(values []float64) string {
		return pack(each(values, func(v float64) float32 { return float32(v) }))
	}
	var series []object
	for _, s := range c.Series {
		if len(s.X) > 0 {
			series = append(series, object{
				"name": Name(s.Name), "x": narrow(s.X), "y": narrow(s.Y), "names": each(s.Names, Name),
			})
		}
	}
	across, up, _ := c.spans()
	data["points"] = object{
		"series": series, "xNames": each(c.XNames, Name), "xAxis": printable(c.XAxis), "yAxis": printable(c.YAxis),
		"across": []float64{across.low, across.high}, "up": []float64{up.low, up.high},
		"log": c.Log, "width": c.Width, "height": c.Height,
	}
	return widget{"drawing", data}
}

// text gives each series's range.
func (c Chart) text() string {
	var lines []string
	for _, s := range c.Series {
		if len(s.Y) > 0 {
			lines = append(lines, printable(fmt.Sprintf("%s: %s, from %s to %s",
				strings.TrimSpace(c.Title+" "+cmp.Or(Name(s.Name), c.YAxis, "chart")),
				quantity.Counted(len(s.Y), "point"), Number(slices.Min(s.Y)), Number(slices.Max(s.Y)))))
		}
	}
	return joinLines(lines)
}
