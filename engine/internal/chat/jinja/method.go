package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// method returns owner's method of that name, bound to it, or nil if there is none. The
// methods that would change a list or a dictionary are undefined, as in Jinja's sandbox.
func method(owner any, name string) any {
	switch o := owner.(type) {
	case string:
		if slices.Contains(stringMethods, name) {
			return function(func(r *run, a arguments) any { return r.callString(o, name, a) })
		}
	case *dict:
		switch name {
		case "get", "items", "keys", "values", "copy":
			return function(func(r *run, a arguments) any { return r.callDict(o, name, a) })
		case "pop", "popitem", "update", "setdefault", "clear":
			return undefined(name + ", which is not allowed")
		}
	case list, tuple:
		if name == "index" || name == "count" {
			return function(func(r *run, a arguments) any { return r.callList(r.items(o), name, a.bind("value")[0]) })
		}
	}
	return nil
}

func (r *run) callDict(d *dict, name string, a arguments) any {
	switch name {
	case "get":
		given := a.bind("key default")
		if value, found := d.get(given[0]); found {
			return value
		}
		return or(given[1], nil)
	case "items":
		return list(r.pairs(d))
	case "keys":
		return list(d.keys)
	case "values":
		return list(r.transform(d.keys, func(key any) any { return d.values[key] }))
	}
	return d // a copy of what cannot change
}

func (r *run) callList(items []any, name string, value any) int {
	matches := func(item any) bool { return r.equal(item, value) }
	if name == "count" {
		return len(r.keep(items, matches))
	}
	index := slices.IndexFunc(items, matches)
	if index < 0 {
		fail("the value is not in the list")
	}
	return index
}

var stringMethods = strings.Fields(`strip lstrip rstrip split rsplit splitlines startswith endswith removeprefix removesuffix
	replace join format count find rfind lower upper title capitalize isdigit isspace`)

func (r *run) callString(text, name string, a arguments) any {
	switch name {
	case "strip", "lstrip", "rstrip":
		return r.strip(text, name, or(a.bind("chars")[0], nil))
	case "split", "rsplit":
		given := a.bind("sep maxsplit")
		return anys(r.split(text, or(given[0], nil), asInt(or(given[1], -1)), name == "rsplit"))
	case "startswith", "endswith":
		return r.hasAffix(text, a.bind("affix")[0], name == "startswith")
	case "replace":
		given := a.bind("old new count")
		return r.replace(text, asString(given[0]), asString(given[1]), asInt(or(given[2], -1)))
	case "join":
		items := r.items(a.bind("items")[0])
		return r.join(r.transform(items, func(item any) any { return asString(item) }), text)
	case "format":
		return r.braceFormat(text, a)
	case "removeprefix", "removesuffix", "count", "find", "rfind":
		return search(text, name, asString(a.bind("text")[0]))
	}
	a.bind("")
	r.step(len(text) / 2)
	switch name {
	case "splitlines":
		return anys(r.lines(text))
	case "isdigit":
		return text != "" && strings.TrimFunc(text, unicode.IsDigit) == ""
	case "isspace":
		return text != "" && strings.TrimFunc(text, isSpace) == ""
	}
	r.allocate(len(text), 3)
	return changeCase(text, name)
}

func search(text, name, sought string) any {
	at := strings.Index(text, sought)
	switch name {
	case "removeprefix":
		return strings.TrimPrefix(text, sought)
	case "removesuffix":
		return strings.TrimSuffix(text, sought)
	case "count":
		return strings.Count(text, sought)
	case "rfind":
		at = strings.LastIndex(text, sought)
	}
	if at < 0 {
		return at
	}
	return utf8.RuneCountInString(text[:at])
}

func changeCase(text, name string) string {
	switch name {
	case "lower":
		return cases.Lower(language.Und).String(text)
	case "upper":
		return cases.Upper(language.Und).String(text)
	case "title":
		return capitalizeWords(text, func(r rune) bool { return !unicode.In(r, unicode.Lu, unicode.Ll, unicode.Lt) })
	}
	return capitalizeWords(text, func(rune) bool { return false })
}

func capitalizeWords(text string, separates func(rune) bool) string {
	starts := true
	return strings.Map(func(r rune) rune {
		changed := unicode.ToLower(r)
		if starts {
			changed = unicode.ToTitle(r)
		}
		starts = separates(r)
		return changed
	}, text)
}

func (r *run) strip(text, name string, characters any) string {
	unwanted := isSpace
	if characters != nil {
		set := asString(characters)
		unwanted = func(c rune) bool {
			r.step(1 + len(set)/bytesPerStep)
			return strings.ContainsRune(set, c)
		}
	}
	if name != "rstrip" {
		text = strings.TrimLeftFunc(text, unwanted)
	}
	if name != "lstrip" {
		text = strings.TrimRightFunc(text, unwanted)
	}
	return text
}

func (r *run) hasAffix(text string, affix any, prefix bool) bool {
	choices, ok := affix.(tuple)
	if !ok {
		choices = tuple{affix}
	}
	return slices.ContainsFunc(choices, func(choice any) bool {
		sought := asString(choice)
		r.step(1 + len(sought)/bytesPerStep)
		return prefix && strings.HasPrefix(text, sought) || !prefix && strings.HasSuffix(text, sought)
	})
}

func (r *run) replace(text, old, replacement string, limit int) string {
	r.allocate(len(text), 1)
	r.allocate(strings.Count(text, old), 1+len(replacement))
	return strings.Replace(text, old, replacement, limit)
}

// split cuts at most limit times, unless limit is negative. With no separator it cuts at runs of white space.
func (r *run) split(text string, separator any, limit int, fromRight bool) []string {
	if fromRight {
		r.allocate(len(text), 10)
		if separator != nil {
			separator = reversed(asString(separator))
		}
		parts := r.split(reversed(text), separator, limit, false)
		for i, part := range parts {
			parts[i] = reversed(part)
		}
		slices.Reverse(parts)
		return parts
	}
	if separator == "" {
		fail("cannot split at an empty separator")
	}
	var parts []string
	for {
		r.allocate(1, bytesPerItem)
		var at, size int
		if separator != nil {
			at, size = strings.Index(text, asString(separator)), len(asString(separator))
		} else if text = strings.TrimLeftFunc(text, isSpace); text != "" {
			at = strings.IndexFunc(text, isSpace)
		} else {
			return parts
		}
		if at < 0 || len(parts) == limit {
			return append(parts, text)
		}
		parts, text = append(parts, text[:at]), text[at+size:]
	}
}

func reversed(text string) string {
	runes := []rune(text)
	slices.Reverse(runes)
	return string(runes)
}

var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\v", "\n", "\f", "\n",
	"\x1c", "\n", "\x1d", "\n", "\x1e", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// lines is Python's splitlines.
func (r *run) lines(text string) []string {
	r.allocate(len(text), 1)
	lines := r.split(lineBreaks.Replace(text), "\n", -1, false)
	if last := len(lines) - 1; lines[last] == "" {
		return lines[:last]
	}
	return lines
}
