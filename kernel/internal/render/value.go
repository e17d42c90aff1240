// Package render shows the Go values that no extension knows.
package render

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/dopplernb/dopplernb/kernel/display"
)

// How much of a plain value is shown. More would only slow the browser.
const (
	maxElements  = 1000
	maxTextBytes = 32 << 10
)

// What is given to fmt, which builds the whole text before any can be cut. On a value that
// contains itself it overflows the stack, and on a vast one runs out of memory: either would cost the user's variables.
const (
	maxDepth = 500
	maxParts = 5_000_000
)

var (
	errTooDeep  = fmt.Errorf("contains itself, or is nested more than %d deep", maxDepth)
	errTooLarge = fmt.Errorf("has more than %d elements: show a part of it", maxParts)
)

// Value shows any Go value as fmt does, with field names, and cuts a long one short.
func Value(value any) display.Bundle {
	var text string
	switch list := reflect.ValueOf(value); {
	case value == "":
		text = `""`
	case hasOwnText(value):
		text = fmt.Sprint(value)
	case list.Kind() == reflect.Func && !list.IsNil():
		text = fmt.Sprintf("a %T", value)
	case list.Kind() == reflect.Chan && !list.IsNil():
		text = fmt.Sprintf("a %T that holds %d of %d", value, list.Len(), list.Cap())
	case list.Kind() == reflect.Slice && list.Len() > maxElements:
		var shown bool
		if text, shown = format(list.Slice(0, maxElements).Interface()); shown {
			text = fmt.Sprintf("%s … %d more]", strings.TrimSuffix(text, "]"), list.Len()-maxElements)
		}
	default:
		text, _ = format(value)
	}
	if len(text) > maxTextBytes {
		text = fmt.Sprintf("%s… (%d more bytes; fmt.Println prints them)", strings.ToValidUTF8(text[:maxTextBytes], ""), len(text)-maxTextBytes)
	}
	return display.Text(text)
}

// format returns fmt's text, or else says why the value is not shown.
func format(value any) (text string, shown bool) {
	if err := new(survey).visit(reflect.Indirect(reflect.ValueOf(value)), 0); err != nil {
		return fmt.Sprintf("a %T that %v", value, err), false
	}
	return fmt.Sprintf("%+v", value), true
}

// survey follows what fmt follows, and counts the parts that it would print.
type survey struct{ parts int }

func (s *survey) visit(value reflect.Value, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if !value.IsValid() || value.CanInterface() && hasOwnText(value.Interface()) {
		return nil
	}
	switch value.Kind() {
	case reflect.Interface:
		return s.visit(value.Elem(), depth+1)
	case reflect.Struct:
		s.parts += value.NumField()
		for index := range value.NumField() {
			if err := s.visit(value.Field(index), depth+1); err != nil {
				return err
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if s.parts += value.Len(); s.parts > maxParts || value.Type().Elem().Kind() <= reflect.Complex128 { // numbers have no parts
			break
		}
		for _, element := range value.Seq2() {
			if err := s.visit(element, depth+1); err != nil {
				return err
			}
		}
	}
	if s.parts > maxParts {
		return errTooLarge
	}
	return nil
}

func hasOwnText(value any) bool {
	switch value.(type) {
	case error, fmt.Stringer, fmt.Formatter:
		return true
	}
	return false
}
