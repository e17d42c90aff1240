package figure

import (
	"fmt"
	"math"
	"strings"

	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Ends are those that were asked of a scale. One that is nil follows the values.
type Ends struct{ Min, Max *float64 }

// of returns a span with these ends. It keeps some length even if every value lies beyond the only one.
func (e Ends) of(s span) span {
	if e.Min != nil {
		s.low = *e.Min
	}
	if e.Max != nil {
		s.high = *e.Max
	}
	switch {
	case s.low < s.high:
	case e.Max == nil:
		s.high = s.low + max(math.Abs(s.low), 1)
	default:
		s.low = s.high - max(math.Abs(s.high), 1)
	}
	return s
}

// Clipped returns a note of how many finite values lie beyond the ends, if any do.
func (e Ends) Clipped(values []float32) []string {
	var counts []string
	tally := func(end *float64, sign float32, side string) {
		if end == nil {
			return
		}
		count := 0
		for _, v := range values {
			if special(float64(v)) < 0 && sign*v > sign*float32(*end) {
				count++
			}
		}
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%s %s %g", quantity.Counted(count, "value"), side, float32(*end)))
		}
	}
	tally(e.Min, -1, "below Min")
	tally(e.Max, 1, "above Max")
	if counts == nil {
		return nil
	}
	return []string{"Clipped: " + strings.Join(counts, ", and ") + "."}
}
