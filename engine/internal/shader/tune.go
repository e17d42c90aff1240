package shader

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Knob is a constant that tuning may set, and the values to try. A header states one as "//! tune LANES 16 32 64".
type Knob struct {
	Name   string
	Values []float64 // true is 1
	line   int
}

// mostKnobValues is far more than a sweep has time for.
const mostKnobValues = 64

// Knobs lists what the header lets tuning set.
func (k *Kernel) Knobs() []Knob { return k.knobs }

func (k *Kernel) addKnob(text string, line int) error {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	switch {
	case len(words) < 2:
		return errors.New(`a tune line has a constant and the values to try, as in "//! tune LANES 16 32 64"`)
	case len(words) > 1+mostKnobValues:
		return fmt.Errorf("a tune line has at most %d values, not %d", mostKnobValues, len(words)-1)
	case slices.ContainsFunc(k.knobs, func(other Knob) bool { return other.Name == words[0] }):
		return fmt.Errorf("%s has a tune line already", words[0])
	}
	knob := Knob{Name: words[0], line: line}
	for _, word := range words[1:] {
		value, err := strconv.ParseFloat(strings.TrimRight(word, "uif"), 64)
		if word == "true" || word == "false" {
			value, err = Number(Of(word == "true")), nil
		}
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("the values to try for %s are numbers, true or false, not %q", knob.Name, word)
		}
		if !slices.Contains(knob.Values, value) {
			knob.Values = append(knob.Values, value)
		}
	}
	k.knobs = append(k.knobs, knob)
	return nil
}

// checkKnobs refuses a tune line for anything but an override with a default, or with a value that it cannot hold.
func (k *Kernel) checkKnobs() error {
	for _, knob := range k.knobs {
		i := slices.IndexFunc(k.constants, func(c declared) bool { return c.name == knob.Name })
		if i < 0 || !k.constants[i].override || !k.constants[i].hasDefault {
			return k.fault(knob.line, "%s cannot be tuned, since it is no override with a default", knob.Name)
		}
		for _, value := range knob.Values {
			if _, _, ok := convert(Of(value), k.constants[i].kind); !ok {
				return k.fault(knob.line, "%s cannot be %v", knob.Name, value)
			}
		}
	}
	return nil
}

var sizeAttribute = regexp.MustCompile(`@\s*workgroup_size\s*\(([^@{};]*)\)`)

// Invocations is the size of the module's largest workgroup, as far as the host can work that out.
func (m *Module) Invocations() int {
	constants, most := newLayouts(m.Source), 0
	for _, match := range sizeAttribute.FindAllStringSubmatch(m.Source, -1) {
		const huge = 1 << 20
		product := 1
		for _, side := range splitTop(match[1], "(", ")") {
			if count, err := constants.count(side, 0); err == nil {
				product = min(product*min(count, huge), huge)
			}
		}
		most = max(most, product)
	}
	return most
}
