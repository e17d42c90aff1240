package jinja

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A value is nil (None), bool, int, float64, string, *loop, or one of these. Only a namespace can change.
type (
	undefined string // names what is missing
	list      []any
	tuple     []any
	generator []any // what map and select give: always true, and without a length
	function  func(*run, arguments) any
	namespace struct{ *dict }
	dict      struct {
		keys   []any
		values map[any]any
	}
)

func (r *run) newDict() *dict {
	r.allocate(8, bytesPerItem)
	return &dict{values: map[any]any{}}
}

func (d *dict) get(key any) (any, bool) {
	switch key.(type) {
	case nil, bool, int, float64, string, undefined:
		value, ok := d.values[key]
		return value, ok
	}
	fail("%s cannot be a key", describe(key))
	return nil, false
}

func (d *dict) put(r *run, key, value any) {
	if _, known := d.get(key); !known {
		r.allocate(2, bytesPerItem)
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

func (r *run) pairs(d *dict) []any {
	r.allocate(len(d.keys), 2*bytesPerItem)
	pairs := make([]any, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = tuple{key, d.values[key]}
	}
	return pairs
}

// fromJSON reads a value that encoding/json has just written, so reading cannot fail.
func (r *run) fromJSON(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	if number, ok := token.(json.Number); ok {
		return parseNumber(number.String())
	}
	if token != json.Delim('[') && token != json.Delim('{') {
		return token
	}
	items := list{}
	for decoder.More() {
		items = append(items, r.fromJSON(decoder))
	}
	if closer, _ := decoder.Token(); closer == json.Delim(']') {
		return items
	}
	d := r.newDict()
	for pair := range slices.Chunk(items, 2) {
		d.put(r, pair[0], pair[1])
	}
	return d
}

func parseNumber(text string) any {
	if whole, err := strconv.Atoi(text); err == nil {
		return whole
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		fail("the number %s is out of range", text)
	}
	return number
}

func describe(value any) string {
	switch v := value.(type) {
	case undefined:
		return "an undefined value (" + string(v) + ")"
	case nil:
		return "None"
	case bool:
		return "a boolean"
	case int, float64:
		return "a number"
	case string:
		return "a string"
	case list, tuple:
		return "a list"
	case generator:
		return "a generator"
	case *dict:
		return "a dictionary"
	}
	return "an object"
}

// as returns value as a T, which a message calls what.
func as[T any](value any, what string) T {
	result, ok := value.(T)
	if !ok {
		fail("expected %s but found %s", what, describe(value))
	}
	return result
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func asString(value any) string { return as[string](value, "a string") }
func asInt(value any) int       { return as[int](numeric(value), "a whole number") }

// numeric makes a boolean the number that it is in Python.
func numeric(value any) any {
	switch value {
	case true:
		return 1
	case false:
		return 0
	}
	return value
}

func toFloat(value any) (float64, bool) {
	if whole, ok := numeric(value).(int); ok {
		return float64(whole), true
	}
	number, ok := value.(float64)
	return number, ok
}

// isSpace is Python's, which counts the four ASCII separators.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

func truth(value any) bool {
	if number, ok := toFloat(value); ok {
		return number != 0
	}
	if text, ok := value.(string); ok {
		return text != ""
	}
	size, ok := length(value)
	return value != nil && (!ok || size > 0)
}

func length(value any) (int, bool) {
	switch v := value.(type) {
	case undefined:
		return 0, true
	case string:
		return utf8.RuneCountInString(v), true
	case *dict:
		return len(v.keys), true
	}
	items, ok := sequence(value)
	return len(items), ok
}

func sequence(value any) ([]any, bool) {
	if items, ok := value.(tuple); ok {
		return items, true
	}
	items, ok := value.(list)
	return items, ok
}

// like returns items as a value of the same kind as model: a string, a tuple or a list.
func (r *run) like(model any, items []any) any {
	switch model.(type) {
	case string:
		return r.join(items, "")
	case tuple:
		return tuple(items)
	}
	return list(items)
}

// items returns what a loop over value visits. The result must not be changed.
func (r *run) items(value any) []any {
	items, ok := sequence(value)
	switch v := value.(type) {
	case undefined:
	case generator:
		items = v
	case *dict:
		items = v.keys
	case string:
		r.allocate(len(v), bytesPerItem)
		return anys(strings.Split(v, ""))
	default:
		if !ok {
			fail("cannot loop over %s", describe(value))
		}
	}
	r.step(len(items))
	return items
}

func anys(texts []string) list {
	items := make(list, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}

func (r *run) keep(items []any, wanted func(any) bool) []any {
	r.allocate(len(items), 16)
	return slices.DeleteFunc(slices.Clone(items), func(item any) bool { return !wanted(item) })
}

// attribute is owner.name, which prefers a method to an item.
func (r *run) attribute(owner any, name string) any {
	switch o := owner.(type) {
	case undefined:
		fail("cannot take %s of %s", name, describe(owner))
	case *loop:
		return o.attribute(name)
	case namespace:
		owner = o.dict
	default:
		if bound := method(owner, name); bound != nil {
			return bound
		}
	}
	if d, ok := owner.(*dict); ok {
		if value, found := d.get(name); found {
			return value
		}
	}
	return undefined(name)
}

// item is owner[key], which prefers an item to a method.
func (r *run) item(owner, key any) any {
	if d, ok := owner.(*dict); ok {
		if value, found := d.get(key); found {
			return value
		}
	}
	if name, ok := key.(string); ok {
		return r.attribute(owner, name)
	}
	if is[undefined](owner) {
		fail("cannot take an item of %s", describe(owner))
	}
	index, isIndex := numeric(key).(int)
	size, _ := length(owner)
	if !isIndex || is[*dict](owner) || index < -size || index >= size {
		return undefined("a missing item")
	}
	index = (index + size) % size
	if text, ok := owner.(string); ok {
		r.step(len(text) / 4)
		return string([]rune(text)[index])
	}
	items, _ := sequence(owner)
	return items[index]
}

func (r *run) slice(owner, start, stop, stride any) any {
	if text, ok := owner.(string); ok {
		r.allocate(len(text), 1)
		r.step(len(text) / 4)
		return string(sliced([]rune(text), start, stop, stride))
	}
	items, ok := sequence(owner)
	if !ok {
		fail("cannot slice %s", describe(owner))
	}
	r.allocate(len(items), 16)
	return r.like(owner, sliced(items, start, stop, stride))
}

func sliced[T any](items []T, start, stop, stride any) []T {
	step := 1
	if stride != nil {
		if step = min(max(asInt(stride), -len(items)-1), len(items)+1); step == 0 {
			fail("a slice's step cannot be zero")
		}
	}
	from, to := 0, len(items)
	if step < 0 {
		from, to = len(items)-1, -1
	}
	low, high := min(from, to), max(from, to)
	bound := func(value any, fallback int) int {
		if value == nil {
			return fallback
		}
		index := asInt(value)
		if index < 0 {
			index += len(items)
		}
		return min(max(index, low), high)
	}
	var result []T
	for at, end := bound(start, from), bound(stop, to); (end-at)*step > 0; at += step {
		result = append(result, items[at])
	}
	return result
}
