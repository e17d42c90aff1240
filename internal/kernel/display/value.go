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
)

// Value shows any Go value as fmt does, with field names, and cuts a long one short.
func Value(value any) Bundle {
	var text string
	switch list := reflect.ValueOf(value); {
	case value == "":
		text = `""`
	case hasOwnText(value):
		text = fmt.Sprint(value)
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

func hasOwnText(value any) bool {
	switch value.(type) {
	case error, fmt.Stringer, fmt.Formatter:
		return true
	}
	return false
}
