package compare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/compare/cause"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Which tensor is first at fault is known only at the end, and a run's rows are too many to keep. So a tensor's rows
// are held while they pass by, and after that only if it may yet be the one.

const (
	mostEvidence = 1 << 21 // values of one side, for a tensor in a phase
	mostDoubtful = 8       // tensors that are held although f16's tolerance may excuse them
	mostFaint    = 4       // tensors that are held although they pass

	faintError = 1e-5 // well above what f32 leaves in an activation or a norm
)

// evidence is the rows from which the cause of a fault can be told.
type evidence struct {
	files    map[place]*file
	current  place
	certain  *place // the first that no tolerance excuses
	doubtful map[place]bool
	faint    []place

	attentions map[string]*attention
	cached     map[string]map[int][]float32 // their given keys and values, by name and position

	origins map[string]*origin
	readers map[string][]string                     // the tensors whose origin has this one
	others  map[string]map[int]map[string][]float32 // cause.Row.Others, by name and position, until that row comes
}

// file is a tensor's rows in one phase. Once some are dropped it is closed, since a cause has to explain those too.
type file struct {
	rows   map[int]cause.Row
	values int
	closed bool
}

// origin is how a tensor comes about.
type origin struct {
	order            int // among the compared tensors
	inputs, siblings []string
	ops              graph.Nodes
}

func (p *pairing) newEvidence() *evidence {
	e := &evidence{files: map[place]*file{}, origins: map[string]*origin{}, readers: map[string][]string{}}
	e.doubtful, e.others = map[place]bool{}, map[string]map[int]map[string][]float32{}
	for order, name := range p.names {
		e.origins[name], e.others[name] = &origin{}, map[int]map[string][]float32{}
		// A picture's inputs are too large to hold on to.
		if p.tested.Model != nil && p.tested.rows() != graph.Pixels {
			e.origins[name] = p.originOf(name)
		}
		e.origins[name].order = order
	}
	p.findAttentions(e)
	byInput := map[string][]string{}
	for _, name := range p.names {
		if o := e.origins[name]; len(o.inputs) == 1 {
			byInput[o.inputs[0]] = append(byInput[o.inputs[0]], name)
		}
	}
	for name, o := range e.origins {
		if len(o.inputs) == 1 {
			o.siblings = slices.Clone(byInput[o.inputs[0]])
			o.siblings = slices.DeleteFunc(o.siblings, func(other string) bool { return other == name })
		}
		for _, other := range slices.Concat(o.inputs, o.siblings) {
			e.readers[other] = append(e.readers[other], name)
		}
	}
	return e
}

// originOf follows the tested graph back to compared tensors. It finds none if they are more than a few ops away.
func (p *pairing) originOf(name string) *origin {
	const mostOps = 24
	o := &origin{ops: graph.Nodes{p.tested.graph.Node(name)}}
	for i := 0; i < len(o.ops); i++ {
		for _, input := range o.ops[i].Inputs {
			switch {
			case p.isForced(input) && !slices.Contains(o.inputs, input.Name):
				o.inputs = append(o.inputs, input.Name)
			case !p.isForced(input) && !slices.Contains(o.ops, input):
				o.ops = append(o.ops, input)
			}
		}
		if len(o.ops) > mostOps {
			return &origin{}
		}
	}
	return o
}

// hold takes a tested row, before the given one is put in its place.
func (p *pairing) hold(at place, position int, row []float32) {
	e, given := p.evidence, p.wanted[at.name][position]
	if at != e.current {
		p.sift()
		e.current = at
	}
	others := e.others[at.name][position]
	delete(e.others[at.name], position)
	p.holdAttention(at.name, cause.Row{Position: position, Given: given, Tested: row, Others: others})
	for _, reader := range e.readers[at.name] {
		if p.wanted[reader][position] != nil { // it is still to come
			e.others[reader][position] = joined(e.others[reader][position], at.name, given)
		}
	}

	if e.files[at] == nil {
		e.files[at] = &file{rows: map[int]cause.Row{}}
	}
	f := e.files[at]
	if _, held := f.rows[position]; held || f.closed || f.values+len(row) > mostEvidence || p.excluded(at) {
		return
	}
	for _, other := range slices.Concat(e.origins[at.name].inputs, e.origins[at.name].siblings) {
		if later := p.wanted[other][position]; later != nil {
			others = joined(others, other, later)
		}
	}
	f.rows[position] = cause.Row{Position: position, Given: given, Tested: slices.Clone(row), Others: others}
	f.values += len(row)
}

func joined(rows map[string][]float32, name string, row []float32) map[string][]float32 {
	if rows == nil {
		rows = map[string][]float32{}
	}
	rows[name] = row
	return rows
}

// excluded reports whether another tensor is sure to be blamed before this one.
func (p *pairing) excluded(at place) bool {
	certain := p.evidence.certain
	if certain == nil || certain.name == at.name {
		return false
	}
	if at.phase != certain.phase {
		return at.phase == graph.Decode
	}
	return p.evidence.origins[at.name].order > p.evidence.origins[certain.name].order
}

