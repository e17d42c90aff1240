package render

import (
	"errors"
	"image"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/dopplernb/dopplernb/kernel/display"
)

func TestPlainValues(t *testing.T) {
	for want, value := range map[string]any{
		"two\nlines":     "two\nlines",
		`""`:             "",
		"<nil>":          nil,
		"{Name:a Age:2}": struct{ Name, Age any }{"a", 2},
		"1.5s":           1500 * time.Millisecond,
		"broken":         errors.New("broken"),
		"map[a:[1 2]]":   map[string][]int{"a": {1, 2}},

		"[" + strings.Repeat("0 ", 1000) + "… 999000 more]":                          make([]float32, 1_000_000),
		strings.Repeat("€", 10922) + "… (27232 more bytes; fmt.Println prints them)": strings.Repeat("€", 20000),
	} {
		assert.Equal(t, map[string]any{display.MIMEText: want}, Value(value).Data)
	}
}

func TestAValueThatContainsItselfIsDescribed(t *testing.T) {
	list, table := make([]any, 1), map[string]any{}
	list[0], table["self"] = list, table
	for _, value := range []any{list, table, &struct{ hidden any }{list}} {
		assert.Contains(t, Value(value).Data[display.MIMEText], "contains itself")
	}
	type node struct{ next *node }
	ring := &node{}
	ring.next = ring
	assert.Contains(t, Value(ring).Data[display.MIMEText], "&{next:0x", "fmt does not follow inner pointers")
}

func TestAVastValueIsDescribed(t *testing.T) {
	rows := slices.Repeat([][]float32{make([]float32, 10_000)}, 100_000)
	for _, value := range []any{rows, &struct{ weights [][]float32 }{rows}, map[string]any{"w": rows}} {
		assert.Regexp(t, `^a .* that has more than 5000000 elements: show a part of it$`, Value(value).Data[display.MIMEText])
	}
}

func TestAnEmptyPictureIsDescribed(t *testing.T) {
	data := Image(image.NewGray(image.Rectangle{})).Data
	assert.NotContains(t, data, display.MIMEPNG)
	assert.Contains(t, data[display.MIMEText], "image 0×0 (not shown")
}
