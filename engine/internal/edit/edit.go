// Package edit changes tensors on the device. An edit is a few primitives that are spliced in at a name.
package edit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Edit is a change, and the part of a tensor that it is limited to. Nil limits nothing.
type Edit struct {
	Change
	Positions     []int
	PositionsEach [][]int // an empty list, which is not nil, leaves its prompt alone
	Heads         []int
	Phase         *graph.Phase

	// Site, if set, narrows it further for each sequence, to a head and a position, either of which may be Any.
	Site func(*runner.Sequence) (head, position int)
}

// String writes the change and its limits much as they were made.
func (e Edit) String() string {
	text := e.Change.String()
	if e.Heads != nil {
		text += ", Heads(" + call.Spelled(e.Heads, "head") + ")"
	}
	if e.Positions != nil {
		text += ", Positions(" + call.Spelled(e.Positions, "position") + ")"
	}
	if e.PositionsEach != nil {
		text += ", PositionsEach(" + quantity.Counted(len(e.PositionsEach), "list") + ")"
	}
	if e.Phase != nil {
		text += fmt.Sprint(", in ", *e.Phase)
	}
	return text
}

// Any is the head or the position of a site that is not narrowed by one.
const Any = -1

// placed is an edit at one tensor.
type placed struct {
	Edit
	node     *graph.Node
	id       string          // with which its inputs' names begin
	constant *weights.Tensor // the vector, the direction, or a source that is one row
	heads    *weights.Tensor // ones at those that are edited
	source   rowSource       // nil unless rows come from the host
}

// Place returns the edit's changes at some tensors of a graph.
func (e Edit) Place(g *graph.Graph, tensors []string, id string) ([]runner.Change, error) {
	if e.tensor != nil && e.kind == from && len(tensors) > 1 {
		return nil, fmt.Errorf("a tensor is the source of one name only, but the pattern matches %s: give From a trace",
			names.Summary(tensors))
	}
	if e.Phase != nil && *e.Phase == graph.Decode && slices.ContainsFunc(e.allPositions(), func(p int) bool { return p < 0 }) {
		return nil, errors.New("a negative position counts back from the prompt's end, which no decode step runs")
	}
	var changes []runner.Change
	for _, name := range tensors {
		p := &placed{Edit: e, node: g.Node(name), id: fmt.Sprint("edit ", id, " of ", name)}
		for _, step := range []func() error{p.checkRows, p.placeHeads, p.placeChange} {
			if err := step(); err != nil {
				return nil, fmt.Errorf("at %s: %w", name, err)
			}
		}
		changes = append(changes, p.change())
	}
	return changes, nil
}

func (e Edit) allPositions() []int {
	return slices.Concat(e.Positions, slices.Concat(e.PositionsEach...))
}

// positionsOf lists those that are edited in a prompt, as they were given, or is nil for all.
func (e Edit) positionsOf(prompt int) []int {
	if e.PositionsEach != nil {
		return e.PositionsEach[prompt]
	}
	return e.Positions
}

func (p *placed) checkRows() error {
	switch n := p.node; {
	case n.Rows == graph.Pixels:
		return errors.New("a picture's tensors take Patch and Add")
	case n.Scarce() && (p.allPositions() != nil || p.traces != nil):
		return errors.New("it has no row for each token, so it takes no Positions, and no trace as its source")
	case n.ByKey() && p.kind != zero && p.traces == nil:
		return errors.New("a tensor with an axis of keys takes Zero, or From a trace")
	}
	return nil
}

// HeadsOf is the number of a tensor's heads.
func HeadsOf(n *graph.Node) (int, error) {
	if len(n.Shape) != 2 {
		return 0, fmt.Errorf("it has rows of %v, and so no heads", n.Shape)
	}
	return n.Shape[0], nil
}

func (p *placed) placeHeads() error {
	if p.Heads == nil {
		return nil
	}
	count, err := HeadsOf(p.node)
	if err != nil {
		return err
	}
	heads, err := names.Resolve("head", p.Heads, count)
	mask := make([]float32, count)
	for _, head := range heads {
		mask[head] = 1
	}
	p.heads = identified(mask, count, 1)
	return err
}

// identified returns a weight whose name follows from its values, so that equal edits share a plan.
func identified(values []float32, shape ...int) *weights.Tensor {
	data := weights.Encode(weights.F32, values)
	return weights.FromBytes(fmt.Sprintf("vector %v %x", shape, sha256.Sum256(data)), weights.F32, data, shape...)
}

// acts reports whether the edit can reach a row in a phase.
func (p *placed) acts(phase graph.Phase) bool {
	switch positions := p.allPositions(); {
	case p.Phase != nil && *p.Phase != phase:
		return false
	case phase == graph.Prefill:
		return true
	case positions != nil:
		return slices.Max(positions) >= 0
	}
	return p.source == nil || p.source.passesPrompt()
}

// byRow reports whether the host says, row by row, what is edited.
func (p *placed) byRow() bool { return p.takes() || p.Site != nil || p.allPositions() != nil }

// takes reports whether the new rows come from a table.
func (p *placed) takes() bool { return p.source != nil || p.shelf != nil }

func (p *placed) change() runner.Change {
	key := fmt.Sprint(p.id, p.kind, p.byRow(), p.takes(), p.Site != nil, p.acts(graph.Prefill), p.acts(graph.Decode))
	for _, w := range []*weights.Tensor{p.constant, p.heads} {
		if key += ","; w != nil {
			key += w.Name
		}
	}
	change := runner.Change{Change: graph.Change{Name: p.node.Name, Splice: &graph.Splice{Key: key, Build: p.splice().build}}}
	if p.byRow() || p.Phase != nil {
		change.Supply, change.Fits = p.supply, p.fits
	}
	if source, ok := p.source.(*tensorSource); ok {
		change.FitsCount = source.fitsCount
	}
	change.OnlyDecode, change.OnlyPrefill = !p.acts(graph.Prefill), !p.acts(graph.Decode)
	if change.Prompts = len(p.PositionsEach); p.source != nil {
		change.Prompts = max(change.Prompts, p.source.prompts())
	}
	return change
}

