package compare

import (
	"maps"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/compare/cause"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// A window shows only after many rows that agree, and a row of attention comes from all before it. So attention has
// evidence of its own: a few of its rows, and every key and value.

const (
	attendedRows = 16      // that are held, evenly spaced, beside the worst
	mostCached   = 1 << 25 // values of a given model's keys and values, which the first layers take
)

// attention is a compared tensor that is an attention's output.
type attention struct {
	op      graph.Attention
	shape   graph.Shape
	q, k, v string // the compared tensors that it reads, each empty if there is none

	rows  map[int]cause.Row
	worst cause.Row
	error float64
}

// under goes back from a node through the steps that leave its values as they are, to one that wanted accepts.
func under(n *graph.Node, wanted func(*graph.Node) bool) *graph.Node {
	for !wanted(n) {
		if !graph.Is[graph.Alias](n) && !graph.Is[graph.Reshape](n) && !graph.Is[graph.Append](n) {
			return nil
		}
		n = n.Inputs[0]
	}
	return n
}

func (p *pairing) findAttentions(e *evidence) {
	e.attentions, e.cached = map[string]*attention{}, map[string]map[int][]float32{}
	if p.tested.Model == nil || !p.tested.graph.Causal {
		return
	}
	room := mostCached
	for _, name := range p.names {
		n := under(p.tested.graph.Node(name), graph.Is[graph.Attention])
		if n == nil {
			continue
		}
		a := &attention{op: n.Op.(graph.Attention), shape: n.Shape, rows: map[int]cause.Row{}}
		e.attentions[name] = a
		for i, input := range []*string{&a.q, &a.k, &a.v} {
			if compared := under(n.Inputs[i], p.isForced); compared != nil {
				*input = compared.Name
			}
		}
		if a.q == "" || a.k == "" || a.v == "" {
			continue
		}
		if p.given.Model != nil { // a trace has them all anyway
			room -= (p.prompt + p.steps) * (p.shapes[a.k].Width(0) + p.shapes[a.v].Width(0))
		}
		if room >= 0 {
			e.cached[a.k], e.cached[a.v] = map[int][]float32{}, map[int][]float32{}
		}
	}
}

// holdAttention takes what attention's evidence needs of a row. Its others are those that have passed by.
func (p *pairing) holdAttention(name string, row cause.Row) {
	if cached := p.evidence.cached[name]; cached != nil {
		cached[row.Position] = row.Given
	}
	a := p.evidence.attentions[name]
	if a == nil || p.evidence.cached[a.k] == nil || p.many != nil && row.Position >= p.prompt {
		return
	}
	row.Attended = &cause.Attended{Query: row.Others[a.q]}
	if row.Attended.Query == nil && a.q != "" {
		row.Attended.Query = p.wanted[a.q][row.Position]
	}
	spaced := row.Position%((p.prompt+p.steps)/attendedRows+1) == 0
	gap := runner.RowError(a.shape, row.Given, row.Tested)
	if !spaced && gap <= a.error {
		return
	}
	row.Tested, row.Others = slices.Clone(row.Tested), nil
	if spaced {
		a.rows[row.Position] = row
	}
	if !(gap <= a.error) {
		a.worst, a.error = row, gap
	}
}

// suggestForAttention returns the causes that an attention's own evidence shows.
func (p *pairing) suggestForAttention(e cause.Evidence) []string {
	a := p.evidence.attentions[e.Name]
	if a == nil || a.worst.Given == nil {
		return nil
	}
	a.rows[a.worst.Position] = a.worst
	e.Attention, e.Shape, e.Rows = &a.op, a.shape, nil
	for _, position := range slices.Sorted(maps.Keys(a.rows)) {
		row, first := a.rows[position], 0
		if p.many != nil {
			first = position - p.positionInPrompt(position)
		}
		from := &cause.Attended{Query: row.Attended.Query}
		for at := first; at <= position; at++ {
			key, value := p.evidence.cached[a.k][at], p.evidence.cached[a.v][at]
			if from.Query == nil || key == nil || len(value) != len(key) {
				return nil // a trace lacks some positions
			}
			from.Keys, from.Values = append(from.Keys, key), append(from.Values, value)
		}
		row.Attended = from
		e.Rows = append(e.Rows, row)
	}
	return cause.FindInAttention(e)
}

// hidesInputs reports whether a tensor is an attention whose queries or keys a given trace could not check.
func (p *pairing) hidesInputs(name string) bool {
	a := p.evidence.attentions[name]
	return a != nil && p.given.Trace != nil && (a.q == "" || a.k == "")
}
