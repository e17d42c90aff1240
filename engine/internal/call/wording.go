package call

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Miscounted is the error for something that has a number of entries, but not one for each prompt.
func Miscounted(what string, entries int, noun string, prompts int) error {
	return fmt.Errorf("%s has %s, but the call has %s",
		what, quantity.Counted(entries, noun), quantity.Counted(prompts, "prompt"))
}

var ourPackages = regexp.MustCompile(`\b(engine|doppler|tensor|chat)\.|github\.com/dopplernb/[\w/]+\.`)

// TypeOf names a value's type for a message. Ours go without their package, which cells and programs call differently.
func TypeOf(value any) string { return ourPackages.ReplaceAllString(fmt.Sprintf("%T", value), "") }

// Spelled writes a list as the arguments of a call, or only counts it if it is long.
func Spelled(list []int, noun string) string {
	const most = 6
	if len(list) > most {
		return quantity.Counted(len(list), noun)
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(list), "[]"), " ", ", ")
}
