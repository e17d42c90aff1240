// Package quantity writes large numbers for people, alike in displays and on the command line.
package quantity

import (
	"fmt"
	"strings"
)

// Bytes writes a size, such as "269 MB".
func Bytes(bytes int64) string { return Scaled(float64(bytes), "B") }

// Scaled writes a quantity to three digits, with a metric prefix.
func Scaled(v float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for len(prefixes) > 1 && v >= 999.5 {
		v, prefixes = v/1000, prefixes[1:]
	}
	if v >= 999.5 { // past the last prefix, where three digits would need an exponent
		return fmt.Sprintf("%.0f %s%s", v, prefixes[0], unit)
	}
	return strings.TrimSpace(fmt.Sprintf("%.3g %s%s", v, prefixes[0], unit))
}

// Counted writes a number with its noun, such as "1 prompt" or "2 prompts".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
