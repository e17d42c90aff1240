package csvfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Sheet is the columns of a file.
type Sheet struct {
	file  string
	names []string
	rows  []row
}

// Names returns the header.
func (s *Sheet) Names() []string { return slices.Clone(s.names) }

func (s *Sheet) String() string {
	return fmt.Sprintf("%s: %d rows of %q", s.file, len(s.rows), s.names)
}

// Strings returns a column's text. Spaces stay, since they change a prompt's tokens.
func (s *Sheet) Strings(name string) ([]string, error) {
	return column(s, name, "text", func(field string) (string, error) { return unguard(field), nil })
}

// Floats returns a column of numbers.
func (s *Sheet) Floats(name string) ([]float64, error) {
	return column(s, name, "a number such as -1234.5", func(field string) (float64, error) {
		return strconv.ParseFloat(strings.TrimSpace(field), 64)
	})
}

// Ints returns a column of whole numbers.
func (s *Sheet) Ints(name string) ([]int, error) {
	return column(s, name, "a whole number such as -1234", func(field string) (int, error) {
		// pandas writes 1.0. More zeros could be a thousand, as in 1.000.
		return strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(field), ".0"))
	})
}

func column[T any](s *Sheet, name, kind string, convert func(string) (T, error)) ([]T, error) {
	index, err := s.find(name)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(s.rows))
	for i, row := range s.rows {
		field := row.fields[index]
		if values[i], err = convert(field); err != nil {
			return nil, fmt.Errorf("%s: line %d has %.60q in column %q, not %s", s.file, row.line, field, name, kind)
		}
	}
	return values, nil
}

// find ignores letter case, unless the header has a name in just that spelling.
func (s *Sheet) find(name string) (int, error) {
	name = strings.TrimSpace(name)
	matches := func(other string) bool { return other == name }
	if !slices.Contains(s.names, name) {
		matches = func(other string) bool { return strings.EqualFold(other, name) }
	}
	index := slices.IndexFunc(s.names, matches)
	switch {
	case index < 0:
		return 0, fmt.Errorf("%s has no column %q: its first row, the header, has %.60q", s.file, name, s.names)
	case slices.ContainsFunc(s.names[index+1:], matches):
		return 0, fmt.Errorf("%s has more than one column %q: rename the others", s.file, name)
	}
	return index, nil
}
