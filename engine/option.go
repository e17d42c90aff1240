package engine

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Option changes how a model is loaded or run. A later one wins, but Heads, By and InPhase may be given only once.
// The last line of an option's documentation lists the calls that take it, and any other refuses it.
type Option struct {
	name  string
	apply func(*call.Settings) error
}

// String names the option, and the calls that take it.
func (o Option) String() string {
	calls := callsOf[o.name]
	switch len(calls) {
	case 0:
		return "an empty Option"
	case len(callsOf["Quiet"]):
		calls = []string{"every call"}
	}
	return fmt.Sprintf("the option %s, for %s", o.name, strings.Join(calls, ", "))
}

// take applies a call's options in order.
func take(s *call.Settings, in string, options []Option) error {
	for _, o := range options {
		if o.apply == nil {
			return errors.New("an Option is empty: make it with a function such as MaxTokens")
		}
		if calls := callsOf[o.name]; !slices.Contains(calls, in) {
			return fmt.Errorf("the option %s does not apply to %s: give it to %s", o.name, in, strings.Join(calls, ", "))
		}
		if err := o.apply(s); err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		}
	}
	return nil
}

// option declares an option that sets something, unless its arguments have a fault.
func option(name string, fault error, set func(*call.Settings)) Option {
	return Option{name, func(s *call.Settings) error {
		if fault == nil {
			set(s)
		}
		return fault
	}}
}

// unless is the fault of arguments that are not ok.
func unless(ok bool, format string, arguments ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, arguments...)
}

func atLeast(n, least int) error {
	return unless(n >= least, "got %d, but it must be at least %d", n, least)
}

// finite is the fault of a number that is not valid, or too large for a float32; rule says what valid means.
func finite(value float64, valid bool, rule string) error {
	return unless(valid && !math.IsInf(float64(float32(value)), 0), "got %v, but it must be %s", value, rule)
}

// with returns a copy of a map with one more entry.
func with[V any](old map[string]V, key string, value V) map[string]V {
	entries := maps.Collect(maps.All(old))
	entries[key] = value
	return entries
}

// Progress is the state of a download, or of a run that takes several batches.
type Progress struct {
	Task        string // a file's name, or such as "prefill", "embedding" or "patching"
	Unit        string // "bytes", "tokens", "prompts", "runs", "patches", "tiles" or "pixels"
	Done, Total int64  // Total is zero while an iterator's length is not known
}

// OnProgress reports long jobs. Given to Load or With it lasts, and given to any other call it is for that call.
//
// For every call.
func OnProgress(report func(Progress)) Option {
	return option("OnProgress", nil, func(s *call.Settings) {
		s.OnProgress = nil
		if report != nil {
			s.OnProgress = func(p runner.Progress) { report(Progress(p)) }
		}
	})
}

// OnWarning receives what is worth knowing but is no error, such as an f16 overflow that was redone in f32.
// Given to Load or With it lasts, and given to any other call it is for that call.
//
// For every call.
func OnWarning(warn func(message string)) Option {
	return option("OnWarning", nil, func(s *call.Settings) { s.OnWarning = warn })
}

// Quiet stops a call from showing its text and its progress as it goes.
//
// For every call.
func Quiet() Option {
	return option("Quiet", nil, func(s *call.Settings) { s.OnText, s.OnProgress = nil, nil })
}
