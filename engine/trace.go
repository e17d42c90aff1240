package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Trace is the tensors kept from one run. It lives on the host, and outlives its model.
type Trace struct {
	Tokens []int    // all that were run; none in a trace of a VAE, whose tensors are [channels, height, width]
	Pieces []string // the text of each

	prompt  int // how many of Tokens ran in prefill
	records []*runner.Record
}

var errNilTrace = errors.New("nothing was traced: give Generate or Chat the option Keep")

// Names lists the trace's tensors in the order in which the model computed them.
func (t *Trace) Names() []string {
	if t == nil {
		return nil
	}
	names := make([]string, len(t.records))
	for i, record := range t.records {
		names[i] = record.Name
	}
	return names
}

// Get returns a tensor. Its first axis is the tokens, except that attention scores and probabilities are [heads, tokens, keys].
func (t *Trace) Get(name string) (*tensor.Tensor, error) {
	record, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return toTensor(record), nil
}

// Positions says which tokens a tensor's rows belong to, as indices into Tokens.
func (t *Trace) Positions(name string) ([]int, error) {
	record, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return slices.Clone(record.Positions), nil
}

func (t *Trace) String() string {
	const most = 8
	names := t.Names()
	if len(names) > most {
		names = append(names[:most-1], "…", names[len(names)-1])
	}
	if len(t.Tokens) == 0 {
		return fmt.Sprintf("a trace of a VAE with %d tensors: %s", len(t.records), strings.Join(names, ", "))
	}
	return fmt.Sprintf("a trace of %d tokens with %d tensors: %s", len(t.Tokens), len(t.records), strings.Join(names, ", "))
}

func (t *Trace) find(name string) (*runner.Record, error) {
	if t == nil {
		return nil, errNilTrace
	}
	if i := slices.IndexFunc(t.records, func(r *runner.Record) bool { return r.Name == name }); i >= 0 {
		return t.records[i], nil
	}
	return nil, fmt.Errorf("%q is not in %v", name, t)
}

// adopted returns a tensor over data, which nothing may write to again.
func adopted(data []float32, shape ...int) *tensor.Tensor {
	return adopt.Tensor(data, shape).(*tensor.Tensor)
}

func toTensor(record *runner.Record) *tensor.Tensor {
	x := adopted(record.Data, append([]int{len(record.Positions)}, record.Shape...)...)
	if record.ByKey {
		return x.Transpose(0, 1)
	}
	return x
}

// fromTensor undoes toTensor, but for the positions.
func fromTensor(name string, x *tensor.Tensor, byKey bool) *runner.Record {
	if byKey {
		x = x.Transpose(0, 1)
	}
	return &runner.Record{Name: name, Shape: x.Shape()[1:], ByKey: byKey, Data: x.Floats()}
}

func (m *Model) newTrace(tokens []int, prompt int, names []string, recorder *runner.Recorder) *Trace {
	t := &Trace{Tokens: slices.Clone(tokens), Pieces: m.Pieces(tokens), prompt: prompt}
	for _, name := range names {
		if record := recorder.Record(m.nodes[name], len(tokens)); len(record.Positions) > 0 {
			t.records = append(t.records, record)
		}
	}
	return t
}

// picked reports whether a tensor is computed only for the tokens that it is wanted for.
func (m *Model) picked(name string) bool { return m.nodes[name].Rows == graph.Picked }

// checkRoom refuses to keep more of some tensors, in a text of that length, than the host can hold.
func (m *Model) checkRoom(names []string, rows, length int) error {
	var bytes int64
	for _, name := range names {
		bytes += int64(4 * rows * m.nodes[name].Width(length))
	}
	what := names[0]
	if len(names) > 1 {
		what = fmt.Sprintf("%d tensors", len(names))
	}
	if err := host.CheckMemory(fmt.Sprintf("keeping %s for %d tokens", what, rows), bytes); err != nil {
		return fmt.Errorf("%w: keep fewer tensors, or fewer tokens with the option Positions", err)
	}
	return nil
}

