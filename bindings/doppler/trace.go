package doppler

import (
	"errors"

	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// Trace is the named tensors kept from one run. It shows as a table of their statistics.
type Trace struct {
	// Tokens are the ids that were run, and Pieces their texts.
	Tokens []int
	Pieces []string
	trace  *engine.Trace
}

// Reading is what one probe saw at one token.
type Reading = engine.Reading

func wrapTrace(t *engine.Trace) *Trace {
	if t == nil {
		return nil
	}
	return &Trace{Tokens: t.Tokens, Pieces: t.Pieces, trace: t}
}

func (t *Trace) unwrap() *engine.Trace {
	if t == nil {
		panic(errors.New("the Trace is nil: a generation has one only if it was given Keep(pattern)"))
	}
	return t.trace
}

// Trace runs a prompt, and keeps the tensors whose names match a pattern, such as "layer.*.q_rope logits".
// A star matches any run of characters, and spaces separate patterns. Names lists what there is.
//
// Options: Layers, Positions.
func (m *Model) Trace(prompt any, pattern string, options ...Option) *Trace {
	return wrapTrace(must(m.model.Trace(Context(), prompt, pattern, reporting("Trace", options)...)))
}

// Cache runs a prompt, and returns what the caches whose names match a pattern then hold, such as "layer.0.k_cache".
func (m *Model) Cache(prompt any, pattern string, options ...Option) *Trace {
	return wrapTrace(must(m.model.Cache(Context(), prompt, pattern, reporting("Cache", options)...)))
}

// Probe runs a prompt, and reads single values as a list of Doppler's probes asks: JSON with stage, layers, tokens and dims, or its file.
func (m *Model) Probe(prompt any, probes string, options ...Option) []Reading {
	return must(m.model.Probe(Context(), prompt, probes, reporting("Probe", options)...))
}

// ReadTrace reads a trace that Save wrote, or that was written from a transformers model.
func ReadTrace(file string) *Trace { return wrapTrace(must(engine.ReadTrace(file))) }

// Names lists the trace's tensors, in the order they were computed.
func (t *Trace) Names() []string { return t.unwrap().Names() }

// Get returns one tensor. Its first axis is the tokens, but attn_scores and attn_probs are [heads, tokens, keys].
func (t *Trace) Get(name string) *Tensor { return must(t.unwrap().Get(name)) }

// Positions says which tokens a tensor's rows belong to.
func (t *Trace) Positions(name string) []int { return must(t.unwrap().Positions(name)) }

// Save writes the tensors and the token ids to a .safetensors file.
func (t *Trace) Save(file string) { check(t.unwrap().Save(file)) }

// String describes the trace in brief.
func (t *Trace) String() string { return t.unwrap().String() }

// Attention draws a traced attention map, such as "layer.3.attn_probs", labelled with tokens: the heads given, or all.
func (t *Trace) Attention(name string, heads ...int) *Figure {
	return must(view.Attention(t.unwrap(), name, heads))
}

// TopTokens tabulates the k likeliest tokens of logits, for each of their positions.
func (m *Model) TopTokens(logits *Tensor, k int) *Figure {
	return must(view.TopTokens(m.model, logits, k))
}

// LogitLens tabulates the token that each layer's output would predict, at each position of a prompt.
//
// Options: Layers, Positions.
func (m *Model) LogitLens(prompt any, options ...Option) *Figure {
	return must(view.LogitLens(Context(), m.model, m.Trace(prompt, "layer.*.layer_out", options...).trace))
}
