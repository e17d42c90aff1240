package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Phase tells a prompt from the tokens generated after it.
type Phase int

const (
	// Prefill runs any number of tokens at once.
	Prefill Phase = iota
	// Decode runs one token of each sequence, and always picks it.
	Decode
)

func (p Phase) String() string { return [...]string{"prefill", "decode"}[p] }

// Check refuses a number that is no phase.
func (p Phase) Check() error {
	if p != Prefill && p != Decode {
		return errors.New("a phase is PrefillPhase or DecodePhase")
	}
	return nil
}

// Change is an intervention at a named tensor: Vector is added on the device, or Splice is put in there.
// With neither, the host edits the rows.
type Change struct {
	Name   string
	Vector *weights.Tensor
	Splice *Splice
}

// Splice is some nodes that take a tensor's place.
type Splice struct {
	Key string // equal for splices that build the same
	// Build returns the tensor that stands for x, which may be x.
	Build func(b *Builder, x *Node, phase Phase) *Node
}

// Request says what is wanted from a graph.
type Request struct {
	Phase Phase
	// Inputs names those that will be supplied. A name below whose tensor needs any other is passed over.
	Inputs  []string
	Keep    []string // the tensors that go to the host, as they are after any changes
	Changes []Change // those at one name apply in order
	// Stateless says that no later batch continues this one, so only what Keep needs has to run.
	// Otherwise every cache is filled.
	Stateless bool
	// Stretch is the length that dynamic rotations follow, or zero for one within Graph.Unstretched.
	Stretch int
	// Together lets a batch hold several causal sequences that will be continued, or more than MaxRows rows,
	// or in Decode more than one. No cache is then a ring.
	Together bool
	// OnlyPicked has a kept tensor go to the host with its picked rows alone, unless it has an axis of keys.
	OnlyPicked bool
	// Extension, if set, adds to the program once the changes are made.
	Extension *Extension
}

// Extension is more nodes after a program's, such as its derivatives.
type Extension struct {
	Key string // equal for extensions that build the same
	// Build is given a builder that has the program's nodes, and its tensors by name. It may give names to more, for
	// Keep. The host edits those in edits, at the tensors that it names.
	Build func(b *Builder, named map[string]*Node, edits map[*Node]string)
}

// Program is a graph cut down to one request: what a backend compiles.
type Program struct {
	Nodes // all of which are needed; none is an Alias, an Either or a ByPhase, or has a long form
	Rows  Axis
	Phase Phase
	// Together is the request's.
	Together bool
	// Routes and Sharp say how the whole graph magnifies small errors: by choosing among experts, and by attention whose
	// scores are not scaled down.
	Routes, Sharp bool
	// Embeds says that the whole graph pools a text into one vector.
	Embeds bool
	Kept   map[*Node][]string // the names under which a node goes to the host
	Edits  map[*Node]int      // for each Edit node, its index in Request.Changes
}

// Specialise applies a request's changes, and drops whatever it does not need.
func (g *Graph) Specialise(request Request) (*Program, error) {
	if err := g.Check(request); err != nil {
		return nil, err
	}
	p := &Program{
		Rows: g.Rows, Phase: request.Phase, Together: request.Together,
		Kept: map[*Node][]string{}, Edits: map[*Node]int{},
	}
	p.Routes = g.Has(Is[RouteWeights])
	p.Embeds = g.Has(Is[Pool])
	p.Sharp = g.Has(func(n *Node) bool {
		op, ok := n.Op.(Attention)
		return ok && op.Scale >= 1
	})
	named := map[string]*Node{}
	changed := map[*Node]bool{}
	splices := NewBuilder(g.Rows)
	p.Nodes = g.Given(request.Inputs...).Rewrite(func(old, n *Node) *Node {
		request.adapt(n, g.Rows)
		own := p.translate(old, n, changed)
		value := own
		for i, change := range request.Changes {
			switch {
			case change.Name != old.Name:
			case change.Splice != nil:
				splices.Layer(n.Layer)
				value = change.Splice.Build(splices, value, p.Phase)
				value.Sparse = value.Sparse || n.Sparse && value != own
			default:
				value = p.apply(value, n, change, i)
			}
		}
		named[old.Name], changed[old] = value, value != own
		return value
	}).Nodes
	if splices.err != nil {
		return nil, splices.err
	}
	if err := p.extend(request, named); err != nil {
		return nil, err
	}
	for _, name := range request.Keep {
		if value := named[name]; value != nil && !slices.Contains(p.Kept[value], name) {
			p.Kept[value] = append(p.Kept[value], name)
		}
	}
	p.prune(request.Stateless)
	if request.OnlyPicked && p.Phase == Prefill {
		p.pickKept()
	}
	return p, nil
}

