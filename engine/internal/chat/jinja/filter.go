package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// filter is `value | name(a)`.
func (r *run) filter(name string, value any, a arguments) any {
	r.enter()
	defer r.leave()
	if text, ok := value.(string); ok {
		r.step(len(text) / bytesPerStep)
	}
	switch name {
	case "default", "d":
		given := a.bind("default_value boolean")
		if is[undefined](value) || truth(or(given[1], false)) && !truth(value) {
			return or(given[0], "")
		}
		return value
	case "length", "count":
		size, ok := length(value)
		if !ok {
			fail("%s has no length", describe(value))
		}
		return size
	case "tojson":
		return r.toJSON(value, a)
	case "int", "float":
		return convertNumber(name, value, a.bind("default")[0])
	case "abs":
		if r.compare(value, 0) < 0 {
			return r.operate(0, "-", value)
		}
		return value
	case "items":
		if is[undefined](value) {
			return generator{}
		}
		return generator(r.pairs(as[*dict](value, "a dictionary")))
	case "dictsort":
		given := a.bind("case_sensitive by reverse")
		by := slices.Index([]string{"key", "value"}, asString(or(given[1], "key")))
		return r.sorted(r.pairs(as[*dict](value, "a dictionary")), r.sortKey(by, given[0]), given[2])
	case "string", "safe", "trim", "lower", "upper", "capitalize", "title", "replace", "indent", "format":
		return r.filterText(name, r.text(value), a)
	case "reverse":
		if text, ok := value.(string); ok {
			return r.slice(text, nil, nil, -1)
		}
		return generator(r.items(r.slice(list(r.items(value)), nil, nil, -1)))
	case "list", "first", "last", "join", "sort", "unique", "min", "max", "sum":
		return r.filterItems(name, r.items(value), a)
	case "map", "select", "reject", "selectattr", "rejectattr":
		if !truth(value) {
			return generator{}
		}
		if name == "map" {
			return generator(r.transform(r.items(value), r.mapper(a)))
		}
		return generator(r.keep(r.items(value), r.selector(name, a.values)))
	}
	fail("the filter %q is not supported", name)
	return nil
}

func (r *run) filterText(name, text string, a arguments) any {
	switch name {
	case "string", "safe":
		return text
	case "trim":
		return r.callString(text, "strip", a)
	case "title": // unlike the method, which starts a word after anything that is no letter
		r.allocate(len(text), 2)
		return capitalizeWords(text, func(c rune) bool { return isSpace(c) || strings.ContainsRune("-({[<", c) })
	case "replace":
		given := a.bind("old new count")
		return r.replace(text, r.text(given[0]), r.text(given[1]), asInt(or(given[2], -1)))
	case "format":
		return r.percentFormat(text, a.values)
	case "indent":
		given := a.bind("width first blank")
		indent, lines := r.indentation(or(given[0], 4)), r.lines(text+"\n")
		r.allocate(len(lines), len(indent))
		for i, line := range lines {
			if i == 0 && truth(or(given[1], false)) || i > 0 && (line != "" || truth(or(given[2], false))) {
				lines[i] = indent + line
			}
		}
		return r.join(anys(lines), "\n")
	}
	return r.callString(text, name, a)
}

func convertNumber(name string, value, fallback any) any {
	number, ok := toFloat(value)
	if text, isText := value.(string); isText {
		parsed, err := strconv.ParseFloat(strings.TrimFunc(text, isSpace), 64)
		number, ok = parsed, err == nil
	}
	switch {
	case is[undefined](value):
		fail("cannot make a number of %s", describe(value))
	case !ok && fallback != absent:
		return fallback
	case name == "float":
		return number
	}
	return calculate(math.Trunc(number), "+", 0, true)
}

func (r *run) filterItems(name string, items []any, a arguments) any {
	switch name {
	case "list":
		return list(items)
	case "first":
		return r.item(list(items), 0)
	case "last":
		return r.item(list(items), -1)
	case "join":
		given := a.bind("d attribute")
		return r.join(r.transform(items, r.getter(given[1])), r.text(or(given[0], "")))
	case "sort":
		given := a.bind("reverse case_sensitive attribute")
		return r.sorted(items, r.sortKey(given[2], given[1]), given[0])
	case "sum":
		given := a.bind("attribute start")
		total := or(given[1], 0)
		for _, item := range r.transform(items, r.getter(given[0])) {
			total = r.operate(total, "+", item)
		}
		return total
	}
	given := a.bind("case_sensitive attribute")
	key := r.sortKey(given[1], given[0])
	if name != "unique" {
		return r.item(r.sorted(items, key, name == "max"), 0)
	}
	seen := r.newDict()
	return generator(r.keep(items, func(item any) bool {
		before := len(seen.keys)
		seen.put(r, key(item), nil)
		return len(seen.keys) > before
	}))
}

func (r *run) transform(items []any, change func(any) any) []any {
	r.allocate(len(items), bytesPerItem)
	changed := make([]any, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}

// getter returns the function that follows a path such as "function.name" or 0 into an item.
func (r *run) getter(path any) func(any) any {
	var keys []any
	if text, ok := path.(string); ok {
		keys = r.transform(anys(r.split(text, ".", -1, false)), func(key any) any {
			if index, err := strconv.Atoi(asString(key)); err == nil {
				return index
			}
			return key
		})
	} else if or(path, nil) != nil {
		keys = []any{path}
	}
	return func(item any) any {
		for _, key := range keys {
			r.step(1)
			item = r.item(item, key)
		}
		return item
	}
}

func (r *run) sortKey(path, caseSensitive any) func(any) any {
	get := r.getter(path)
	return func(item any) any {
		key := get(item)
		if text, ok := key.(string); ok {
			if r.step(len(text) / bytesPerStep); !truth(or(caseSensitive, false)) {
				return r.callString(text, "lower", arguments{})
			}
		}
		return key
	}
}

func (r *run) sorted(items []any, key func(any) any, reverse any) list {
	keyed := r.transform(items, func(item any) any { return [2]any{key(item), item} })
	slices.SortStableFunc(keyed, func(a, b any) int {
		if truth(or(reverse, false)) {
			a, b = b, a
		}
		return r.compare(a.([2]any)[0], b.([2]any)[0])
	})
	return r.transform(keyed, func(pair any) any { return pair.([2]any)[1] })
}

// mapper returns what the map filter applies: another filter, or the taking of an attribute.
func (r *run) mapper(a arguments) func(any) any {
	if len(a.values) > 0 {
		name := asString(a.values[0])
		a.values = a.values[1:]
		return func(item any) any { return r.filter(name, item, a) }
	}
	given := a.bind("attribute default")
	get := r.getter(given[0])
	return func(item any) any {
		if item = get(item); is[undefined](item) && or(given[1], nil) != nil {
			return given[1]
		}
		return item
	}
}

// selector returns the condition of select, reject, selectattr or rejectattr.
func (r *run) selector(name string, values []any) func(any) bool {
	get := r.getter(nil)
	if strings.HasSuffix(name, "attr") {
		if len(values) == 0 {
			fail("%s needs an attribute's name", name)
		}
		get, values = r.getter(values[0]), values[1:]
	}
	wanted := strings.HasPrefix(name, "select")
	return func(item any) bool {
		if item = get(item); len(values) == 0 {
			return truth(item) == wanted
		}
		if text, ok := item.(string); ok {
			r.step(len(text) / bytesPerStep)
		}
		return r.test(asString(values[0]), item, values[1:]) == wanted
	}
}
