package jinja

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// arguments are those of one call.
type arguments struct {
	values []any
	names  []string
	named  []any
}

// absent stands for an argument that was not given.
var absent any = struct{}{}

func or(argument, fallback any) any {
	if argument == absent {
		return fallback
	}
	return argument
}

// bind returns one value, or absent, for each of the parameters, which have spaces between them.
func (a arguments) bind(parameters string) []any {
	names := strings.Fields(parameters)
	if len(a.values) > len(names) {
		fail("%d arguments were given where at most %d are supported", len(a.values), len(names))
	}
	bound := slices.Repeat([]any{absent}, len(names))
	copy(bound, a.values)
	for i, name := range a.names {
		at := slices.Index(names, name)
		if at < 0 || bound[at] != absent {
			fail("the argument %s is repeated or not supported", name)
		}
		bound[at] = a.named[i]
	}
	return bound
}

var globals = map[string]function{
	"dict":      func(r *run, a arguments) any { return r.makeDict(a) },
	"namespace": func(r *run, a arguments) any { return namespace{r.makeDict(a)} },
	"range":     makeRange,
	"raise_exception": func(r *run, a arguments) any {
		fail("%.2000s", r.text(a.bind("message")[0]))
		return nil
	},
	"strftime_now": func(r *run, a arguments) any { return r.strftime(asString(a.bind("format")[0]), time.Now()) },
}

func (r *run) makeDict(a arguments) *dict {
	d := r.newDict()
	source := or(arguments{values: a.values}.bind("source")[0], list{})
	if other, ok := source.(*dict); ok {
		source = list(r.pairs(other))
	}
	for _, pair := range r.items(source) {
		both := r.items(pair)
		if len(both) != 2 {
			fail("a dictionary is made of pairs")
		}
		d.put(r, both[0], both[1])
	}
	for i, name := range a.names {
		d.put(r, name, a.named[i])
	}
	return d
}

const maxRange = 100_000 // items, as in Jinja's sandbox

// counting holds the numbers below maxRange, rising and falling. The usual ranges are parts of these, so they cost nothing to make.
var counting = sync.OnceValues(func() (rising, falling list) {
	rising = make(list, maxRange)
	for i := range rising {
		rising[i] = i
	}
	falling = slices.Clone(rising)
	slices.Reverse(falling)
	return rising, falling
})

func makeRange(r *run, a arguments) any {
	given := a.bind("start stop step")
	if given[1] == absent {
		given[0], given[1] = 0, given[0]
	}
	start, stop, step := asInt(given[0]), asInt(given[1]), asInt(or(given[2], 1))
	switch rising, falling := counting(); {
	case step == 0:
		fail("a range's step cannot be zero")
	case step == 1 && 0 <= start && start <= stop && stop <= maxRange:
		return rising[start:stop]
	case step == -1 && -1 <= stop && stop <= start && start < maxRange:
		return falling[maxRange-1-start : maxRange-1-stop]
	}
	var items list
	for at := start; step > 0 && at < stop || step < 0 && at > stop; at += step {
		if len(items) == maxRange {
			fail("a range may have at most %d items", maxRange)
		}
		r.allocate(1, bytesPerItem)
		items = append(items, at)
	}
	return items
}

var timeLayouts = map[byte]string{
	'a': "Mon", 'A': "Monday", 'b': "Jan", 'B': "January", 'd': "02", 'e': "_2", 'F': "2006-01-02", 'H': "15", 'I': "03",
	'j': "002", 'm': "01", 'M': "04", 'p': "PM", 'S': "05", 'T': "15:04:05", 'y': "06", 'Y': "2006", '%': "%",
}

func (r *run) strftime(format string, now time.Time) string {
	var out strings.Builder
	for {
		plain, rest, _ := strings.Cut(format, "%")
		r.step(4)
		r.write(&out, plain)
		rest, unpadded := strings.CutPrefix(rest, "-")
		if rest == "" {
			return out.String()
		}
		layout, ok := timeLayouts[rest[0]]
		if !ok {
			fail("the time format %%%c is not supported", rest[0])
		}
		field := now.Format(layout)
		if number, err := strconv.Atoi(strings.TrimSpace(field)); err == nil && unpadded {
			field = strconv.Itoa(number)
		}
		r.write(&out, field)
		format = rest[1:]
	}
}
