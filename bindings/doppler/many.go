package doppler

import (
	"iter"

	"github.com/dopplernb/dopplernb/engine"
)

// Traces is a trace for each of many prompts, and indexed like any slice.
type Traces []*Trace

func each[From, To any](values []From, one func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = one(value)
	}
	return converted
}

func wrapTraces(ts engine.Traces) Traces   { return each(ts, wrapTrace) }
func unwrapTraces(ts Traces) engine.Traces { return each(ts, unwrapTrace) }

// Stack returns a tensor of every trace, [prompts, ...]. They must have the same shape, as with Positions(-1).
func (ts Traces) Stack(name string) *Tensor { return must(unwrapTraces(ts).Stack(name)) }

// Concat returns the rows of a tensor in every trace, end to end: [all their tokens, ...].
func (ts Traces) Concat(name string) *Tensor { return must(unwrapTraces(ts).Concat(name)) }

// Mean returns a trace of the means over the prompts, row by row, as a source for From and PatchEach. The traces must
// have as many rows as each other. It has the first one's Tokens and positions.
func (ts Traces) Mean() *Trace { return wrapTrace(must(unwrapTraces(ts).Mean())) }

// Save writes the traces as one safetensors file, which ReadTraces reads.
func (ts Traces) Save(file string) { check(unwrapTraces(ts).Save(file)) }

// String describes the traces in brief.
func (ts Traces) String() string { return unwrapTraces(ts).String() }

// traceEachInCell gives each with its index: for i, t := range m.TraceEach(texts, pattern) { ... }
func (m *Model) traceEachInCell(prompts any, pattern string, options ...Option) iter.Seq2[int, *Trace] {
	return func(yield func(int, *Trace) bool) {
		index := 0
		for t, err := range unwrapModel(m).TraceEach(Context(), prompts, pattern, reporting("TraceEach", options)...) {
			if !yield(index, wrapTrace(must(t, err))) {
				return
			}
			index++
		}
	}
}

// generateAllInCell shows a progress bar, and prints no text.
func (m *Model) generateAllInCell(prompts any, options ...Option) []*Generation {
	return each(must(unwrapModel(m).GenerateAll(Context(), prompts, reporting("GenerateAll", options)...)), wrapGeneration)
}

func (m *Model) chatAllInCell(prompts any, options ...Option) []*Generation {
	return each(must(unwrapModel(m).ChatAll(Context(), prompts, reporting("ChatAll", options)...)), wrapGeneration)
}

// unwrapped returns a model, a trace or traces as package engine has them, and any other value as it is.
func unwrapped(value any) any {
	switch value := value.(type) {
	case *Model:
		return unwrapModel(value)
	case *Trace:
		return unwrapTrace(value)
	case Traces:
		return unwrapTraces(value)
	case []*Trace:
		return unwrapTraces(value)
	}
	return value
}
