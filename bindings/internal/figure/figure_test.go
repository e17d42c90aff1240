package figure

import (
	"encoding/xml"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/display"
)

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

// painted returns the box around the pixels of one colour, and how many there are.
func painted(picture *image.RGBA, colour color.RGBA) (bounds image.Rectangle, pixels int) {
	for y := range picture.Rect.Dy() {
		for x := range picture.Rect.Dx() {
			if picture.RGBAAt(x, y) == colour {
				bounds, pixels = bounds.Union(image.Rect(x, y, x+1, y+1)), pixels+1
			}
		}
	}
	return bounds, pixels
}

func TestHeatMapPutsEachValueInItsCell(t *testing.T) {
	heat := HeatMap{Values: []float32{0, 0, inf, nan, 0, 0}, Rows: 2, Columns: 3}
	picture := heat.panel(grid{heat.Values, 2, 3}, box{0, 0, 60, 20}, fitScale(heat.Values, false)).render()
	topRight, _ := painted(picture, specials[1].colour)
	bottomLeft, _ := painted(picture, specials[2].colour)
	assert.Equal(t, image.Pt(20, 10).Mul(density), topRight.Size())
	assert.Equal(t, image.Pt(40, -10).Mul(density), topRight.Min.Sub(bottomLeft.Min))
}

func TestOneNaNInAMillionShows(t *testing.T) {
	values := slices.Repeat([]float32{1}, 1<<20)
	values[123456], values[123457] = nan, 1e30
	heat := HeatMap{Values: values, Rows: 512, Columns: 2048, Width: 200, Height: 100}
	_, pixels := painted(heat.draw().render(), specials[2].colour)
	assert.Equal(t, (4*4+10*10)*density*density, pixels, "a mark in the map, and a swatch in the key")
	assert.Contains(t, heat.text(), "NaN at [60, 576], 1e30 at [60, 577], 1 at [0, 0]")
}

func TestAnOutlierCostsOtherCellsNoDigits(t *testing.T) {
	heat := Array{Values: []float32{0.349, 25000, -0.00123, 1}, Axes: []Axis{{Length: 4}}, Width: 400, Height: 40}
	for _, text := range []string{">0.349<", ">25000<", ">-0.0012<", ">1<"} {
		assert.Contains(t, heat.draw().svg(""), text)
	}
}

func TestScales(t *testing.T) {
	signed := fitScale([]float32{-1, 4, inf}, false)
	assert.Equal(t, []color.RGBA{diverging[0], diverging[3], diverging[6]}, []color.RGBA{signed.colour(-4), signed.colour(0), signed.colour(4)})
	assert.Equal(t, sequential[0], fitScale([]float32{0, 0}, true).colour(0))

	spiked := append(slices.Repeat([]float32{2}, 500), 3000)
	assert.InDelta(t, 2, fitScale(spiked, true).high, 0)
	assert.InDelta(t, 3000, fitScale(spiked, false).high, 0)
}

func TestChartPlacesPointsOnALogarithmicAxis(t *testing.T) {
	dot := func(y float64) Series { return Series{X: []float64{0}, Y: []float64{y}, Style: Dots} }
	picture := Chart{Series: []Series{dot(1e-6), dot(1e-4), dot(1)}, Log: true, Width: 100, Height: 300}.draw().render()
	var heights [3]float64
	for i := range heights {
		bounds, _ := painted(picture, seriesColours[i])
		heights[i] = float64(bounds.Min.Y)
	}
	assert.InDelta(t, 1.0/3, (heights[0]-heights[1])/(heights[0]-heights[2]), 0.01)
}

func TestDegenerateChartsStaySmall(t *testing.T) {
	for _, y := range [][]float64{{}, {0}, {7, 7}, {math.NaN(), math.Inf(-1)}, {-3e38, 3e38}, {1e-45, 0}, {1e30, 1.0000001e30}, {1, math.Nextafter(1, 2)}} {
		for _, logarithmic := range []bool{false, true} {
			chart := Chart{Series: []Series{{X: []float64{0, 1}[:len(y)], Y: y}}, Log: logarithmic, Width: 100, Height: 100}
			assert.Less(t, chart.draw().render().Rect.Dx(), 250*density, "%v", y)
		}
	}
}

func TestTextIsEscapedInEveryForm(t *testing.T) {
	const hostile = "<b>\"\x1b[2J\u202e\xff"
	written := []Part{
		Table{Caption: hostile, Header: []string{hostile}, Rows: [][]Cell{Cells(hostile)}},
		Table{Caption: hostile, Folded: true},
		Prose(hostile),
	}
	const spelled, escaped = `<b>"\x1b[2J\u202e\xff`, `&lt;b&gt;&#34;\x1b[2J\u202e\xff`
	forms := Bundle(New(Content{Title: hostile, Notes: []string{hostile}, Parts: written})).Data
	assert.Equal(t, 6, strings.Count(forms[display.MIMEText].(string), spelled))
	assert.Equal(t, 7, strings.Count(forms[display.MIMEHTML].(string), escaped))

	axis := Axis{Name: "中", Length: 1, Labels: []string{hostile}}
	heat := Array{Values: []float32{1}, Axes: []Axis{axis}, Width: 9, Height: 9}
	f := New(Content{Title: "</script><!--", Parts: append(written, heat)})
	picture := Bundle(f).Data[display.MIMESVG].(string)
	assert.Contains(t, picture, ">中<")
	assert.Contains(t, picture, escaped)
	assert.NoError(t, xml.Unmarshal([]byte(picture), new(struct{})))
	assert.Equal(t, 1, strings.Count(f.page(), "</script>"))
	assert.NotRegexp(t, "<b>|<!--", f.page())

	assert.Equal(t, body.mask(`\u4e2d`), body.mask("中"), "a character that the font lacks is spelled out")
	assert.Equal(t, `·a\n\u00b7\u00a0`, Token(" a\n·\u00a0"))
	assert.Equal(t, "·a b··", Name(" a b  "))
}

func TestTableText(t *testing.T) {
	table := Table{Header: []string{"name", "n"}, Right: []bool{false, true}, Rows: [][]Cell{Cells("·é", "100"), Cells("longer", "7")}}
	assert.Equal(t, "name      n\n·é      100\nlonger    7", table.text())
}

func TestSave(t *testing.T) {
	f := New(Content{Title: "bars", Parts: []Part{Table{Header: []string{""}, Rows: [][]Cell{{{Bar: 0.5}}}}}})
	name := filepath.Join(t.TempDir(), "table.png")
	require.NoError(t, f.Save(name))
	file, err := os.Open(name)
	require.NoError(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	require.NoError(t, err)
	bar, _ := painted(picture.(*image.RGBA), blue)
	assert.Equal(t, barWidth/2*density, bar.Dx())
	assert.ErrorContains(t, f.Save(name+".jpg"), "must end in .png")
}
