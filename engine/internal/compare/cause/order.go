package cause

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

// The causes that leave values as they are and put them in other places.

// swap exchanges two neighbouring axes of values that are laid out as [..., a, b, inner].
type swap struct{ a, b, inner int }

// source is the index from which the value at an index came.
func (s swap) source(i int) int {
	block := s.a * s.b * s.inner
	at := i % block / s.inner
	return i/block*block + (at%s.a*s.b+at/s.a)*s.inner + i%s.inner
}

func divisors(n int) (found []int) {
	for d := 1; d <= n; d++ {
		if n%d == 0 {
			found = append(found, d)
		}
	}
	return found
}

// moves returns a test of whether the tested rows are the given ones, with each value taken from another index.
func (e *Evidence) moves() func(source func(i int) int) bool {
	allowed := make([]float64, len(e.Rows)) // found once, since most orders fail within a few values
	for r, row := range e.Rows {
		allowed[r] = e.limit * largest(row.Given)
	}
	return func(source func(i int) int) bool {
		for r, row := range e.Rows {
			for i, value := range row.Tested {
				if math.Abs(float64(value-row.Given[source(i)])) > allowed[r] {
					return false
				}
			}
		}
		return true
	}
}

func (e *Evidence) swappedAxes() string {
	fits, size := e.moves(), e.Shape.Last()
	for span := 4; span <= size && len(e.Shape) == 2; span += 2 {
		for s, sides := range map[swap][2]string{
			{2, span / 2, 1}: {e.Tested, e.Given},
			{span / 2, 2, 1}: {e.Given, e.Tested},
		} {
			if fits(func(i int) int {
				if at := i % size; at < span {
					return i - at + s.source(at)
				}
				return i
			}) {
				if span == 4 { // this order is its own inverse
					sides = [2]string{"one side", "the other"}
				}
				return fmt.Sprintf("the order of the other RoPE pairing: in %s, %s has as neighbours the values that "+
					"%s has %d apart. That is harmless only if q, k and their RoPE all follow it",
					part(span, size), sides[0], sides[1], span/2)
			}
		}
	}
	for _, inner := range divisors(e.width()) {
		for _, a := range divisors(e.width() / inner)[1:] {
			for _, b := range divisors(e.width() / inner / a)[1:] {
				if !fits(swap{a, b, inner}.source) {
					continue
				}
				outer := e.width() / (a * b * inner)
				return fmt.Sprintf("transposed axes: a row that is %s in %s is laid out as %s in %s",
					axes(outer, a, b, inner), e.Given, axes(outer, b, a, inner), e.Tested)
			}
		}
	}
	return ""
}

// axes writes a shape without those of size 1.
func axes(sizes ...int) string {
	return strings.ReplaceAll(fmt.Sprint(slices.DeleteFunc(sizes, func(size int) bool { return size == 1 })), " ", ", ")
}

// swappedTokens finds [heads, tokens, size] or [width, tokens] taken for rows with no transposition.
func (e *Evidence) swappedTokens() string {
	var all Row
	for _, row := range e.Rows {
		all.Given, all.Tested = append(all.Given, row.Given...), append(all.Tested, row.Tested...)
	}
	whole := Evidence{Rows: []Row{all}, limit: e.limit}
	fits, tokens := whole.moves(), len(e.Rows)
	for _, heads := range divisors(e.width())[1:] {
		size := e.width() / heads
		for _, way := range []struct {
			swap
			side string
		}{{swap{tokens, heads, size}, e.Tested}, {swap{heads, tokens, size}, e.Given}} {
			if tokens > 1 && fits(way.source) {
				return fmt.Sprintf("the axis of tokens is transposed: %s has %s, and reads it as %s",
					way.side, axes(heads, tokens, size), axes(tokens, heads, size))
			}
		}
	}
	return ""
}

// borrowedHeads finds each tested head among the given side's, of this tensor or of one made beside it.
func (e *Evidence) borrowedHeads() string {
	size := e.Shape.Last()
	heads := e.width() / size
	if size*len(e.Rows) < leastValues || len(e.Shape) > 2 {
		return ""
	}
	var sources []string
	own := true
	for head := range heads {
		name, index := e.findHead(head, size)
		if name == "" {
			return ""
		}
		own = own && name == e.Name
		if heads > 1 {
			name = fmt.Sprintf("%s[%d]", name[strings.LastIndex(name, ".")+1:], index)
		}
		sources = append(sources, name)
	}
	const most = 8
	if len(sources) > most {
		sources = append(sources[:most], "…")
	}
	list := strings.Join(sources, ", ")
	switch {
	case own:
		return fmt.Sprintf("heads in another order: %s's are %s's %s", e.Tested, e.Given, list)
	case heads == 1:
		return fmt.Sprintf("another tensor's values: %s has here what %s has in %s. "+
			"Two weights or names may have changed places", e.Tested, e.Given, list)
	}
	return fmt.Sprintf("another tensor's heads: %s's are %s's %s. A fused weight may be split in the wrong way",
		e.Tested, e.Given, list)
}

// findHead returns the given side's tensor, and the head of it, that a tested head equals, or no name.
func (e *Evidence) findHead(head, size int) (name string, index int) {
	for _, name := range slices.Concat([]string{e.Name}, e.Siblings) {
		of := func(row Row) []float32 {
			if name == e.Name {
				return row.Given
			}
			return row.Others[name]
		}
		count := len(of(e.Rows[0])) / size
		for step := range count {
			index := (head + step) % count // its own place first
			if e.holds(func(row Row) bool {
				theirs, ours := of(row), row.Tested[head*size:][:size]
				return len(theirs) == count*size && distance(theirs[index*size:][:size], ours) <= e.limit
			}) {
				return name, index
			}
		}
	}
	return "", 0
}

// permutation finds any order of a row's values that is the same at every row.
func (e *Evidence) permutation() string {
	const leastRows, mostWidth = 3, 1 << 15 // with fewer rows, unrelated values find partners
	if len(e.Rows) < leastRows || e.width() > mostWidth {
		return ""
	}
	allowed := make([]float64, len(e.Rows)) // by the typical value, since beside a huge one all others are alike
	for r, row := range e.Rows {
		for _, value := range row.Given {
			allowed[r] += e.limit * math.Abs(float64(value)) / float64(e.width())
		}
	}
	same := func(tested, given int) bool {
		for r, row := range e.Rows {
			if math.Abs(float64(row.Tested[tested]-row.Given[given])) > allowed[r] {
				return false
			}
		}
		return true
	}
	var moved []int
	for i := range e.width() {
		if !same(i, i) {
			moved = append(moved, i)
		}
	}
	first, free := e.Rows[0], slices.Clone(moved)
	slices.SortFunc(free, func(a, b int) int { return cmp.Compare(first.Given[a], first.Given[b]) })
	for _, i := range moved {
		lowest := float64(first.Tested[i]) - allowed[0]
		from := sort.Search(len(free), func(at int) bool { return float64(first.Given[free[at]]) >= lowest })
		at := slices.IndexFunc(free[from:], func(given int) bool { return same(i, given) })
		if at < 0 {
			return ""
		}
		free = slices.Delete(free, from+at, from+at+1)
	}
	if len(moved) == 0 {
		return ""
	}
	return fmt.Sprintf("a permuted axis: the sides have the same values, but %d of a row's %d are in other places, "+
		"the same at every token", len(moved), e.width())
}