// splice is what a placed edit builds. It holds no source, so that a cached plan keeps none alive.
type splice struct {
	id              string
	kind            kind
	constant, heads *weights.Tensor
	acts            [2]bool // by phase
	byRow, takes    bool
	byHead, scores  bool
}

func (p *placed) splice() splice {
	return splice{
		id: p.id, kind: p.kind, constant: p.constant, heads: p.heads,
		acts:  [2]bool{p.acts(graph.Prefill), p.acts(graph.Decode)},
		byRow: p.byRow(), takes: p.takes(),
		byHead: p.Site != nil && len(p.node.Shape) == 2, scores: graph.Is[graph.Scores](p.node),
	}
}

// The ends of its inputs' names.
const (
	rowInput    = ": row"  // of the table, or 0 with no table; -1 leaves the row as it is
	headInput   = ": head" // or Any
	sourceInput = ": source"
)

func (s splice) build(b *graph.Builder, x *graph.Node, phase graph.Phase) *graph.Node {
	if !s.acts[phase] {
		return x
	}
	where, row := b.Number(1), b.InputOf(x.Rows, s.id+rowInput, 1)
	if s.byRow {
		where = b.Map(graph.Less, b.Number(-1), row)
	}
	if s.heads != nil {
		where = b.Map(graph.Times, where, b.Constant(s.heads))
	}
	if s.byHead {
		head := b.InputOf(x.Rows, s.id+headInput, 1)
		own := b.Map(graph.Equal, head, b.Count(x.Shape[0], 1))
		where = b.Map(graph.Times, where, b.Map(graph.Plus, own, b.Map(graph.Equal, head, b.Number(Any))))
	}
	if s.scores { // a key that the row does not see stays unseen
		where = b.Map(graph.Times, where, b.Seen(x))
	}
	return b.Map(graph.Where, where, s.changed(b, x, row), x).For("edit")
}

func (s splice) changed(b *graph.Builder, x, row *graph.Node) *graph.Node {
	switch {
	case s.kind == zero:
		return b.Number(0)
	case s.takes:
		return b.Take(b.InputOf(graph.Table, s.id+sourceInput, x.Shape...), row)
	case s.kind == plus:
		return b.Map(graph.Plus, x, b.Constant(s.constant))
	case s.kind == projectOut:
		direction := b.Constant(s.constant)
		return b.Map(graph.Minus, x, b.Map(graph.Times, b.Sum(b.Map(graph.Times, x, direction)), direction))
	}
	return b.Constant(s.constant)
}

// fits refuses a position that the run will not reach, and a source that does not line up with the prompt.
func (p *placed) fits(prompt, length, later int) error {
	positions := p.positionsOf(prompt)
	if positions != nil && len(positions) == 0 {
		return nil
	}
	first, end := 0, length+later
	if p.Phase != nil && *p.Phase == graph.Prefill {
		end = length
	} else if p.Phase != nil && later > 0 {
		first = length
	}
	for _, position := range positions {
		if position < -length || position >= end || 0 <= position && position < first {
			return fmt.Errorf("there is no position %d to edit: they go from %d to %d", position, first, end-1)
		}
	}
	if p.source == nil {
		return nil
	}
	return p.source.fits(prompt, length, positions)
}

// edited reports whether a row is, and if so by which of its prompt's positions, or Any if they are all.
func (p *placed) edited(at runner.Place) (which int, ok bool) {
	if p.Site != nil {
		if _, only := p.Site(at.Sequence); only != Any && only != at.Position {
			return 0, false
		}
	}
	positions := p.positionsOf(at.Prompt)
	which = slices.IndexFunc(positions, func(position int) bool { return resolve(position, at.Length) == at.Position })
	return which, positions == nil || which >= 0
}

// resolve counts a negative position back from a prompt's end.
func resolve(position, length int) int {
	if position < 0 {
		return position + length
	}
	return position
}

func (p *placed) supply(in *runner.Inputs) {
	in.Each(p.id+headInput, func(at runner.Place, row []float32) {
		head, _ := p.Site(at.Sequence)
		row[0] = float32(head)
	})
	if p.shelf != nil {
		in.TakeShelved(p.id+rowInput, p.id+sourceInput, p.shelf, p.node.Name, func(at runner.Place) bool {
			_, ok := p.edited(at)
			return ok
		})
		return
	}
	if p.source == nil {
		in.Each(p.id+rowInput, func(at runner.Place, row []float32) {
			if _, ok := p.edited(at); !ok {
				row[0] = -1
			}
		})
		return
	}
	in.Take(p.id+rowInput, []string{p.id + sourceInput}, func(at runner.Place, _ string) []float32 {
		which, ok := p.edited(at)
		if !ok {
			return nil
		}
		row := p.source.row(at, p.positionsOf(at.Prompt), which)
		if row == nil || !p.node.ByKey() {
			return row
		}
		return atSlots(row, p.node.Shape[0], at.Segment, in.Keys)
	})
}

// atSlots moves a row [heads, keys] to where a batch with so many keys has its sequence.
func atSlots(row []float32, heads int, s *runner.Segment, keys int) []float32 {
	moved, own := make([]float32, heads*keys), len(row)/heads
	for head := range heads {
		copy(moved[head*keys+s.First:][:s.To], row[head*own:][:own])
	}
	return moved
}
