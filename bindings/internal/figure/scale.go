package figure

import (
	"image/color"
	"math"
	"slices"
)

// ColorBrewer's RdBu and Blues (Cynthia Brewer, colorbrewer2.org), which readers with weak colour vision can tell apart.
var (
	diverging  = []color.RGBA{rgb(0x2166ac), rgb(0x67a9cf), rgb(0xd1e5f0), rgb(0xf7f7f7), rgb(0xfddbc7), rgb(0xef8a62), rgb(0xb2182b)}
	sequential = []color.RGBA{rgb(0xf7fbff), rgb(0xc6dbef), rgb(0x6baed6), rgb(0x2171b5), rgb(0x08306b)}
)

// specials are the values that no scale holds, from the least alarming to the most. -Inf is what masks are made of.
var specials = []struct {
	name   string
	colour color.RGBA
}{{"-Inf", rgb(0x9aa0a6)}, {"+Inf", rgb(0x000000)}, {"NaN", rgb(0x00c040)}}

// special returns a value's index in specials, or -1 if it is finite.
func special(v float64) int {
	switch {
	case math.Abs(v) <= math.MaxFloat64:
		return -1
	case math.IsNaN(v):
		return 2
	case v > 0:
		return 1
	}
	return 0
}

// scale maps values to colours.
type scale struct {
	low, high       float64
	least, greatest float64 // of the values, which may lie beyond the ends
	colours         []color.RGBA
	seen            [3]bool // which specials occur
}

// fitScale centres the scale on zero if there are negative values, and otherwise starts it there.
// With clip, it ends at the 99th percentile where a few outliers would leave all else blank.
func fitScale(values []float32, clip bool) scale {
	s := scale{colours: sequential}
	var sizes []float32
	stride := len(values)>>16 | 1 // a sample will do for a percentile; being odd, it meets every column of most shapes
	for i, stored := range values {
		v := float64(stored)
		if kind := special(v); kind >= 0 {
			s.seen[kind] = true
			continue
		}
		if v < s.least {
			s.least = v
		} else if v > s.greatest {
			s.greatest = v
		}
		if clip && v != 0 && i%stride == 0 {
			sizes = append(sizes, float32(math.Abs(v)))
		}
	}
	s.high = max(s.greatest, -s.least)
	if len(sizes) > 0 {
		slices.Sort(sizes)
		if usual := float64(sizes[len(sizes)*99/100]); usual < s.high/2 {
			s.high = usual
		}
	}
	if s.high == 0 {
		s.high = 1
	}
	if s.least < 0 {
		s.low, s.colours = -s.high, diverging
	}
	return s
}

// fixed gives the scale the ends that were asked for. Zero stays white if it lies between them.
func (s scale) fixed(ends Ends) scale {
	if ends != (Ends{}) {
		wanted := ends.of(span{s.least, s.greatest})
		s.low, s.high, s.colours = wanted.low, wanted.high, sequential
	}
	if s.signed() {
		s.colours = diverging
	}
	return s
}

func (s scale) signed() bool { return s.low < 0 && s.high > 0 }

// live returns the scale as values.js takes it.
func (s scale) live() object {
	channels := func(c color.RGBA) [3]uint8 { return [3]uint8{c.R, c.G, c.B} }
	colours, named := make([][3]uint8, 257), object{}
	for i := range colours {
		colours[i] = channels(s.colour(s.low + (s.high-s.low)*float64(i)/float64(len(colours)-1)))
	}
	for _, special := range specials {
		named[special.name] = channels(special.colour)
	}
	return object{"low": s.low, "high": s.high, "colours": colours, "specials": named}
}

func (s scale) colour(v float64) color.RGBA {
	if kind := special(v); kind >= 0 {
		return specials[kind].colour
	}
	ends := span{s.low, s.high}
	if s.signed() && v < 0 {
		ends.high = -s.low
	} else if s.signed() {
		ends.low = -s.high
	}
	place := ends.share(v) * float64(len(s.colours)-1)
	i := min(int(place), len(s.colours)-2)
	return mix(s.colours[i], s.colours[i+1], place-float64(i))
}

// draw returns the colour bar, with a key to the special values that occur.
func (s scale) draw(height float64) *drawing {
	const width = 10
	d := new(drawing)
	d.framed(box{0, 0, width, height}, func(_, y float64) color.RGBA { return s.colour(s.high - y*(s.high-s.low)) })
	top, bottom := Number(s.high), Number(s.low)
	if s.greatest > s.high {
		top = "≥ " + top
	}
	if s.least < min(s.low, 0) || s.low > 0 {
		bottom = "≤ " + bottom
	}
	for i, text := range []string{top, Number((s.low + s.high) / 2), bottom} {
		d.place(label(text, small, ink), middleLeft, width+4, 4+float64(i)*(height-8)/2)
	}
	for kind, seen := range slices.Backward(s.seen[:]) {
		if seen {
			d.below(key(specials[kind].name, specials[kind].colour), 5)
		}
	}
	return d
}

// key is a swatch and its meaning.
func key(name string, colour color.RGBA) *drawing {
	d := new(drawing)
	d.fill(box{0, 0, 10, 10}, colour)
	d.place(label(name, small, ink), middleLeft, 14, 5)
	return d
}
