package jsonfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/suggest"
)

// Unknown is a field that nothing reads.
type Unknown struct {
	Place, Name string
	// Meant is the missing field of which Name is a misspelling, if there is one.
	Meant string
	known []string
}

func (u Unknown) Error() string {
	text := fmt.Sprintf("%s has the unknown field %q", describe(u.Place), u.Name)
	if u.Meant != "" {
		return fmt.Sprintf("%s, and no %q", text, u.Meant)
	}
	return text + "; its fields are " + strings.Join(u.known, ", ")
}

// DecodeWritten is Decode for JSON that people write, where a slip must not pass for another request.
// It refuses a null in a list, which would be read as 0, and a field that is given two values.
// It returns the fields that value has no place for, but for comments and those that are harmless.
func DecodeWritten(data []byte, value any, harmless ...string) ([]Unknown, error) {
	if err := Decode(data, value); err != nil {
		return nil, err
	}
	c := &checker{harmless: slices.Concat(harmless, comments)}
	err := c.check(bytes.TrimSpace(trimMark(data)), reflect.TypeOf(value), "")
	return c.unknown, err
}

// DecodeStrictly is DecodeWritten that refuses unknown fields too.
func DecodeStrictly(data []byte, value any, harmless ...string) error {
	unknown, err := DecodeWritten(data, value, harmless...)
	if err == nil && unknown != nil {
		return unknown[0]
	}
	return err
}

// Tolerate refuses a misspelt field, and gives warnings for a few of the other unknown ones, which may be another program's.
func Tolerate(unknown []Unknown) (warnings []string, err error) {
	const mostWarnings = 8
	warned := map[string]bool{}
	for _, field := range unknown {
		if field.Meant != "" {
			return nil, field
		}
		if !warned[field.Name] && len(warned) < mostWarnings {
			warned[field.Name] = true
			warnings = append(warnings, "ignores a field: "+field.Error())
		}
	}
	return warnings, nil
}

// comments are what people write where JSON has no comments. So is any field that starts with one of commentMarks.
var comments = []string{"comment", "comments", "description", "note", "notes"}

const commentMarks = "_$#/"

// checker walks JSON beside the type that it was decoded into, so it meets no fault of syntax or type.
type checker struct {
	harmless []string
	unknown  []Unknown
}

func (c *checker) check(data json.RawMessage, typ reflect.Type, place string) error {
	switch kind := typ.Kind(); {
	case string(data) == "null" || typ == reflect.TypeFor[json.RawMessage]():
		return nil
	case kind == reflect.Pointer:
		return c.check(data, typ.Elem(), place)
	case kind == reflect.Slice:
		return c.checkList(data, typ.Elem(), place)
	case kind == reflect.Struct || kind == reflect.Map:
		return c.checkObject(data, typ, place)
	}
	return nil
}

func (c *checker) checkList(data json.RawMessage, element reflect.Type, place string) error {
	var items []json.RawMessage
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	for i, item := range items {
		place := fmt.Sprintf("%s[%d]", place, i)
		if string(item) == "null" {
			return fmt.Errorf("%s is null", describe(place))
		}
		if err := c.check(item, element, place); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkObject(data json.RawMessage, typ reflect.Type, place string) error {
	members, err := readMembers(data)
	if err != nil {
		return err
	}
	fields := fieldsOf(typ)
	known := slices.Sorted(maps.Keys(fields))
	given := map[string]json.RawMessage{}
	var unknown []string
	for _, m := range members {
		if typ.Kind() == reflect.Map {
			fields[m.name] = typ.Elem()
		} else if i := slices.IndexFunc(known, foldsTo(m.name)); i >= 0 {
			m.name = known[i]
		} else {
			unknown = append(unknown, m.name)
			continue
		}
		if earlier, ok := given[m.name]; ok && !bytes.Equal(earlier, m.value) {
			return fmt.Errorf("%s has two values for %q", describe(place), m.name)
		}
		given[m.name] = m.value
		if err := c.check(m.value, fields[m.name], strings.TrimPrefix(place+"."+m.name, ".")); err != nil {
			return err
		}
	}
	missing := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return given[name] != nil })
	for _, name := range unknown {
		if strings.IndexAny(name, commentMarks) != 0 && !slices.ContainsFunc(c.harmless, foldsTo(name)) {
			meant := suggest.Misspelt(name, missing)
			c.unknown = append(c.unknown, Unknown{Place: place, Name: name, Meant: meant, known: known})
		}
	}
	return nil
}

// foldsTo matches names as encoding/json does.
func foldsTo(name string) func(string) bool {
	return func(other string) bool { return strings.EqualFold(name, other) }
}

type member struct {
	name  string
	value json.RawMessage
}

// readMembers keeps an object's order and its repeated names, which a map would lose.
func readMembers(object json.RawMessage) ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var members []member
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{name: fmt.Sprint(name)}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}

// fieldsOf gives the types of a struct's fields, by their names in JSON. A map has none.
func fieldsOf(typ reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if typ.Kind() != reflect.Struct {
		return fields
	}
	for _, field := range reflect.VisibleFields(typ) {
		if field.IsExported() && !field.Anonymous {
			tagged, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			fields[cmp.Or(tagged, strings.ToLower(field.Name[:1])+field.Name[1:])] = field.Type
		}
	}
	return fields
}

func describe(place string) string {
	if strings.HasPrefix(place, "[") {
		return "the list's item " + place
	}
	return cmp.Or(place, "the top level")
}