// Trace runs a prompt, and keeps the tensors that match a pattern. In a pattern * matches any run of characters,
// and spaces separate alternatives. Only as much of the model runs as those tensors need.
func (m *Model) Trace(ctx context.Context, prompt any, pattern string, options ...Option) (*Trace, error) {
	s, err := m.begin(inTrace, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	names, err := m.choose(pattern, m.names, s.layers)
	if err != nil {
		return nil, err
	}
	return m.trace(ctx, prompt, names, s)
}

// Logits returns [positions, vocabulary] for a prompt: at all of its positions, or at those of Positions.
func (m *Model) Logits(ctx context.Context, prompt any, options ...Option) (*tensor.Tensor, error) {
	s, err := m.begin(inLogits, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	t, err := m.trace(ctx, prompt, []string{runner.Logits}, s)
	if err != nil {
		return nil, err
	}
	return t.Get(runner.Logits)
}

func (m *Model) trace(ctx context.Context, prompt any, names []string, s *settings) (*Trace, error) {
	m, ids, err := m.prompted(ctx, prompt, s)
	if err != nil {
		return nil, err
	}
	positions, err := resolve("position", s.positions, len(ids))
	if err != nil {
		return nil, err
	}
	if err := m.checkRoom(names, cmp.Or(len(positions), len(ids)), len(ids)); err != nil {
		return nil, err
	}
	recorder, sequence := runner.NewRecorder(positions, len(ids)), m.runner.Begin(s.warn)
	defer sequence.End()
	work := runner.Work{Keep: names, Stateless: true, Wants: recorder.Wants, Observe: recorder.Observe, Progress: s.reportTokens(len(ids))}
	if err := sequence.Feed(ctx, ids, work); err != nil {
		return nil, err
	}
	return m.newTrace(ids, len(ids), names, recorder), nil
}

// Cache runs a prompt, and reads back the caches that match a pattern, such as "layer.*.k_cache", as the device stores them.
// Each is [tokens, cache heads, head size]; that of a layer with a sliding window has only the window's tokens.
func (m *Model) Cache(ctx context.Context, prompt any, pattern string, options ...Option) (*Trace, error) {
	s, err := m.begin(inCache, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	var names []string
	caches := map[string]*graph.Cache{}
	for _, cache := range (&graph.Program{Nodes: m.graph.Nodes}).Caches() {
		names, caches[cache.Name] = append(names, cache.Name), cache
	}
	if names, err = m.choose(pattern, names, s.layers); err != nil {
		return nil, err
	}
	m, ids, err := m.prompted(ctx, prompt, s)
	if err != nil {
		return nil, err
	}
	sequence := m.runner.Begin(s.warn)
	defer sequence.End()
	work := runner.Work{Keep: []string{m.output()}, Wants: func(int) bool { return false }, Progress: s.reportTokens(len(ids))}
	if err := sequence.Feed(ctx, ids, work); err != nil {
		return nil, err
	}
	t := &Trace{Tokens: ids, Pieces: m.Pieces(ids), prompt: len(ids)}
	for _, name := range names {
		record, err := sequence.ReadCache(caches[name])
		if err != nil {
			return nil, err
		}
		t.records = append(t.records, record)
	}
	return t, nil
}

// Unembed turns rows of the residual stream, [..., width], into logits [..., vocabulary] with the model's final norm and
// output head. Of a layer's output that is the logit lens. Patches do not apply.
func (m *Model) Unembed(ctx context.Context, x *tensor.Tensor, options ...Option) (*tensor.Tensor, error) {
	s, err := m.begin(inUnembed, options)
	if err != nil {
		return nil, err
	}
	defer m.leave()
	if x == nil {
		return nil, errNilTensor
	}
	tail, err := m.runner.Tail(preFinalNorm)
	if err != nil {
		return nil, err
	}
	shape, width := x.Shape(), m.nodes[preFinalNorm].Last()
	if len(shape) == 0 || shape[len(shape)-1] != width || x.Len() == 0 {
		return nil, fmt.Errorf("the tensor has shape %v, but the residual stream has rows of %d", shape, width)
	}
	rows, logits := x.Len()/width, m.nodes[runner.Logits]
	if err := host.CheckMemory(fmt.Sprintf("unembedding %d rows", rows), int64(4*rows*logits.Last())); err != nil {
		return nil, fmt.Errorf("%w: give it fewer at a time", err)
	}
	values := x.Floats()
	recorder, sequence := runner.NewRecorder(nil, rows), tail.Begin(s.warn)
	defer sequence.End()
	err = sequence.Feed(ctx, make([]int, rows), runner.Work{
		Keep: []string{runner.Logits}, Observe: recorder.Observe,
		Inputs: func(from, to int) map[string][]float32 {
			return map[string][]float32{preFinalNorm: values[from*width : to*width]}
		},
	})
	if err != nil {
		return nil, err
	}
	shape[len(shape)-1] = logits.Last()
	return adopted(recorder.Record(logits, rows).Data, shape...), nil
}