func (p *Program) extend(request Request, named map[string]*Node) error {
	if request.Extension == nil {
		return nil
	}
	b, edits := NewBuilder(p.Rows), map[*Node]string{}
	for n, index := range p.Edits {
		edits[n] = request.Changes[index].Name
	}
	b.graph.Nodes = p.Nodes
	request.Extension.Build(b, named, edits)
	p.Nodes = b.graph.Nodes
	return b.err
}

// adapt fits a copy of a node to the request.
func (r Request) adapt(n *Node, rows Axis) {
	if r.Phase == Decode && (n.Rows == Picked || n.Rows == Sequences) {
		n.Rows = rows // each row is picked, and ends its sequence so far
	}
	switch op := n.Op.(type) {
	case RoPE:
		if op.Dynamic != nil && r.Stretch > 0 {
			op.Frequencies = op.Dynamic.Frequencies(r.Stretch)
			n.Op = op
		}
	case Append:
		if r.Together {
			n.Op = Append{Cache: &Cache{Name: op.Cache.Name, Shape: op.Cache.Shape}}
		}
	}
}

// pickKept follows each kept node by a Pick, which is kept in its place.
func (p *Program) pickKept() {
	var nodes Nodes
	for _, n := range p.Nodes {
		nodes = append(nodes, n)
		if p.Kept[n] == nil || n.Rows != p.Rows || n.ByKey() {
			continue
		}
		pick := &Node{Op: Pick{}, Inputs: []*Node{n}, Rows: Picked, Shape: n.Shape, Layer: n.Layer, Sparse: n.Sparse}
		p.Kept[pick] = p.Kept[n]
		delete(p.Kept, n)
		nodes = append(nodes, pick.For(pick.Op.Kind()))
	}
	p.Nodes = nodes
}

// Check refuses a request for a tensor that the graph lacks, or with a vector that does not fit.
func (g *Graph) Check(request Request) error {
	for _, name := range request.Keep {
		if g.Node(name) == nil && request.Extension == nil {
			return fmt.Errorf("the model has no tensor named %s", name)
		}
	}
	for _, change := range request.Changes {
		switch n := g.Node(change.Name); {
		case n == nil:
			return fmt.Errorf("the model has no tensor named %s", change.Name)
		case change.Vector != nil && !fitsRow(change.Vector, n):
			return fmt.Errorf("a vector of shape %v cannot be added to %s, whose rows have shape %v",
				change.Vector.Shape, n, n.Shape)
		}
	}
	return nil
}

// translate returns the node that holds the value of n, the copy of old, before any change at its name.
func (p *Program) translate(old, n *Node, changed map[*Node]bool) *Node {
	switch {
	case Is[ByPhase](n):
		return n.Inputs[p.Phase]
	case Is[Alias](n), Is[Pick](n) && p.Phase == Decode:
		return n.Inputs[0]
	case old.Long != nil && changedAside(old.Long, changed):
		return n.Long
	}
	n.Long = nil
	return n
}

// changedAside reports whether a tensor of the long form that ends in n was changed.
func changedAside(n *Node, changed map[*Node]bool) bool {
	return n.Aside && (changed[n] || Nodes(n.Inputs).Has(func(input *Node) bool { return changedAside(input, changed) }))
}

func (p *Program) apply(value, at *Node, change Change, index int) *Node {
	n := &Node{
		Op: AddVector{Vector: change.Vector}, Inputs: []*Node{value},
		Rows: at.Rows, Zoom: at.Zoom, Shape: at.Shape, Layer: at.Layer, Sparse: at.Sparse,
	}
	if change.Vector == nil {
		n.Op, p.Edits[n] = Edit{}, index
	}
	return n.For(n.Op.Kind())
}

func (p *Program) prune(stateless bool) {
	needed := map[*Node]bool{}
	for _, n := range slices.Backward(p.Nodes) {
		if !needed[n] && p.Kept[n] == nil && !Is[Hold](n) && (stateless || !n.Remembers()) {
			delete(p.Edits, n)
			continue
		}
		needed[n] = true
		for _, input := range n.Inputs {
			needed[input] = true
		}
	}
	p.Nodes = slices.DeleteFunc(p.Nodes, func(n *Node) bool { return !needed[n] })
}