// sift drops the rows of the tensor that has just passed by, unless it may be the first at fault.
func (p *pairing) sift() {
	e := p.evidence
	at, f := e.current, e.files[e.current]
	if f == nil || len(f.rows) == 0 {
		return
	}
	switch alone := p.differences[at].Alone; {
	case alone > max(p.tolerance, HalfTolerance) && !p.excluded(at):
		if e.certain == nil || e.certain.name != at.name {
			e.certain = &at
		}
	case alone > p.tolerance && (e.doubtful[at] || len(e.doubtful) < mostDoubtful):
		e.doubtful[at] = true
	case slices.Contains(e.faint, at):
	case alone > faintError && len(e.faint) < mostFaint && e.origins[at.name].isFunction():
		e.faint = append(e.faint, at)
	default:
		f.rows, f.closed = nil, true
	}
}

// isFunction reports whether the tensor may be a mere activation or norm of compared ones.
func (o *origin) isFunction() bool {
	return len(o.inputs) > 0 && !o.ops.Has(func(n *graph.Node) bool {
		return graph.Is[graph.Linear](n) || graph.Is[graph.RoPE](n) || graph.Is[graph.Append](n)
	})
}

// suggest returns the causes that explain a fault.
func (p *pairing) suggest(d *Difference) []string {
	if !(d.Alone > d.Tolerance) {
		return nil // it has only drifted, or is NaN
	}
	e := p.describe(d.Name, d.Tolerance)
	// Both phases' rows tell more, unless the fault is not the same in both.
	for _, phases := range [][]graph.Phase{{graph.Prefill, graph.Decode}, {d.Phase}} {
		e.Rows = p.heldRows(d.Name, phases)
		if found := cause.Find(e); found != nil {
			return found
		}
	}
	return p.suggestForAttention(e)
}

// noteFaint names the first tensor that passes, but whose error a mistake explains. It is empty if there is none.
func (p *pairing) noteFaint() string {
	for _, at := range p.evidence.faint {
		e := p.describe(at.name, faintError)
		e.Rows = p.heldRows(at.name, []graph.Phase{at.phase})
		if found := cause.FindFaint(e); found != nil && p.differences[at].Alone <= p.tolerance {
			return fmt.Sprintf("%s is within tolerance, but its error of %.1e is not rounding. "+
				"This fits the numbers: %s", at.name, p.differences[at].Alone, found[0])
		}
	}
	return ""
}

// describe returns all of a tensor's evidence but its rows.
func (p *pairing) describe(name string, tolerance float64) cause.Evidence {
	e := cause.Evidence{Name: name, Given: "the reference", Tested: "the candidate", Tolerance: tolerance}
	if p.given == p.candidate {
		e.Given, e.Tested = e.Tested, e.Given
	}
	if e.Shape = p.tested.shape(name); len(e.Shape) < len(p.given.shape(name)) {
		e.Shape = p.given.shape(name) // it tells where heads begin
	}
	if p.tested.Trace != nil {
		p.holdTraces(name)
	}
	o := p.evidence.origins[name]
	e.Inputs, e.Siblings = o.inputs, o.siblings
	for _, n := range o.ops {
		switch op := n.Op.(type) {
		case graph.Linear:
			e.Matrices = append(e.Matrices, op.Weight)
		case graph.Norm:
			e.Epsilons = append(e.Epsilons, float64(op.Epsilon))
		}
	}
	return e
}

func (p *pairing) heldRows(name string, phases []graph.Phase) (rows []cause.Row) {
	for _, phase := range phases {
		if f := p.evidence.files[place{phase, name}]; f != nil {
			rows = slices.AppendSeq(rows, maps.Values(f.rows))
		}
	}
	slices.SortFunc(rows, func(a, b cause.Row) int { return cmp.Compare(a.Position, b.Position) })
	for i := range rows {
		if shape := p.shapes[name]; shape.ByKey() {
			rows[i] = unmasked(rows[i], shape.Width(1))
		}
		if p.many != nil {
			rows[i].Position = p.positionInPrompt(rows[i].Position)
		}
	}
	return rows
}

// unmasked leaves in a row of scores the keys that both sides have, but for those that both mask.
func unmasked(row cause.Row, heads int) cause.Row {
	kept := cause.Row{Position: row.Position}
	givenKeys, testedKeys := len(row.Given)/heads, len(row.Tested)/heads
	for head := range heads {
		for key := range min(givenKeys, testedKeys) {
			given, tested := row.Given[head*givenKeys+key], row.Tested[head*testedKeys+key]
			if given >= -math.MaxFloat32 || given != tested {
				kept.Given, kept.Tested = append(kept.Given, given), append(kept.Tested, tested)
			}
		}
	}
	return kept
}

// holdTraces takes the evidence from two traces. With no graph, any tensor nearby may be an input or a sibling.
func (p *pairing) holdTraces(name string) {
	const reach = 16
	at, o := slices.Index(p.names, name), p.evidence.origins[name]
	o.inputs = slices.Clone(p.names[max(at-reach, 0):at])
	slices.Reverse(o.inputs)
	o.siblings = slices.Concat(o.inputs, p.names[at+1:min(at+reach, len(p.names))])
	record, _ := p.tested.Trace.Find(name) // it is one of names
	visitor(func(_ string, position int, row []float32) {
		if p.wanted[name][position] != nil {
			p.hold(place{p.phase(position), name}, position, row)
		}
	}).all(record)
}
