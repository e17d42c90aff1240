package runner

import (
	"context"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Shelf is some tensors of some prompts, which stay on the device for later runs to read.
type Shelf struct {
	owned  []backend.Shelved
	pieces map[shelfKey][]*piece
}

type shelfKey struct {
	name   string
	prompt int
}

// piece is the rows that one batch had of a prompt.
type piece struct {
	backend.ShelvedRun
	position int // of the first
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
	shelf := &Shelf{pieces: map[shelfKey][]*piece{}}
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
		own := &piece{backend.ShelvedRun{Shelved: rows, From: top, To: top + s.To - s.From}, s.From}
		for _, name := range p.plan.Program.Kept[n] {
			key := shelfKey{name, s.Prompt}
			shelf.pieces[key] = append(shelf.pieces[key], own)
		}
		top = own.To
	}
}

// TakeShelved is Take for a table that has a shelved tensor. A place that is wanted gets its own prompt's row at its
// own position.
func (in *Inputs) TakeShelved(index, table string, shelf *Shelf, name string, wanted func(at Place) bool) {
	var runs []backend.ShelvedRun
	tops, count := map[*piece]int{}, 0
	in.Each(index, func(at Place, number []float32) {
		pieces := shelf.pieces[shelfKey{name, at.Prompt}]
		i := slices.IndexFunc(pieces, func(p *piece) bool { return at.Position < p.position+p.To-p.From })
		if number[0] = -1; i < 0 || !wanted(at) {
			return
		}
		own := pieces[i]
		if _, known := tops[own]; !known {
			tops[own], count, runs = count, count+own.To-own.From, joined(runs, own.ShelvedRun)
		}
		number[0] = float32(tops[own] + at.Position - own.position)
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

// joined appends a run, or lengthens the last one by it.
func joined(runs []backend.ShelvedRun, next backend.ShelvedRun) []backend.ShelvedRun {
	if last := len(runs) - 1; last >= 0 && runs[last].Shelved == next.Shelved && runs[last].To == next.From {
		runs[last].To = next.To
		return runs
	}
	return append(runs, next)
}
