// Package sweep patches each of many sites in turn, and measures what that does.
//
// A site's run is one more sequence of a batch. It runs only the tail of the graph that follows from its tensor, and
// takes the rest from the unpatched run.
package sweep

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/edit"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Result is each site's effect.
type Result struct {
	Metric string
	Names  []string
	Shape  []int // of Effect: prompts, names, and then as the settings' By
	Effect []float32
	Base   []float32

	By               []string
	Heads, Positions []int // along those axes, in the first prompt
	Pieces, Labels   []string
}

// sweep is one under way.
type sweep struct {
	*Plan
	tails    []graph.Tail // for each name
	frontier []string     // of all of them
	numbered *runner.Model
	tally    *runner.Tally
	result   *Result
}

// unpatched is a prompt's rows of each tensor of the frontier.
type unpatched map[string]*runner.Record

// visit is the Data of a sequence.
type visit struct {
	Site
	rows unpatched
}

// Patch measures each site with its value taken from a source.
func Patch(
	ctx context.Context, m *model.Model, prompts any, source Source, pattern string, x metric.Metric, s *call.Settings,
) (*Result, error) {
	p, err := NewPlan(ctx, m, prompts, source, pattern, x, s)
	if err != nil {
		return nil, err
	}
	w := &sweep{Plan: p, numbered: p.Metric.Runner.On("numbered", p.Metric.Runner.Graph.Numbered())}
	for _, name := range p.Names {
		tail := w.numbered.Graph.Tail(name)
		if tail.Node(name) == nil {
			return nil, fmt.Errorf("the metric does not follow from %s: leave that out, as with Layers", name)
		}
		w.tails, w.frontier = append(w.tails, tail), append(w.frontier, tail.Frontier...)
	}
	slices.Sort(w.frontier)
	w.frontier = slices.Compact(w.frontier)
	if w.result, err = p.NewResult(); err != nil {
		return nil, err
	}
	w.tally = &runner.Tally{Listener: s.Listener}
	w.tally.Progress = runner.Progress{Task: "patching", Unit: "runs", Total: int64(len(w.result.Effect))}
	return w.result, p.EachChunk(ctx, w.frontier, w.numbered.Graph, func(prompts []*runner.Sequence, e edit.Edit) error {
		return w.patch(ctx, prompts, e)
	})
}

// NewResult returns one that is all zeros.
func (p *Plan) NewResult() (*Result, error) {
	r := &Result{Names: p.Names, Shape: append([]int{len(p.Prompts), len(p.Names)}, p.shape...)}
	count := graph.Shape(r.Shape).Width(0)
	if err := host.CheckMore(fmt.Sprintf("a sweep of %d runs", count), 4*int64(count)); err != nil {
		return nil, err
	}
	r.Effect, r.Base = make([]float32, count), make([]float32, len(p.Prompts))
	r.Metric = p.Metric.Title()
	r.By, r.Heads = slices.Clone(p.settings.By), p.heads
	if first := p.Prompts[0]; slices.Contains(r.By, ByPosition) {
		r.Positions = p.patched(first)
		for _, position := range r.Positions {
			r.Pieces = append(r.Pieces, prompt.Pieces(p.Model, first.Tokens[position:][:1])...)
		}
		r.Labels = p.labels(r.Positions, r.Pieces)
	}
	return r, nil
}

// labels keeps as much of the first prompt's positions and pieces as is true of every prompt.
func (p *Plan) labels(positions []int, pieces []string) []string {
	first, patched := p.Prompts[0].Tokens, make([][]int, len(p.Prompts))
	for i, s := range p.Prompts {
		patched[i] = p.patched(s)
	}
	labels := make([]string, len(positions))
	for i, position := range positions {
		fromStart, fromEnd, sameToken := true, true, true
		for j, s := range p.Prompts {
			own := patched[j][i]
			fromStart = fromStart && own == position
			fromEnd = fromEnd && own-len(s.Tokens) == position-len(first)
			sameToken = sameToken && s.Tokens[own] == first[position]
		}
		switch {
		case fromStart:
			labels[i] = strconv.Itoa(position)
		case fromEnd:
			labels[i] = strconv.Itoa(position - len(first))
		default:
			labels[i] = fmt.Sprintf("each[%d]", i)
		}
		if sameToken {
			labels[i] += " " + pieces[i]
		}
	}
	return labels
}

// patch runs every site of some prompts.
func (w *sweep) patch(ctx context.Context, prompts []*runner.Sequence, e edit.Edit) error {
	e.Site = func(s *runner.Sequence) (head, position int) {
		site := s.Data.(visit)
		return site.Head, site.Position
	}
	rows, err := w.runUnpatched(ctx, prompts)
	if err != nil {
		return err
	}
	for i, name := range w.Names {
		changes, err := e.Place(w.Model.Graph, []string{name}, "sweep")
		if err != nil {
			return err
		}
		tail := w.numbered.On("after "+name, w.tails[i].Graph, w.tails[i].Frontier...)
		tail.Changes = append(tail.Changes, changes...)
		if err := tail.RunAll(ctx, w.sequences(i, prompts, rows), w.work(w.tails[i]), w.settings.Listener); err != nil {
			return err
		}
	}
	return nil
}

// runUnpatched sets the prompts' base, and returns their frontiers.
func (w *sweep) runUnpatched(ctx context.Context, prompts []*runner.Sequence) ([]unpatched, error) {
	rows, sequences := make([]unpatched, len(prompts)), make([]*runner.Sequence, len(prompts))
	for i, p := range prompts {
		s := w.Metric.Sequence(p.Prompt, &w.result.Base[p.Prompt])
		measure, recorder := s.Observe, runner.NewRecorder(nil, len(p.Tokens))
		s.Observe = func(rows runner.Rows) error {
			if rows.Name == metric.Name {
				return measure(rows)
			}
			return recorder.Observe(rows)
		}
		s.Ended = func() error {
			rows[i] = unpatched{}
			for _, name := range w.frontier {
				rows[i][name] = recorder.Record(w.numbered.Graph.Node(name), len(p.Tokens))
			}
			return nil
		}
		sequences[i] = s
	}
	work := w.Metric.Work()
	work.Keep = append(work.Keep, w.frontier...)
	return rows, w.numbered.RunAll(ctx, runner.Listed(sequences), work, w.settings.Listener)
}

// sequences yields one for each site of a name. Those of a prompt come together, and so share their rows in a batch.
func (w *sweep) sequences(name int, prompts []*runner.Sequence, rows []unpatched) iter.Seq2[*runner.Sequence, error] {
	return func(yield func(*runner.Sequence, error) bool) {
		for i, p := range prompts {
			sites := w.Sites(p)
			effects := w.result.Effect[(p.Prompt*len(w.Names)+name)*len(sites):]
			for j, site := range sites {
				s := w.Metric.Sequence(p.Prompt, &effects[j])
				s.Data = visit{site, rows[i]}
				s.Ended = func() error {
					effects[j] -= w.result.Base[p.Prompt]
					w.tally.Add(1)
					return nil
				}
				if !yield(s, nil) {
					return
				}
			}
		}
	}
}

func (w *sweep) work(tail graph.Tail) runner.Work {
	work := w.Metric.Work()
	work.Supply = func(in *runner.Inputs) {
		w.Metric.Supply(in)
		in.Take(graph.TailRow, tail.Frontier, func(at runner.Place, table string) []float32 {
			return at.Data.(visit).rows[table].Row(at.Position)
		})
	}
	return work
}
