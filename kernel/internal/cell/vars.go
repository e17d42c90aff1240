package cell

import (
	"fmt"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxElements   = 8
	maxCharacters = 80
	maxNesting    = 3
)

// Var describes a variable.
type Var struct{ Name, Type, Value string }

// Vars lists the variables by name. Values are short, and are left out while a cell runs, since it may be changing them.
func (s *Session) Vars() (vars []Var) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.scope.Objects)) {
		if variable, ok := s.scope.Objects[name].(*types.Var); ok {
			described := Var{Name: name, Type: s.typeText(variable.Type())}
			if s.running == 0 {
				described.Value = summarize(s.compiler.Variable(variable), 0)
			}
			vars = append(vars, described)
		}
	}
	return vars
}

// summarize writes a value in bounded time. It calls no method that a cell could have written, and does not enter maps,
// where meeting a goroutine that writes to one would end the process.
func summarize(value reflect.Value, nesting int) string {
	if value.CanInterface() && (value.Type() == reflect.TypeFor[time.Time]() || value.Type() == reflect.TypeFor[time.Duration]()) {
		return fmt.Sprint(value)
	}
	switch kind := value.Kind(); {
	case kind == reflect.String:
		return strconv.Quote(shorten(value.String()))
	case kind == reflect.Bool:
		return strconv.FormatBool(value.Bool())
	case value.CanInt():
		return fmt.Sprint(value.Int())
	case value.CanUint():
		return fmt.Sprint(value.Uint())
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'g', -1, value.Type().Bits())
	case value.CanComplex():
		return strconv.FormatComplex(value.Complex(), 'g', -1, value.Type().Bits())
	case kind != reflect.Struct && kind != reflect.Array && value.IsNil():
		return "nil"
	case kind == reflect.Map || kind == reflect.Chan:
		return fmt.Sprintf("(length %d)", value.Len())
	case nesting >= maxNesting || kind == reflect.Func || kind == reflect.UnsafePointer:
		return "..."
	case kind == reflect.Interface:
		return summarize(value.Elem(), nesting)
	case kind == reflect.Pointer:
		return "&" + summarize(value.Elem(), nesting+1)
	case kind == reflect.Struct:
		return "{" + list(value.NumField(), func(i int) string {
			return value.Type().Field(i).Name + ":" + summarize(value.Field(i), nesting+1)
		}) + "}"
	}
	return "[" + list(value.Len(), func(i int) string { return summarize(value.Index(i), nesting+1) }) + "]"
}

func list(length int, element func(int) string) string {
	var parts []string
	for size := 0; len(parts) < min(length, maxElements) && size < maxCharacters; size += len(parts[len(parts)-1]) {
		parts = append(parts, element(len(parts)))
	}
	if len(parts) < length {
		parts = append(parts, fmt.Sprintf("... %d more", length-len(parts)))
	}
	return strings.Join(parts, " ")
}

func shorten(text string) string {
	if len(text) <= maxCharacters {
		return text
	}
	return strings.ToValidUTF8(text[:maxCharacters], "") + "..."
}
