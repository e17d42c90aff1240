package gguf

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// metadata is a file's keys and values. It keeps its first error, so that callers check once.
//
// A key that starts with a dot is one of the architecture's: ".block_count" is "llama.block_count" in a Llama.
type metadata struct {
	values       map[string]any
	architecture string
	read         map[string]bool
	err          error
}

func (m *metadata) fail(format string, args ...any) {
	if m.err == nil {
		m.err = fmt.Errorf(format, args...)
	}
}

func (m *metadata) full(key string) string {
	if key[0] == '.' {
		return m.architecture + key
	}
	return key
}

func (m *metadata) value(key string) any {
	m.read[m.full(key)] = true
	return m.values[m.full(key)]
}

func (m *metadata) has(key string) bool { return m.value(key) != nil }

func (m *metadata) refuse(key, wanted string) {
	if !m.has(key) {
		m.fail("its metadata lacks %s, which must be %s", m.full(key), wanted)
	}
	m.fail("its metadata has %s = %.80s, which must be %s", m.full(key), fmt.Sprint(m.value(key)), wanted)
}

func get[T any](m *metadata, key string, fallback T, wanted string) T {
	value, ok := m.value(key).(T)
	if ok {
		return value
	}
	if m.has(key) {
		m.refuse(key, wanted)
	}
	return fallback
}

func (m *metadata) text(key, fallback string) string { return get(m, key, fallback, "a string") }
func (m *metadata) texts(key string) []string        { return get[[]string](m, key, nil, "a list of strings") }
func (m *metadata) numbers(key string) []float64 {
	return get[[]float64](m, key, nil, "a list of numbers")
}

func (m *metadata) number(key string, fallback float64) float64 {
	return get(m, key, fallback, "a number")
}

func (m *metadata) flag(key string, fallback bool) bool {
	if !m.has(key) {
		return fallback
	}
	return m.number(key, 0) != 0
}

func (m *metadata) whole(key string, fallback int) int {
	return m.toWhole(key, m.number(key, float64(fallback)))
}

func (m *metadata) toWhole(key string, number float64) int {
	if number != math.Trunc(number) || number < 0 || number > math.MaxInt32 {
		m.refuse(key, "a whole number")
		return 0
	}
	return int(number)
}

// count returns a size that must be stated. It is at least 1 even after an error, so it can be divided by.
func (m *metadata) count(key string) int {
	n := m.whole(key, 0)
	if n == 0 {
		m.refuse(key, "a positive whole number")
	}
	return max(n, 1)
}

// perLayer reads a key that holds one number for all layers, or one for each.
func (m *metadata) perLayer(key string, layers, fallback int) []int {
	numbers, isList := m.value(key).([]float64)
	if !isList {
		return slices.Repeat([]int{m.whole(key, fallback)}, layers)
	}
	wholes := make([]int, layers)
	if len(numbers) < layers {
		m.refuse(key, "one number, or one for each layer")
		return wholes
	}
	for i := range wholes {
		wholes[i] = m.toWhole(key, numbers[i])
	}
	return wholes
}

// unread returns the architecture's keys that nothing has looked at.
func (m *metadata) unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.values)), func(key string) bool {
		return m.read[key] || !strings.HasPrefix(key, m.architecture+".")
	})
}
