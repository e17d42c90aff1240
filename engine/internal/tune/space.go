package tune

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

type constants = map[string]float64

// space is the combinations of a kernel's knobs. They are far too many to compile, so a search climbs: it tries those
// near the best so far, and ends when it has tried them all.
type space struct {
	knobs []shader.Knob // each with its values in order, the present one among them
	seen  map[string]bool
}

func newSpace(knobs []shader.Knob, present constants) *space {
	s := &space{seen: map[string]bool{fmt.Sprint(present): true}}
	for _, knob := range knobs {
		knob.Values = append(slices.Clone(knob.Values), present[knob.Name])
		slices.Sort(knob.Values)
		knob.Values = slices.Compact(knob.Values)
		s.knobs = append(s.knobs, knob)
	}
	return s
}

// near lists the combinations around one that have not been visited, the nearest first: any other value of one knob, and the
// next values of two, since knobs such as a workgroup's two sides often pay only together.
func (s *space) near(centre constants) []constants {
	type move struct {
		to       constants
		distance int
	}
	var moves []move
	add := func(distance int, changes constants) {
		to := maps.Clone(centre)
		maps.Copy(to, changes)
		if !s.seen[fmt.Sprint(to)] {
			moves = append(moves, move{to, distance})
		}
	}
	for i, knob := range s.knobs {
		at := slices.Index(knob.Values, centre[knob.Name])
		for j, value := range knob.Values {
			add(max(j-at, at-j), constants{knob.Name: value})
		}
		for _, other := range s.knobs[:i] {
			for _, value := range beside(knob, centre) {
				for _, otherValue := range beside(other, centre) {
					add(2, constants{knob.Name: value, other.Name: otherValue})
				}
			}
		}
	}
	slices.SortStableFunc(moves, func(a, b move) int { return cmp.Compare(a.distance, b.distance) })
	near := make([]constants, len(moves))
	for i, m := range moves {
		near[i] = m.to
	}
	return near
}

func beside(knob shader.Knob, centre constants) []float64 {
	at := slices.Index(knob.Values, centre[knob.Name])
	return slices.Concat(knob.Values[max(at-1, 0):at], knob.Values[at+1:min(at+2, len(knob.Values))])
}

// take visits the nearest combinations until it has up to count that fit.
func (s *space) take(centre constants, count int, fits func(constants) bool) []constants {
	var taken []constants
	for _, c := range s.near(centre) {
		if len(taken) == count {
			break
		}
		s.seen[fmt.Sprint(c)] = true
		if fits(c) {
			taken = append(taken, c)
		}
	}
	return taken
}
