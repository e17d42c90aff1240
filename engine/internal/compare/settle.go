package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/arch/vae"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/picture"
)

// settlePrompt gives each model the prompt, which a trace may hold itself, and makes sure that both sides run the same.
func (p *pairing) settlePrompt(ctx context.Context, value any, s *call.Settings) (err error) {
	if value == nil && p.given.Trace != nil {
		if value, err = p.tracedPrompt(); err != nil {
			return err
		}
	}
	ids, isIDs := value.([]int)
	if len(p.models) == 0 && !isIDs {
		return errors.New("two traces have no tokenizer: give nil as the prompt")
	}
	for _, one := range p.models {
		if one.prompt, err = prompt.Read(ctx, one.Model, value, s); err != nil {
			return err
		}
		one.graph = one.Model.Given(one.prompt.Optional...)
	}
	given := p.given.tokens()
	if err := sameTokens(given, p.tested.tokens()); err != nil || !isIDs {
		return err
	}
	return sameTokens(given, ids)
}

// tracedPrompt is what the given trace was run on: its tokens, or else the picture or the latents that it holds.
func (p *pairing) tracedPrompt() (any, error) {
	t := p.given.Trace
	switch {
	case len(p.models) == 0 || p.tested.rows() == graph.Tokens:
		return t.Tokens, nil
	case p.tested.rows() == graph.Patches:
		return nil, errors.New("give Compare the picture, since a tower's trace does not hold it")
	}
	if record, err := t.Find(vae.EncoderInput); err == nil && p.tested.Model.Graph.Node(vae.EncoderInput) != nil {
		return picture.FromTensor(record.Tensor())
	}
	record, err := t.Find(vae.DecoderInput)
	if err != nil {
		return nil, fmt.Errorf("give Compare the picture or the latents, since %w", err)
	}
	return record.Tensor(), nil
}

func sameTokens(a, b []int) error {
	if slices.Equal(a, b) {
		return nil
	}
	at := runner.SharedPrefix(a, b)
	return fmt.Errorf("the two sides have different token ids from position %d on, %v against %v: give both the same "+
		"ids as an []int, or a trace's with a nil prompt", at, a[at:min(at+8, len(a))], b[at:min(at+8, len(b))])
}

// settleSteps finds where the decode steps begin: after the prompt, or, with a trace, among its last tokens.
func (p *pairing) settleSteps(asked *int) error {
	steps := call.First(call.DefaultSteps, asked)
	for _, one := range p.models {
		if !one.Model.Generates() {
			steps = 0
		}
	}
	switch t := p.given.Trace; {
	case t == nil:
		p.prompt = p.tested.prompt.Length
		p.steps = min(steps, p.given.Model.Context()-p.prompt, p.tested.Model.Context()-p.prompt)
	case len(p.models) == 0 || asked == nil && (t.Prompt < t.Length() || p.tested.Model.Runner.KeepsToAPhase()):
		p.prompt, p.steps = t.Prompt, t.Length()-t.Prompt
	case asked == nil:
		p.steps = min(steps, t.Length()/2)
		p.prompt = t.Length() - p.steps
	default:
		p.steps = min(steps, t.Length()-1)
		p.prompt = t.Length() - p.steps
	}
	if asked != nil && *asked != p.steps {
		return fmt.Errorf("Steps(%d) is not possible: these models, their context and this prompt allow %d", *asked, p.steps)
	}
	return nil
}

