// Package suggest finds what a user may have meant by a name that does not exist.
package suggest

import (
	"cmp"
	"slices"
	"strings"
)

// Near returns up to three of names that are closest to name, the best first.
func Near(name string, names []string) []string {
	const most = 3
	distances := make(map[string]int, len(names))
	for _, other := range names {
		distances[other] = distance(strings.ToLower(name), strings.ToLower(other))
	}
	sorted := slices.Clone(names)
	slices.SortStableFunc(sorted, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	return sorted[:min(most, len(sorted))]
}

// Misspelt returns the one of names that differs from name by no more than a slip, or else nothing.
func Misspelt(name string, names []string) string {
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	name = plain.Replace(strings.ToLower(name))
	for _, other := range names {
		meant := plain.Replace(strings.ToLower(other))
		slips := 1
		if len(meant) > 5 { // in a shorter name, two changes make another word
			slips = 2
		}
		if len(name) <= len(meant)+slips && distance(name, meant) <= slips {
			return other
		}
	}
	return ""
}

// distance is the number of bytes to insert, delete or replace to make b of a.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
