package compare

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// A comparison goes by the tested side's names, and shows the given side's tensors under those of their counterparts.

// pairNames returns the candidate's counterpart of each of the reference's tensors that has one: the tensor that
// the map names, or else that of the same name, unless the map has given it to another.
func pairNames(ours, theirs []string, mapping map[string]string) (map[string]string, error) {
	pairs, takenBy := map[string]string{}, map[string]string{}
	for _, from := range slices.Sorted(maps.Keys(mapping)) {
		found, err := follow(from, mapping[from], ours, theirs)
		if err != nil {
			return nil, fmt.Errorf("MapNames: %w", err)
		}
		for _, pair := range found {
			name, target := pair[0], pair[1]
			if other, ok := pairs[name]; ok && other != target {
				return nil, fmt.Errorf("MapNames pairs %s with both %s and %s", name, other, target)
			}
			if other, ok := takenBy[target]; ok && other != name {
				return nil, fmt.Errorf("MapNames pairs both %s and %s with %s", other, name, target)
			}
			pairs[name], takenBy[target] = target, name
		}
	}
	for _, name := range ours {
		if pairs[name] == "" && takenBy[name] == "" && slices.Contains(theirs, name) {
			pairs[name] = name
		}
	}
	return pairs, nil
}

// follow returns the pairs that one entry of a map makes, of which there must be some.
func follow(from, to string, ours, theirs []string) (pairs [][2]string, err error) {
	if _, err := names.Match(from, ours); err != nil {
		return nil, fmt.Errorf("its keys are the reference's names, and there %w", err)
	}
	if _, err := names.Match(to, theirs); err != nil {
		return nil, fmt.Errorf("its values are the candidate's names, and there %w", err)
	}
	pattern, err := regexp.Compile("^" + strings.ReplaceAll(regexp.QuoteMeta(from), `\*`, "(.*?)") + "$")
	if err != nil {
		return nil, err
	}
	for _, name := range ours {
		stars := pattern.FindStringSubmatch(name)
		if stars == nil {
			continue
		}
		target := to
		for _, text := range stars[1:] {
			target = strings.Replace(target, "*", text, 1)
		}
		if slices.Contains(theirs, target) {
			pairs = append(pairs, [2]string{name, target})
		}
	}
	if pairs == nil {
		return nil, fmt.Errorf("%q and %q pair no tensors, since a * must stand for the same text in both", from, to)
	}
	return pairs, nil
}

func inverse(pairs map[string]string) map[string]string {
	inverse := map[string]string{}
	for from, to := range pairs {
		inverse[to] = from
	}
	return inverse
}

// alias has a side go by other names, given for each of its own that is to be compared.
func (s *side) alias(aliases map[string]string) {
	if s.Model != nil {
		s.aliases, s.owns = aliases, inverse(aliases)
		return
	}
	renamed := *s.Trace
	renamed.Records = nil
	for _, record := range s.Trace.Records {
		if alias, ok := aliases[record.Name]; ok {
			copied := *record
			copied.Name = alias
			renamed.Records = append(renamed.Records, &copied)
		}
	}
	s.Trace = &renamed
}

// own returns the side's name for a tensor of the comparison.
func (s *side) own(name string) string {
	if own, ok := s.owns[name]; ok {
		return own
	}
	return name
}

// aliased returns some of the side's rows under the comparison's name for them.
func (s *side) aliased(rows runner.Rows) runner.Rows {
	if alias, ok := s.aliases[rows.Name]; ok {
		rows.Name = alias
	}
	return rows
}
