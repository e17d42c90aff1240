package display

import (
	"fmt"
	"reflect"
	"strings"
)

// How much of a plain value is shown. More would only slow the browser.
const (
	maxElements  = 1000
	maxTextBytes = 32 << 10
	maxDepth     = 500
)

// Value shows any Go value as fmt does, with field names, and cuts a long one short.
func Value(value any) Bundle {
	var text string
	switch list := reflect.ValueOf(value); {
	case value == "":
		text = `""`
	case hasOwnText(value):
		text = fmt.Sprint(value)
	case nestsTooDeep(reflect.Indirect(list), 0):
		text = fmt.Sprintf("a %T that contains itself, or is nested more than %d deep", value, maxDepth)
	case list.Kind() == reflect.Slice && list.Len() > maxElements:
		head := strings.TrimSuffix(fmt.Sprintf("%+v", list.Slice(0, maxElements).Interface()), "]")
		text = fmt.Sprintf("%s … %d more]", head, list.Len()-maxElements)
	default:
		text = fmt.Sprintf("%+v", value)
	}
	if len(text) > maxTextBytes {
		text = fmt.Sprintf("%s… (%d more bytes; fmt.Println prints them)", strings.ToValidUTF8(text[:maxTextBytes], ""), len(text)-maxTextBytes)
	}
	return Text(text)
}

// nestsTooDeep follows what fmt follows. On a value that contains itself fmt overflows the stack, which would cost the user's variables.
func nestsTooDeep(value reflect.Value, depth int) bool {
	if depth > maxDepth {
		return true
	}
	if !value.IsValid() || value.CanInterface() && hasOwnText(value.Interface()) {
		return false
	}
	switch value.Kind() {
	case reflect.Interface:
		return nestsTooDeep(value.Elem(), depth+1)
	case reflect.Struct:
		for _, field := range value.Fields() {
			if nestsTooDeep(field, depth+1) {
				return true
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if value.Type().Elem().Kind() <= reflect.Complex128 { // numbers, of which there may be millions
			return false
		}
		for _, element := range value.Seq2() {
			if nestsTooDeep(element, depth+1) {
				return true
			}
		}
	}
	return false
}

func hasOwnText(value any) bool {
	switch value.(type) {
	case error, fmt.Stringer, fmt.Formatter:
		return true
	}
	return false
}
