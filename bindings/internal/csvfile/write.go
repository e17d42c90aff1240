// Package csvfile writes tables for spreadsheets, and reads the files that those save.
package csvfile

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

var (
	// formula matches what a spreadsheet may run. It looks past apostrophes, so that guarding can be undone.
	formula = regexp.MustCompile(`^'*(\s*[=+\-@]|[\t\r])`)
	// negative matches a number as Go prints it.
	negative = regexp.MustCompile(`^-(\d+(\.\d+)?([eE][+-]?\d+)?|Inf)$`)
)

// Record spells values as fields. Numbers get all their digits, and text that a spreadsheet would take for a formula
// gets an apostrophe before it.
func Record[T any](values []T) []string {
	fields := make([]string, len(values))
	for i, value := range values {
		field := strings.ToValidUTF8(fmt.Sprint(value), "\uFFFD") // a token may be part of a character
		switch any(value).(type) {
		case float32, float64:
			field = strings.TrimPrefix(field, "+") // of +Inf
		}
		if needsGuard(field) {
			field = "'" + field
		}
		fields[i] = field
	}
	return fields
}

// Write saves records.
func Write(file string, records [][]string) error {
	return atomicfile.Write(file, func(w io.Writer) error { return csv.NewWriter(w).WriteAll(records) })
}

func needsGuard(field string) bool { return formula.MatchString(field) && !negative.MatchString(field) }

// unguard takes off the apostrophe that Record puts on.
func unguard(field string) string {
	if text, found := strings.CutPrefix(field, "'"); found && needsGuard(text) {
		return text
	}
	return field
}
