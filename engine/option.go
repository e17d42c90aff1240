package engine

import (
	"errors"
	"fmt"
	"strings"
)

// Option changes how a model is loaded or run. A call refuses an option that does not apply to it.
type Option struct {
	name  string
	calls call // those that take it
	apply func(*settings) error
}

// call is a set of the functions that take options.
type call uint

const (
	inLoad call = 1 << iota
	inWith
	inGenerate
	inChat
	inChatPrompt
	inLogits
	inTrace
	inCache
	inProbe
	inUnembed
	inEmbed
	inCompare
	inProfile
	inBench
	inPlan
	inCheck
	inDecode

	inVariant  = inLoad | inWith
	inSampling = inGenerate | inChat
	inAny      = ^call(0)
)

var callNames = []string{
	"Load", "With", "Generate", "Chat", "ChatPrompt", "Logits", "Trace", "Cache", "Probe", "Unembed", "Embed",
	"Compare", "Profile", "Bench", "Plan", "Check", "Decode, Encode",
}

func (c call) String() string {
	var names []string
	for i, name := range callNames {
		if c&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// settings is what options write to: a variant's lasting choices, and those of one call.
type settings struct {
	variant
	request
}

// option declares an option, and the calls that take it.
func option(name string, calls call, apply func(*settings) error) Option {
	return Option{name: name, calls: calls, apply: apply}
}

// take applies options in order, so that a later one wins.
func (s *settings) take(in call, options []Option) error {
	for _, o := range options {
		if o.apply == nil {
			return errors.New("an Option is empty: make it with a function such as MaxTokens")
		}
		if o.calls&in == 0 {
			return fmt.Errorf("the option %s does not apply to %v: give it to %v", o.name, in, o.calls)
		}
		if err := o.apply(s); err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		}
	}
	return nil
}

// count declares an option that sets a number, which must be at least least.
func count(name string, calls call, n, least int, field func(*settings) *int) Option {
	return option(name, calls, func(s *settings) error {
		if n < least {
			return fmt.Errorf("got %d, but it must be at least %d", n, least)
		}
		*field(s) = n
		return nil
	})
}
