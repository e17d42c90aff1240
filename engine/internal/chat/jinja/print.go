package jinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// text is Python's str.
func (r *run) text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case undefined:
		return ""
	}
	p := printer{run: r, comma: ", ", colon: ": "}
	p.print(value, "\n")
	return p.out.String()
}

func (r *run) join(items []any, separator string) string {
	texts, size := make([]string, len(items)), 0
	for i, item := range items {
		texts[i] = r.text(item)
		size += len(texts[i]) + len(separator)
	}
	r.allocate(size, 1)
	return strings.Join(texts, separator)
}

// toJSON is transformers' tojson filter, which is Python's json.dumps.
func (r *run) toJSON(value any, a arguments) string {
	given := a.bind("ensure_ascii indent separators sort_keys")
	p := printer{run: r, json: true, ascii: truth(or(given[0], false)), sorted: truth(or(given[3], false)), comma: ", ", colon: ": "}
	if indent := or(given[1], nil); indent != nil {
		p.multiline, p.indent, p.comma = true, r.indentation(indent), ","
	}
	if separators := or(given[2], nil); separators != nil {
		p.comma, p.colon = asString(r.item(separators, 0)), asString(r.item(separators, 1))
	}
	p.print(value, "\n")
	return p.out.String()
}

// indentation takes a string, or a number of spaces.
func (r *run) indentation(width any) string {
	if !is[string](width) {
		width = r.operate(" ", "*", width)
	}
	return asString(width)
}

// printer writes values as Python's repr does, or as JSON.
type printer struct {
	*run
	out                            strings.Builder
	json, ascii, sorted, multiline bool
	indent, comma, colon           string
}

func (p *printer) put(text string) { p.write(&p.out, text) }

// print writes a value. newline is a line break with the present indentation.
func (p *printer) print(value any, newline string) {
	p.enter()
	defer p.leave()
	switch v := value.(type) {
	case nil, bool:
		p.put(spellings[p.json][v])
	case int:
		p.put(strconv.Itoa(v))
	case float64:
		p.put(formatFloat(v))
	case string:
		p.quote(v)
	case list:
		p.each("[", v, "]", newline, p.print)
	case tuple:
		switch {
		case p.json:
			p.each("[", v, "]", newline, p.print)
		case len(v) == 1:
			p.each("(", v, ",)", newline, p.print)
		default:
			p.each("(", v, ")", newline, p.print)
		}
	case *dict:
		keys := v.keys
		if p.sorted {
			keys = slices.SortedFunc(slices.Values(keys), p.compare)
		}
		p.each("{", keys, "}", newline, func(key any, newline string) {
			if p.json && !is[string](key) {
				p.quote(p.toJSON(key, arguments{}))
			} else {
				p.print(key, newline)
			}
			p.put(p.colon)
			p.print(v.values[key], newline)
		})
	default:
		if p.json || !is[undefined](value) {
			fail("cannot write %s as text", describe(value))
		}
		p.put("Undefined")
	}
}

// spellings gives the constants in JSON (true) and in Python (false).
var spellings = map[bool]map[any]string{
	true:  {nil: "null", true: "true", false: "false"},
	false: {nil: "None", true: "True", false: "False"},
}

func (p *printer) each(opener string, items []any, closer, newline string, print func(any, string)) {
	p.allocate(len(newline)+len(p.indent), 1)
	inner := newline + p.indent
	p.put(opener)
	for i, item := range items {
		if i > 0 {
			p.put(p.comma)
		}
		if p.multiline {
			p.put(inner)
		}
		print(item, inner)
	}
	if p.multiline && len(items) > 0 {
		p.put(newline)
	}
	p.put(closer)
}

func (p *printer) quote(text string) {
	quote := '"'
	if !p.json && (!strings.Contains(text, "'") || strings.Contains(text, `"`)) {
		quote = '\''
	}
	p.step(len(text) / 4)
	p.put(string(quote))
	for _, r := range text {
		switch short := strings.IndexRune("\n\r\t\b\f", r); {
		case r == quote || r == '\\':
			p.put(`\` + string(r))
		case short >= 0 && (p.json || short < 3):
			p.put(`\` + "nrtbf"[short:short+1])
		case p.json && (r < ' ' || p.ascii && r > '~'):
			for _, unit := range utf16.AppendRune(nil, r) {
				p.put(fmt.Sprintf(`\u%04x`, unit))
			}
		case p.json || unicode.IsPrint(r):
			p.put(string(r))
		case r <= 0xff:
			p.put(fmt.Sprintf(`\x%02x`, r))
		default:
			p.put(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	p.put(string(quote))
}

func formatFloat(x float64) string {
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		fail("cannot write the number %v", x)
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

// percentFormat is Python's format % values, for %s, %d and %%.
func (r *run) percentFormat(format string, values []any) string {
	var out strings.Builder
	for {
		plain, rest, found := strings.Cut(format, "%")
		r.step(1)
		r.write(&out, plain)
		switch verb := rest[:min(1, len(rest))]; {
		case !found && len(values) == 0:
			return out.String()
		case verb == "%":
			r.write(&out, "%")
		case !found || len(values) == 0:
			fail("a format has too many or too few values")
		case verb == "s", verb == "d" && is[int](values[0]):
			r.write(&out, r.text(values[0]))
			values = values[1:]
		default:
			fail("the format %%%s is not supported for %s", verb, describe(values[0]))
		}
		format = rest[1:]
	}
}

// braceFormat is Python's format.format(arguments), for {}, {0} and {name}.
func (r *run) braceFormat(format string, a arguments) string {
	var out strings.Builder
	for next := 0; ; {
		r.step(1 + len(a.names))
		at := strings.IndexAny(format, "{}")
		if at < 0 {
			r.write(&out, format)
			return out.String()
		}
		r.write(&out, format[:at])
		brace, rest := format[at:at+1], format[at+1:]
		if strings.HasPrefix(rest, brace) {
			r.write(&out, brace)
			format = rest[1:]
			continue
		}
		field, rest, closed := strings.Cut(rest, "}")
		if field == "" {
			field, next = strconv.Itoa(next), next+1
		}
		value := absent
		if index, err := strconv.Atoi(field); err == nil && index >= 0 && index < len(a.values) {
			value = a.values[index]
		} else if index := slices.Index(a.names, field); index >= 0 {
			value = a.named[index]
		}
		if value == absent || brace != "{" || !closed {
			fail("the format field %.20q has no value or is not supported", field)
		}
		r.write(&out, r.text(value))
		format = rest
	}
}
