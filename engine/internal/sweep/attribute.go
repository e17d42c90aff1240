package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/derive"
	"github.com/dopplernb/dopplernb/engine/internal/edit"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// A tensor moves a share of the way to its edited value, and the way times the gradient there is each site's estimate.
// To first order the share is zero, so one run serves all names. Integrated gradients take a run for each name and share.

const (
	shareInput   = "attribution: share"
	wayPrefix    = "way of "
	effectPrefix = "effect of "
)

// attribution is one under way.
type attribution struct {
	*Plan
	result *Result
	tally  *runner.Tally
	shares []float32
}

// Attribute estimates what Patch measures.
func Attribute(
	ctx context.Context, m *model.Model, prompts any, source Source, pattern string, x metric.Metric, s *call.Settings,
) (*Result, error) {
	p, err := NewPlan(ctx, m, prompts, source, pattern, x, s)
	if err != nil {
		return nil, err
	}
	a, groups := &attribution{Plan: p, shares: []float32{0}}, [][]string{p.Names}
	if s.PathSteps > 0 {
		a.shares, groups = nil, slices.Collect(slices.Chunk(p.Names, 1))
		for step := range s.PathSteps {
			a.shares = append(a.shares, (float32(step)+0.5)/float32(s.PathSteps))
		}
	}
	if a.result, err = p.NewResult(); err != nil {
		return nil, err
	}
	a.tally = &runner.Tally{Listener: s.Listener}
	a.tally.Progress = runner.Progress{Task: "attributing", Unit: "runs", Total: int64(len(p.Prompts) * len(groups) * len(a.shares))}
	return a.result, p.EachChunk(ctx, nil, p.Model.Graph, func(prompts []*runner.Sequence, e edit.Edit) (err error) {
		if s.PathSteps > 0 {
			err = a.measure(ctx, prompts)
		}
		for i := 0; i < len(groups) && err == nil; i++ {
			err = a.run(ctx, e, groups[i], prompts)
		}
		return err
	})
}

// measure sets the base of some prompts.
func (a *attribution) measure(ctx context.Context, prompts []*runner.Sequence) error {
	var sequences []*runner.Sequence
	for _, p := range prompts {
		sequences = append(sequences, a.Metric.Sequence(p.Prompt, &a.result.Base[p.Prompt]))
	}
	return a.Metric.Runner.RunAll(ctx, runner.Listed(sequences), a.Metric.Work(), a.settings.Listener)
}

// towards returns the splice that goes a share of the way to what another gives, and names that way.
func towards(name string, edited *graph.Splice) *graph.Splice {
	return &graph.Splice{Key: "towards " + edited.Key, Build: func(b *graph.Builder, x *graph.Node, phase graph.Phase) *graph.Node {
		way := b.Map(graph.Minus, edited.Build(b, x, phase), x)
		way = b.Map(graph.Where, b.Unseen(x), b.Number(0), way) // a masked score stays
		way = b.Map(graph.Detach, way)
		way.Name = wayPrefix + name
		return b.Map(graph.Plus, x, b.Map(graph.Times, b.InputOf(x.Rows, shareInput+name, 1), way))
	}}
}

// effects adds, for each name, the way times the gradient, summed over the last axis.
func effects(tensors []string, holdPatches bool) *graph.Extension {
	build := func(b *graph.Builder, named map[string]*graph.Node, patches map[*graph.Node]string) {
		ways := map[string]*graph.Node{}
		for _, n := range b.Nodes() {
			ways[n.Name] = n
		}
		var targets []*graph.Node
		for _, name := range tensors {
			targets = append(targets, named[name])
		}
		request := gradient.Request{Targets: targets, Patches: patches, HoldPatches: holdPatches}
		for i, derivative := range derive.OfMetric(b, named, request) {
			product := b.Map(graph.Times, ways[wayPrefix+tensors[i]], derivative)
			product.Backward = true
			named[effectPrefix+tensors[i]] = b.Sum(product)
		}
	}
	return &graph.Extension{Key: fmt.Sprint("effects ", holdPatches), Build: build}
}

func (a *attribution) run(ctx context.Context, e edit.Edit, tensors []string, prompts []*runner.Sequence) error {
	changes, err := e.Place(a.Model.Graph, tensors, "sweep")
	if err != nil {
		return err
	}
	m, work := a.Metric.Runner.On("attribution", a.Metric.Runner.Graph), a.Metric.Work()
	for _, change := range changes {
		change.Splice = towards(change.Name, change.Splice)
		m.Changes, work.Keep = append(m.Changes, change), append(work.Keep, effectPrefix+change.Name)
	}
	work.Derivatives = effects(tensors, a.settings.HoldPatches)
	work.Supply = func(in *runner.Inputs) {
		a.Metric.Supply(in)
		for _, name := range tensors {
			in.Each(shareInput+name, func(at runner.Place, row []float32) { row[0] = at.Data.(float32) })
		}
	}
	var sequences []*runner.Sequence
	for _, p := range prompts {
		for _, share := range a.shares {
			sequences = append(sequences, a.sequence(p, share))
		}
	}
	return m.RunAll(ctx, runner.Listed(sequences), work, a.settings.Listener)
}

func (a *attribution) sequence(p *runner.Sequence, share float32) *runner.Sequence {
	s, sites := a.Metric.Sequence(p.Prompt, &a.result.Base[p.Prompt]), a.Sites(p)
	measure := s.Observe
	s.Data, s.Observe = share, func(rows runner.Rows) error {
		name, isEffect := strings.CutPrefix(rows.Name, effectPrefix)
		switch {
		case isEffect:
			effects := a.result.Effect[(p.Prompt*len(a.Names)+slices.Index(a.Names, name))*len(sites):]
			for i, site := range sites {
				effects[i] += sum(&rows.Record, site) / float32(len(a.shares))
			}
		case share == 0:
			return measure(rows)
		}
		return nil
	}
	a.tally.Count(s, 1)
	return s
}

// sum adds up a site's share of rows that have a value for each head, or one in all.
func sum(rows *runner.Record, site Site) (total float32) {
	width := rows.Shape.Width(0)
	for i, position := range rows.Positions {
		if site.Position != edit.Any && site.Position != position {
			continue
		}
		values := rows.Data[i*width:][:width]
		if site.Head != edit.Any {
			values = values[site.Head:][:1]
		}
		for _, value := range values {
			total += value
		}
	}
	return total
}
