package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Trace is the tensors kept from one run. It lives on the host, and outlives its model.
// A notebook shows it as a table of their statistics.
type Trace struct {
	Tokens []int    // the ids that were run; none in a trace of a VAE, whose tensors are [channels, height, width]
	Pieces []string // the text of each token

	kept trace.Trace
}

func newTrace(t *trace.Trace) *Trace {
	if t == nil {
		return nil
	}
	return &Trace{Tokens: t.Tokens, Pieces: t.Pieces, kept: *t}
}

func wrapTrace(t *trace.Trace, err error) (*Trace, error) { return newTrace(t), err }

// current returns the trace as its fields now describe it.
func (t *Trace) current() *trace.Trace {
	kept := t.kept
	kept.Tokens, kept.Pieces = t.Tokens, t.Pieces
	return &kept
}

var errNilTrace = errors.New("nothing was traced: give Generate or Chat the option Keep")

func (t *Trace) find(name string) (*runner.Record, error) {
	if t == nil {
		return nil, errNilTrace
	}
	return t.kept.Find(name)
}

// Names lists the trace's tensors in the order in which the model computed them.
func (t *Trace) Names() []string {
	if t == nil {
		return nil
	}
	return t.kept.Names()
}

// Get returns a tensor. Its first axis is the tokens, except that attention scores and probabilities are
// [heads, tokens, keys].
func (t *Trace) Get(name string) (*tensor.Tensor, error) {
	record, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return record.Tensor(), nil
}

// Positions says which tokens a tensor's rows belong to, as indices into Tokens. For a VAE it numbers the channels.
func (t *Trace) Positions(name string) ([]int, error) {
	record, err := t.find(name)
	if err != nil {
		return nil, err
	}
	if record.Layout == runner.ByPixel {
		return runner.Span(0, record.Shape.Last()), nil
	}
	return slices.Clone(record.Positions), nil
}

// String describes the trace in brief.
func (t *Trace) String() string { return t.current().String() }

// Save writes the trace as a safetensors file, which holds the token ids, and each tensor as Get returns it.
func (t *Trace) Save(file string) error {
	if t == nil {
		return errNilTrace
	}
	return t.current().Save(file)
}

// ReadTrace reads what Trace.Save or tools/trace_transformers.py wrote.
func ReadTrace(file string) (*Trace, error) { return wrapTrace(trace.Read(file)) }

// Trace runs a prompt, and keeps the tensors that match a pattern, such as "layer.*.q_rope logits". A star matches any
// run of characters, and spaces separate alternatives; Names lists what there is. Only as much of the model runs as
// those tensors need.
func (m *Model) Trace(ctx context.Context, prompt any, pattern string, options ...Option) (*Trace, error) {
	return within(m, "Trace", options, func(s *call.Settings) (*Trace, error) {
		return wrapTrace(trace.Run(ctx, m.model, prompt, pattern, s))
	})
}

// Logits returns the scores of the next token, [positions, vocabulary], at all of a prompt's positions or at those of
// Positions. Only those are computed, so Positions(-1) is the cheapest.
func (m *Model) Logits(ctx context.Context, prompt any, options ...Option) (*tensor.Tensor, error) {
	return predicting(m, "Logits", options, func(s *call.Settings) (*tensor.Tensor, error) {
		t, err := trace.Run(ctx, m.model, prompt, arch.Logits, s)
		if err != nil {
			return nil, err
		}
		return t.Records[0].Tensor(), nil
	})
}

// Cache runs a prompt, and reads back the caches that match a pattern, such as "layer.*.k_cache", as the device stores
// them. Each is [tokens, cache heads, head size]; that of a layer with a sliding window has only the window's tokens.
func (m *Model) Cache(ctx context.Context, prompt any, pattern string, options ...Option) (*Trace, error) {
	return within(m, "Cache", options, func(s *call.Settings) (*Trace, error) {
		return wrapTrace(trace.Caches(ctx, m.model, prompt, pattern, s))
	})
}

// Unembed turns rows of the residual stream, [..., width], into logits [..., vocabulary] with the model's final norm and
// output head. Of a layer's output that is the logit lens. The variant's patches and additions from
// final_norm on apply, and take a row's index for its position. Positions chooses among the rows of [tokens, width].
func (m *Model) Unembed(ctx context.Context, x *tensor.Tensor, options ...Option) (*tensor.Tensor, error) {
	return predicting(m, "Unembed", options, func(s *call.Settings) (*tensor.Tensor, error) {
		return trace.Unembed(ctx, m.model, x, s)
	})
}

// Reading is what one probe saw of one tensor at one token.
type Reading struct {
	ID       string // the probe's, if it has one
	Name     string // the tensor's
	Position int
	Dims     []int // indices into the token's row, laid flat
	Values   []float32
}

func (r Reading) String() string {
	line := fmt.Appendf(nil, "%s token %d:", r.Name, r.Position)
	if r.ID != "" {
		line = fmt.Appendf(nil, "%s %s", r.ID, line)
	}
	for i, dim := range r.Dims {
		line = fmt.Appendf(line, " %d=%.4f", dim, r.Values[i])
	}
	return string(line)
}

// Probe runs a prompt, and reads single values as Doppler's probes do. It takes their list,
// [{"stage", "layers", "tokens", "dims"}], or a config that has it under runtime.shared.debug.probes, as JSON text or
// the name of a file. With no layers a probe reads all of them, and with no tokens the first.
func (m *Model) Probe(ctx context.Context, prompt any, jsonOrFile string, options ...Option) ([]Reading, error) {
	return within(m, "Probe", options, func(s *call.Settings) ([]Reading, error) {
		readings, err := trace.Probe(ctx, m.model, prompt, jsonOrFile, s)
		return convert(readings, func(r trace.Reading) Reading { return Reading(r) }), err
	})
}
