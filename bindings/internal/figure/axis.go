package figure

import (
	"math"
	"strconv"
)

// tick is a label on an axis, so far from the axis's left or top end.
type tick struct {
	at   float64
	text string
}

// roundStep returns the least of 1, 2, 5, 10, 20... or their tenths that is at least this large.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

// multiples returns those of step from low to high.
func multiples(step, low, high float64) []float64 {
	const slack = 1e-9 // so that rounding does not lose an end
	var values []float64
	first, last := math.Ceil(low/step-slack), math.Floor(high/step+slack)
	for i := range int(last-first) + 1 {
		values = append(values, (first+float64(i))*step)
	}
	return values
}

// tickText has enough digits to tell close ticks apart.
func tickText(v float64) string { return shortExponent(strconv.FormatFloat(v, 'g', 6, 64)) }

// indexTicks labels n entries that share a length: by name if they have names, and every one of them if there is room.
func indexTicks(n int, names []string, length, room float64) []tick {
	each := length / float64(n)
	var ticks []tick
	for i, step := 0, int(max(1, roundStep(room/each))); i < n; i += step {
		text := strconv.Itoa(i)
		if names != nil {
			text = shorten(names[i], 40)
		}
		ticks = append(ticks, tick{(float64(i) + 0.5) * each, text})
	}
	return ticks
}

// axes labels the left and bottom sides of an area. The bottom's labels stand upright if they would otherwise touch.
func (d *drawing) axes(m medium, area box, left, bottom []tick, leftTitle, bottomTitle string) {
	for _, t := range left {
		y := area.top + t.at
		d.fill(box{area.left - 3, y - 0.25, area.left, y + 0.25}, faint)
		d.place(m.label(t.text, small, ink), middleRight, area.left-5, y)
	}
	write := m.label
	for _, t := range bottom {
		if len(bottom) > 1 && m.label(t.text, small, ink).box.width()+3 > bottom[1].at-bottom[0].at {
			write = m.upright
		}
	}
	for _, t := range bottom {
		x := area.left + t.at
		d.fill(box{x - 0.25, area.bottom, x + 0.25, area.bottom + 3}, faint)
		d.place(write(t.text, small, ink), topCentre, x, area.bottom+5)
	}
	d.place(m.upright(leftTitle, body, faint), middleRight, d.box.left-5, (area.top+area.bottom)/2)
	d.place(m.label(bottomTitle, body, faint), topCentre, (area.left+area.right)/2, d.box.bottom+4)
}
