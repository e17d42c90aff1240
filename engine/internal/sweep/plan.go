package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/edit"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// What a sweep can go by.
const (
	ByHead     = "head"
	ByPosition = "position"
)

// Source is where the sites' values come from: a prompt for each prompt, or else a change.
type Source struct {
	Prompts any
	Change  edit.Change
}

// Site is a part of a tensor. Either number may be edit.Any.
type Site struct{ Head, Position int }

// Plan is a sweep that has been checked.
type Plan struct {
	Model   *model.Model
	Prompts []*runner.Sequence
	Names   []string
	Metric  *metric.Bound

	settings *call.Settings
	change   edit.Change
	paired   []*runner.Sequence // nil unless the source is prompts
	tracer   *trace.Tracer      // of those
	heads    []int
	shape    []int // of a name's sites
}

// NewPlan refuses all that would be wrong with a sweep, before any of it runs.
func NewPlan(
	ctx context.Context, m *model.Model, prompts any, source Source, pattern string, x metric.Metric, s *call.Settings,
) (p *Plan, err error) {
	p = &Plan{settings: s, change: source.Change}
	if p.Model, err = m.Having(ctx, pattern); err != nil {
		return nil, err
	}
	m = p.Model
	if p.Prompts, err = prompt.Admitted(ctx, m, prompts, s); err != nil {
		return nil, err
	}
	if p.Names, err = m.Choose(m.Given(), pattern, m.Given().Names(), s.Layers); err != nil {
		return nil, err
	}
	if err := cmp.Or(m.CheckHeadInputs(p.Names), p.checkPositions(), p.settleAxes()); err != nil {
		return nil, err
	}
	if source.Prompts != nil {
		err = p.pair(ctx, source.Prompts)
	} else {
		err = p.checkChange()
	}
	if err != nil {
		return nil, err
	}
	p.Metric, err = x.Bind(ctx, m, p.Prompts, s)
	return p, err
}

// positions lists those that are patched in a prompt, or is nil for all.
func (p *Plan) positions(s *runner.Sequence) ([]int, error) {
	return names.Resolve("position", p.settings.Of(s.Prompt).Positions, len(s.Tokens))
}

func (p *Plan) checkPositions() error {
	for _, s := range p.Prompts {
		if _, err := p.positions(s); err != nil {
			return prompt.Fault(s.Prompt, err)
		}
	}
	return nil
}

// patched is positions, once they have been checked, and never nil.
func (p *Plan) patched(s *runner.Sequence) []int {
	if positions, _ := p.positions(s); positions != nil {
		return positions
	}
	return runner.Span(0, len(s.Tokens))
}

func (p *Plan) settleAxes() error {
	for _, by := range p.settings.By {
		if by == ByHead {
			if err := p.settleHeads(); err != nil {
				return err
			}
			p.shape = append(p.shape, len(p.heads))
			continue
		}
		count := len(p.patched(p.Prompts[0]))
		for _, s := range p.Prompts {
			if own := len(p.patched(s)); own != count {
				return fmt.Errorf(`By("position"): prompt %d has %s, but prompt 0 has %d: `+
					"line them up with Positions or PositionsEach", s.Prompt, quantity.Counted(own, "position"), count)
			}
		}
		p.shape = append(p.shape, count)
	}
	return nil
}

func (p *Plan) settleHeads() (err error) {
	var count int
	for i, name := range p.Names {
		own, err := edit.HeadsOf(p.Model.Graph.Node(name))
		switch {
		case err != nil:
			return fmt.Errorf(`By("head"): at %s: %w`, name, err)
		case i > 0 && own != count:
			return fmt.Errorf(`By("head"): %s has %s, but %s has %d: sweep them apart`,
				name, quantity.Counted(own, "head"), p.Names[0], count)
		}
		count = own
	}
	if p.heads, err = names.Resolve("head", p.settings.Heads, count); p.heads == nil {
		p.heads = runner.Span(0, count)
	}
	return err
}

// Sites lists those of each name in a prompt, in the order of the result.
func (p *Plan) Sites(s *runner.Sequence) []Site {
	positions, sites := p.patched(s), []Site{{edit.Any, edit.Any}}
	for axis, by := range p.settings.By {
		var finer []Site
		for _, site := range sites {
			for i := range p.shape[axis] {
				if by == ByHead {
					site.Head = p.heads[i]
				} else {
					site.Position = positions[i]
				}
				finer = append(finer, site)
			}
		}
		sites = finer
	}
	return sites
}

