package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

const defaultSteps = 4

// Subject is one side of a comparison: a *Model, a *VAE or a *Trace.
type Subject interface {
	// Names lists the tensors that it has.
	Names() []string
	// rowShape is the shape of one token's part of a tensor, with graph.Keys for an axis of keys.
	rowShape(name string) []int
}

func (m *Model) rowShape(name string) []int { return m.nodes[name].Shape }

func (t *Trace) rowShape(name string) []int {
	record, _ := t.find(name) // it is one of Names
	if record.ByKey {
		return []int{record.Shape[0], graph.Keys}
	}
	return record.Shape
}

// Compare runs a prompt and then some decode steps through two models, and lines their tensors up by name. Either may be
// a trace, such as tools/trace_transformers.py writes; the prompt is then nil, or gives the trace's own tokens.
//
// The candidate runs twice: freely, for the error that accumulates, and with each tensor put back to the reference's value,
// for the error of each op alone. Fused kernels run as they always do. Decode steps are fed the reference's greedy tokens,
// or a trace's last ones. Attention scores and probabilities and head_out are compared only if Keep, a patch or a trace has them.
//
// For VAEs the prompt is a picture or latents, as for VAE.Trace, and an error is relative to its tensor's largest value.
//
// An error means that nothing could be concluded. Runs that differ give a Comparison that is not OK.
func Compare(ctx context.Context, reference, candidate Subject, prompt any, options ...Option) (*Comparison, error) {
	if isVAE(reference) || isVAE(candidate) {
		return compareVAEs(ctx, reference, candidate, prompt, options)
	}
	p, s := &pairing{}, &settings{}
	for _, subject := range []Subject{reference, candidate} {
		if m, ok := subject.(*Model); ok {
			if err := m.enter(); err != nil {
				return nil, err
			}
			defer m.leave()
			p.models, s.variant = append(p.models, m), m.variant
		} else if t, _ := subject.(*Trace); t != nil {
			if len(t.Tokens) == 0 {
				return nil, errors.New("a trace of a VAE can be compared only with a VAE")
			}
			p.traces = append(p.traces, t)
		} else {
			return nil, errors.New("one side of the comparison is nil")
		}
	}
	_, referenceRuns := reference.(*Model)
	p.swapped = referenceRuns && len(p.traces) == 1
	if err := s.take(inCompare, options); err != nil {
		return nil, err
	}
	if err := p.settleTokens(ctx, prompt, s); err != nil {
		return nil, err
	}
	if err := p.settleNames(reference, candidate, s); err != nil {
		return nil, err
	}
	if err := p.run(ctx, s); err != nil {
		return nil, err
	}
	return p.conclude(s)
}

// settleTokens finds the one text that both sides run, and where its decode steps begin.
func (p *pairing) settleTokens(ctx context.Context, prompt any, s *settings) error {
	var texts [][]int
	for _, t := range p.traces {
		texts = append(texts, t.Tokens)
	}
	if prompt == nil && len(texts) > 0 {
		prompt = texts[0]
	}
	if ids, ok := prompt.([]int); ok {
		texts = append(texts, ids)
	} else if len(p.models) == 0 {
		return errors.New("two traces have no tokenizer: give nil as the prompt")
	}
	steps, room := first(defaultSteps, s.steps), 1<<31
	for i := range p.models {
		m, ids, err := p.models[i].prompted(ctx, prompt, s)
		if err != nil {
			return err
		}
		p.models[i] = m
		if texts, room = append(texts, ids), min(room, m.context()-len(ids)); len(m.phases()) == 1 {
			steps = 0
		}
	}
	p.tokens = slices.Clone(texts[0])
	for _, other := range texts {
		if at := runner.SharedPrefix(p.tokens, other); !slices.Equal(p.tokens, other) {
			return fmt.Errorf("the two sides have different token ids from position %d on, %v against %v: give both the same ids as an []int, or a trace's with a nil prompt",
				at, p.tokens[at:min(at+8, len(p.tokens))], other[at:min(at+8, len(other))])
		}
	}
	p.prompt = len(p.tokens)
	switch {
	case len(p.traces) == 0:
		p.steps = min(steps, room)
	case s.steps == nil && p.traces[0].prompt < len(p.tokens) || len(p.models) == 0:
		p.steps = len(p.tokens) - p.traces[0].prompt
	default:
		p.steps = min(steps, len(p.tokens)-1)
		if s.steps == nil {
			p.steps = min(steps, len(p.tokens)/2)
		}
	}
	if len(p.traces) > 0 {
		p.prompt -= p.steps
	}
	if s.steps != nil && *s.steps != p.steps {
		return fmt.Errorf("Steps(%d) is not possible: these tokens, the context and the models allow %d", *s.steps, p.steps)
	}
	return nil
}

// settleNames finds the tensors to compare.
func (p *pairing) settleNames(reference, candidate Subject, s *settings) (err error) {
	ours, theirs := reference.Names(), candidate.Names()
	order := theirs // a model's own order is the one in which faults arise
	if p.swapped {
		order = ours
	}
	common := slices.DeleteFunc(slices.Clone(order), func(name string) bool { return !slices.Contains(ours, name) || !slices.Contains(theirs, name) })
	if len(common) == 0 {
		return fmt.Errorf("the two sides have no tensor names in common: the reference has %v…, and the candidate %v…", ours[:min(3, len(ours))], theirs[:min(3, len(theirs))])
	}
	if len(p.traces) != 1 && len(ours)+len(theirs) > 2*len(common) || len(p.traces) == 1 && len(p.traces[0].records) > len(common) {
		p.notes = append(p.notes, fmt.Sprintf("%d names are in common, of the reference's %d and the candidate's %d", len(common), len(ours), len(theirs)))
	}
	if s.keep == "" && len(p.traces) == 0 {
		common = slices.DeleteFunc(common, func(name string) bool {
			return slices.Contains(longForms, stage(name)) && !slices.ContainsFunc(p.models, func(m *Model) bool {
				return slices.ContainsFunc(m.runner.Changes, func(c runner.Change) bool { return c.Name == name })
			})
		})
	}
	if len(p.models) == 0 && s.layers != nil {
		return errors.New("the option Layers needs a model: choose among two traces' tensors with Keep")
	}
	if p.names, err = match(cmp.Or(s.keep, "*"), common); len(p.models) > 0 {
		p.names, err = p.models[0].choose(cmp.Or(s.keep, "*"), common, s.layers)
	}
	if err != nil {
		return err
	}
	if slices.Contains(common, runner.Logits) && !slices.Contains(p.names, runner.Logits) {
		p.names = append(p.names, runner.Logits)
	}
	p.shapes = map[string]*graph.Node{}
	for _, name := range p.names {
		a, b := &graph.Node{Shape: reference.rowShape(name)}, &graph.Node{Shape: candidate.rowShape(name)}
		if a.Width(1) != b.Width(1) || a.Width(2) != b.Width(2) {
			return fmt.Errorf("%s has rows of %v in the reference, but %v in the candidate: choose tensors of equal shapes with Keep", name, a.Shape, b.Shape)
		}
		p.shapes[name] = a
	}
	return nil
}