// settleNames finds the tensors to compare, in the tested side's order: a model's is the one in which faults arise.
func (p *pairing) settleNames(s *call.Settings) (err error) {
	ours, theirs := p.reference.names(), p.candidate.names()
	pairs, err := pairNames(ours, theirs, s.NameMap)
	if err != nil {
		return err
	}
	if len(pairs) == 0 {
		return fmt.Errorf("the two sides have no tensor names in common: the reference has %v…, "+
			"and the candidate %v…; pair them with MapNames", ours[:min(3, len(ours))], theirs[:min(3, len(theirs))])
	}
	p.noteUnchecked(ours, theirs, pairs, s.Keep != "")
	gates := []string{p.gate(), pairs[p.gate()]}
	if p.given == p.candidate {
		pairs, gates = inverse(pairs), gates[:1]
	}
	paired := inverse(pairs)
	common := slices.DeleteFunc(slices.Clone(p.tested.names()), func(name string) bool { return paired[name] == "" })
	if len(s.NameMap) > 0 {
		p.given.alias(pairs)
	}
	if s.Keep == "" && len(p.models) == 2 {
		common = slices.DeleteFunc(common, p.unasked)
	}

	pattern := cmp.Or(s.Keep, "*")
	switch {
	case len(p.models) > 0:
		first := p.models[0]
		if first.aliases != nil {
			first = p.tested
		}
		p.names, err = first.Model.Choose(first.graph, pattern, common, s.Layers)
	case s.Layers != nil:
		err = errors.New("the option Layers needs a model: choose among two traces' tensors with Keep")
	default:
		p.names, err = names.Match(pattern, common)
	}
	for _, gate := range gates {
		if slices.Contains(common, gate) && !slices.Contains(p.names, gate) {
			p.names = append(p.names, gate)
		}
	}
	return err
}

// gate is the output that is compared whatever else is.
func (p *pairing) gate() string {
	switch {
	case len(p.models) > 0:
		return p.models[0].Model.Gate
	case p.given.rows() == graph.Pixels:
		return vae.DecoderOutput
	}
	return arch.Logits
}

// noteUnchecked names the reference's tensors that the candidate lacks. If the output is one, the comparison fails,
// unless the user has chosen what to compare, or the reference is a model that embeds, whose head is beside the point.
func (p *pairing) noteUnchecked(ours, theirs []string, pairs map[string]string, chosen bool) {
	p.unchecked = slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return pairs[name] != "" })
	gate, m := p.gate(), p.reference.Model
	switch {
	case len(p.unchecked) > 0:
		p.notes = append(p.notes, fmt.Sprintf("not checked, since the candidate lacks them: %d of the reference's %d tensors, %s",
			len(p.unchecked), len(ours), names.Summary(p.unchecked)))
	case slices.Contains(theirs, gate) && inverse(pairs)[gate] == "":
		p.notes = append(p.notes, fmt.Sprintf("the candidate's %s is not checked, since the reference lacks it", gate))
	}
	if slices.Contains(p.unchecked, gate) && !chosen && (m == nil || m.Pooling == nil) {
		p.missing = gate
	}
}

// unasked reports whether a tensor is compared only on request, as long forms and sparse ones are, and is not patched.
func (p *pairing) unasked(name string) bool {
	for _, one := range p.models {
		own := one.own(name)
		if slices.ContainsFunc(one.Model.Runner.Changes, func(c runner.Change) bool { return c.Name == own }) {
			return false
		}
	}
	n := p.tested.graph.Node(name)
	return n.Aside || n.Sparse
}

// settleShapes lets the two sides split a row differently, but not a picture.
func (p *pairing) settleShapes() error {
	p.shapes = map[string]graph.Shape{}
	for _, name := range p.names {
		a, b := p.reference.shape(name), p.candidate.shape(name)
		switch {
		case p.tested.rows() == graph.Pixels && !slices.Equal(a, b):
			return fmt.Errorf("%s has height, width and channels %v in the reference, but %v in the candidate: "+
				"give both the same input, and choose tensors of equal shapes with Keep", name, a, b)
		case a.Width(1) != b.Width(1) || a.Width(2) != b.Width(2):
			return fmt.Errorf("%s has rows of %v in the reference, but %v in the candidate: "+
				"choose tensors of equal shapes with Keep", name, a, b)
		}
		p.shapes[name] = a
	}
	return nil
}
