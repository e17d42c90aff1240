package runner

import (
	"context"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Shelf is some tensors of some prompts, which stay on the device for later runs to read.
type Shelf struct {
	owned []backend.Shelved
	runs  map[shelfKey][]backend.ShelvedRun // one for each batch that had a part of the prompt
}

type shelfKey struct {
	name   string
	prompt int
}

// CanShelve reports whether the device keeps tensors, and these have a row of one size for each token.
func (m *Model) CanShelve(tensors []string) bool {
	return m.Device.Room().Shelves && !slices.ContainsFunc(tensors, func(name string) bool {
		n := m.Graph.Node(name)
		return n.Rows != graph.Tokens || n.Sparse || n.ByKey()
	})
}

// Shelve runs sequences, and leaves tensors that CanShelve on the device. Free the result, unless there is an error.
func (m *Model) Shelve(ctx context.Context, sequences []*Sequence, tensors []string, listener Listener) (*Shelf, error) {
	shelf := &Shelf{runs: map[shelfKey][]backend.ShelvedRun{}}
	done := false
	defer func() {
		if !done { // a callback may panic
			shelf.Free()
		}
	}()
	if err := m.RunAll(ctx, Listed(sequences), Work{Keep: tensors, shelf: shelf}, listener); err != nil {
		return nil, err
	}
	done = true
	return shelf, nil
}

// Free gives the memory back.
func (s *Shelf) Free() {
	for _, rows := range s.owned {
		rows.Free()
	}
	*s = Shelf{}
}

// shelve notes where each segment's rows are.
func (p *pass) shelve(n *graph.Node, rows backend.Shelved) {
	shelf, top := p.work.shelf, 0
	shelf.owned, p.shown = append(shelf.owned, rows), true
	for _, s := range p.segments {
		own := backend.ShelvedRun{Shelved: rows, From: top, To: top + s.To - s.From}
		for _, name := range p.plan.Program.Kept[n] {
			key := shelfKey{name, s.Prompt}
			shelf.runs[key] = append(shelf.runs[key], own)
		}
		top = own.To
	}
}

// TakeShelved is Take for a table that has a shelved tensor. A place that is wanted gets its own prompt's row at its
// own position, which the shelved prompt must have.
func (in *Inputs) TakeShelved(index, table string, shelf *Shelf, name string, wanted func(at Place) bool) {
	var runs []backend.ShelvedRun
	var latest [3]int // the prompt and the positions that the table has from top on
	count, top := 0, 0
	in.Each(index, func(at Place, number []float32) {
		if !wanted(at) {
			number[0] = -1
			return
		}
		if own := [3]int{at.Prompt, at.From, at.To}; own != latest {
			latest, top, count = own, count, count+at.To-at.From
			runs = appendRuns(runs, shelf.runs[shelfKey{name, at.Prompt}], at.From, at.To)
		}
		number[0] = float32(top + at.Position - at.From)
	})
	if runs == nil {
		return
	}
	batch := in.pass.batch
	if batch.Shelved == nil {
		batch.Shelved = map[string][]backend.ShelvedRun{}
	}
	batch.Shelved[table], batch.TableRows = runs, max(batch.TableRows, count)
}

// appendRuns appends the rows [from, to) of a prompt's runs, and joins runs that are neighbours.
func appendRuns(runs, prompt []backend.ShelvedRun, from, to int) []backend.ShelvedRun {
	for _, run := range prompt {
		length, last := run.To-run.From, len(runs)-1
		run.From, run.To = run.From+max(from, 0), run.From+min(to, length)
		from, to = from-length, to-length
		switch {
		case run.From >= run.To:
		case last >= 0 && runs[last].Shelved == run.Shelved && runs[last].To == run.From:
			runs[last].To = run.To
		default:
			runs = append(runs, run)
		}
	}
	return runs
}
