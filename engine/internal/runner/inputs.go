package runner

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Inputs is those of one batch, while changes and work supply their own. A name that the program lacks is passed over.
type Inputs struct {
	Keys int // the batch's

	pass   *pass
	nodes  map[string]*graph.Node
	places [graph.Axes][]Place // once they are needed
}

// supply gives the batch the inputs of the model's changes and of the work, beside any that it has.
func (p *pass) supply() {
	in := &Inputs{Keys: p.batch.Keys(), pass: p, nodes: p.plan.inputs}
	if p.batch.Inputs == nil {
		p.batch.Inputs = map[string][]float32{}
	}
	for _, change := range p.model.Changes {
		if change.Supply != nil {
			change.Supply(in)
		}
	}
	if p.work.Supply != nil {
		p.work.Supply(in)
	}
	in.padTables(p.batch)
}

// padTables gives all tables one length, which is not zero.
func (in *Inputs) padTables(batch *backend.Batch) {
	batch.TableRows = max(batch.TableRows, 1)
	for name, n := range in.nodes {
		if n.Rows != graph.Table || batch.Shelved[name] != nil {
			continue
		}
		if lacking := batch.Count(n)*n.Width(in.Keys) - len(batch.Inputs[name]); lacking > 0 {
			batch.Inputs[name] = append(batch.Inputs[name], make([]float32, lacking)...)
		}
	}
}

// Each has fill write each row of an input, which starts as zeros.
func (in *Inputs) Each(name string, fill func(at Place, row []float32)) {
	n := in.nodes[name]
	if n == nil {
		return
	}
	if in.places[n.Rows] == nil {
		in.places[n.Rows] = in.pass.places(n.Rows)
	}
	width, places := n.Width(in.Keys), in.places[n.Rows]
	data := make([]float32, len(places)*width)
	for i, at := range places {
		fill(at, data[i*width:][:width])
	}
	in.pass.batch.Inputs[name] = data
}

// Take supplies some tables, and the index by which a graph.Take reads them. row gives a place's row of a table, or
// nil for none. Places that give the very same slice for the first table share their rows.
func (in *Inputs) Take(index string, tables []string, row func(at Place, table string) []float32) {
	batch, numbers, taken := in.pass.batch, map[*float32]int{}, make([][][]float32, len(tables))
	in.Each(index, func(at Place, number []float32) {
		first := row(at, tables[0])
		if first == nil {
			number[0] = -1
			return
		}
		if _, known := numbers[&first[0]]; !known {
			numbers[&first[0]] = len(numbers)
			taken[0] = append(taken[0], first)
			for i := 1; i < len(tables); i++ {
				taken[i] = append(taken[i], row(at, tables[i]))
			}
		}
		number[0] = float32(numbers[&first[0]])
	})
	for i, table := range tables {
		batch.Inputs[table] = slices.Concat(taken[i]...)
	}
	batch.TableRows = max(batch.TableRows, len(numbers))
}
