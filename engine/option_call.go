package engine

import (
	"errors"
	"fmt"
	"image"
	"math"
	"slices"
)

// request is the choices of one call. A nil pointer or slice, or a zero count, leaves the default.
type request struct {
	maxTokens                  int
	temperature, topP, penalty *float64
	topK, seed                 *int
	stops                      []string
	endTokens                  []int
	onText                     func(string)
	templateValues             map[string]any
	embedAs                    string
	pictures                   []image.Image

	keep              string
	layers, positions []int

	tolerance *float64
	steps     *int

	promptTokens, repeats int
	depth                 *int

	tileSide int
}

// MaxTokens is the most tokens to generate: by default what generation_config.json says, or 256. For Generate, Chat and Bench.
func MaxTokens(n int) Option {
	return count("MaxTokens", inSampling|inBench, n, 1, func(s *settings) *int { return &s.maxTokens })
}

// number declares an option that sets a finite number that is valid; rule says what that means.
func number(name string, calls call, value float64, valid bool, rule string, field func(*settings) **float64) Option {
	return option(name, calls, func(s *settings) error {
		if !valid || math.IsInf(float64(float32(value)), 0) {
			return fmt.Errorf("got %v, but it must be %s", value, rule)
		}
		*field(s) = &value
		return nil
	})
}

// natural declares an option that sets a number for which zero is a choice.
func natural(name string, calls call, n int, field func(*settings) **int) Option {
	return option(name, calls, func(s *settings) error {
		if n < 0 {
			return fmt.Errorf("got %d, but it must be at least 0", n)
		}
		*field(s) = &n
		return nil
	})
}

// Temperature divides the logits before sampling; 0 always takes the likeliest token. For Generate, Chat and Bench.
//
// Sampling follows the model's generation_config.json, and transformers where that is silent: it is greedy unless the file,
// Temperature, TopK or TopP asks for sampling, and then has temperature 1, top-k 50 and top-p 1.
func Temperature(t float64) Option {
	return number("Temperature", inSampling|inBench, t, t >= 0, "finite and at least 0", func(s *settings) **float64 { return &s.temperature })
}

// TopK samples among the k likeliest tokens; 0 is all of them. For Generate, Chat and Bench.
func TopK(k int) Option {
	return natural("TopK", inSampling|inBench, k, func(s *settings) **int { return &s.topK })
}

// TopP samples among the fewest likeliest tokens that have probability p together. For Generate, Chat and Bench.
func TopP(p float64) Option {
	return number("TopP", inSampling|inBench, p, p > 0 && p <= 1, "above 0 and at most 1", func(s *settings) **float64 { return &s.topP })
}

// RepetitionPenalty makes every token of the text so far, the prompt's too, less likely if it is above 1. For Generate, Chat and Bench.
func RepetitionPenalty(penalty float64) Option {
	return number("RepetitionPenalty", inSampling|inBench, penalty, float32(penalty) > 0, "finite and above 0",
		func(s *settings) **float64 { return &s.penalty })
}

// Seed makes sampling repeatable, and means the same on every backend. For Generate and Chat.
func Seed(seed int) Option {
	return option("Seed", inSampling, func(s *settings) error {
		s.seed = &seed
		return nil
	})
}

// Stop ends the text before the first of these strings, in place of any in generation_config.json. For Generate and Chat.
func Stop(texts ...string) Option {
	texts = append([]string{}, texts...)
	return option("Stop", inSampling, func(s *settings) error {
		if slices.Contains(texts, "") {
			return errors.New("a stop string is empty")
		}
		s.stops = texts
		return nil
	})
}

// EndTokens ends the text at any of these tokens, in place of the model's own; with none, no token ends it. For Generate and Chat.
func EndTokens(ids ...int) Option {
	ids = append([]int{}, ids...)
	return option("EndTokens", inSampling, func(s *settings) error {
		s.endTokens = ids
		return nil
	})
}

// OnText receives the text as it is generated, in whole characters, and never any of a stop string. For Generate and Chat.
func OnText(write func(text string)) Option {
	return option("OnText", inSampling, func(s *settings) error {
		s.onText = write
		return nil
	})
}

// TemplateValue sets a variable of the chat template, such as "enable_thinking". For Chat and ChatPrompt.
func TemplateValue(name string, value any) Option {
	return option("TemplateValue", inChat|inChatPrompt, func(s *settings) error {
		s.templateValues = with(s.templateValues, name, value)
		return nil
	})
}

// Keep traces the tensors that match a pattern in Generate and Chat, and chooses those to line up in Compare. Keeps add up.
func Keep(pattern string) Option {
	return option("Keep", inSampling|inCompare, func(s *settings) error {
		s.keep += " " + pattern
		return nil
	})
}

// Layers keeps tensors from these layers only; -1 is the last. For Trace, Cache and Compare, and with Keep.
func Layers(layers ...int) Option {
	return indices("Layers", inSampling|inTrace|inCache|inCompare, layers, func(s *settings) *[]int { return &s.layers })
}

// Positions keeps the rows of these tokens only, in this order; -1 is the last. For Logits and Trace, and with Keep.
func Positions(positions ...int) Option {
	return indices("Positions", inSampling|inLogits|inTrace, positions, func(s *settings) *[]int { return &s.positions })
}

func indices(name string, calls call, values []int, field func(*settings) *[]int) Option {
	values = slices.Clone(values)
	return option(name, calls, func(s *settings) error {
		if len(values) == 0 {
			return errors.New("the list is empty: leave the option out for all of them")
		}
		*field(s) = values
		return nil
	})
}

// Tolerance is the largest error that Compare and Check accept, relative to the largest value in a token's row. By default it is 1e-3,
// or 1e-2 for a value that the two sides may round to f16 differently.
func Tolerance(relative float64) Option {
	return number("Tolerance", inCompare|inCheck, relative, relative >= 0, "finite and at least 0", func(s *settings) **float64 { return &s.tolerance })
}

// Steps is the number of decode steps that Compare and Profile run; 4 by default.
func Steps(n int) Option {
	return natural("Steps", inCompare|inProfile, n, func(s *settings) **int { return &s.steps })
}

// PromptTokens is the length of the prompt that Bench and Check time, and that Plan is for.
func PromptTokens(n int) Option {
	return count("PromptTokens", inBench|inPlan|inCheck, n, 1, func(s *settings) *int { return &s.promptTokens })
}

// Depth is the number of tokens already in the cache when Bench or Check starts its clock.
// By default Bench has none, and Check as many as Bench's prompt.
func Depth(tokens int) Option {
	return natural("Depth", inBench|inCheck, tokens, func(s *settings) **int { return &s.depth })
}

// Repeats is the number of timed runs in Bench; 5 by default.
func Repeats(n int) Option {
	return count("Repeats", inBench, n, 1, func(s *settings) *int { return &s.repeats })
}

// first returns the first value that is stated, or else fallback.
func first[T any](fallback T, values ...*T) T {
	for _, value := range values {
		if value != nil {
			return *value
		}
	}
	return fallback
}