func (p *Plan) edit(change edit.Change) edit.Edit {
	s := p.settings
	return edit.Edit{Change: change, Positions: s.Positions, PositionsEach: s.PositionsEach, Heads: s.Heads}
}

// checkChange places the edit once at all the names, to see that it fits them and the prompts.
func (p *Plan) checkChange() error {
	if err := p.change.Check(); err != nil {
		return err
	}
	changes, err := p.edit(p.change).Place(p.Model.Graph, p.Names, "")
	if err != nil {
		return err
	}
	return (&runner.Model{Changes: changes}).Admit(len(p.Prompts), p.Prompts...)
}

// pair reads the prompts that are the source.
func (p *Plan) pair(ctx context.Context, sources any) (err error) {
	quiet := *p.settings
	quiet.Listener = runner.Listener{}
	if given, _ := prompt.List(sources); len(given) != len(p.Prompts) {
		return call.Miscounted("the source", len(given), "prompt", len(p.Prompts))
	}
	if p.paired, err = prompt.Admitted(ctx, p.Model, sources, &quiet); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	quiet.Listener = p.settings.Quiet()
	p.tracer = trace.Keeping(p.Model, p.Names, &quiet)
	byKey := slices.ContainsFunc(p.Names, func(name string) bool { return p.Model.Graph.Node(name).ByKey() })
	for i, s := range p.Prompts {
		if err := edit.LineUp(byKey, len(s.Tokens), len(p.paired[i].Tokens), quiet.Of(i).Positions); err != nil {
			return prompt.Fault(i, err)
		}
		if _, err := p.tracer.Bytes(p.paired[i]); err != nil {
			return fmt.Errorf("the source: %w", err)
		}
	}
	_, err = p.edit(edit.Zero()).Place(p.Model.Graph, p.Names, "") // for the heads
	return err
}

// withEdit lends use the edit of some prompts, for which it runs any sources. Where every position is patched their
// rows are many, and so they stay on the device if it has room.
func (p *Plan) withEdit(ctx context.Context, prompts []*runner.Sequence, use func(edit.Edit) error) error {
	if p.paired == nil {
		return use(p.edit(p.change))
	}
	sources, s := p.paired[prompts[0].Prompt:][:len(prompts)], p.settings
	if s.Positions == nil && s.PositionsEach == nil && p.Model.Runner.CanShelve(p.Names) {
		shelf, err := p.Model.Runner.Shelve(ctx, sources, p.Names, s.Listener)
		if err == nil {
			defer shelf.Free()
			return use(p.edit(edit.FromShelf(shelf)))
		}
		if !errors.Is(err, backend.ErrFull) {
			return err
		}
	}
	traces := make([]*trace.Trace, len(p.paired))
	err := p.tracer.Run(ctx, runner.Listed(sources), len(sources), func(prompt int, t *trace.Trace) error {
		traces[prompt] = t
		return nil
	})
	if err != nil {
		return err
	}
	return use(p.edit(edit.FromEach(traces)))
}

// chunkBytes is about the most that is held of the prompts under way.
const chunkBytes = 1 << 30

// EachChunk visits the prompts with their edit, as many at a time as leave room for their sources and for some tensors
// of a graph.
func (p *Plan) EachChunk(
	ctx context.Context, held []string, g *graph.Graph, visit func([]*runner.Sequence, edit.Edit) error,
) error {
	most := min(chunkBytes, host.Memory()/8, p.Model.Runner.Device.Room().Bytes)
	bytesOf := func(s *runner.Sequence) int64 {
		return trace.Bytes(g, s.Text(), held, len(s.Tokens)) + trace.Bytes(g, s.Text(), p.Names, len(s.Tokens))
	}
	longest := slices.MaxFunc(p.Prompts, func(a, b *runner.Sequence) int { return len(a.Tokens) - len(b.Tokens) })
	if err := host.CheckMore("holding its tensors", bytesOf(longest)); err != nil {
		return prompt.Fault(longest.Prompt, fmt.Errorf("%w: sweep fewer names at a time", err))
	}
	for rest := p.Prompts; len(rest) > 0; {
		count, bytes := 1, bytesOf(rest[0])
		for ; count < len(rest) && bytes+bytesOf(rest[count]) <= most; count++ {
			bytes += bytesOf(rest[count])
		}
		if err := p.withEdit(ctx, rest[:count], func(e edit.Edit) error { return visit(rest[:count], e) }); err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}
