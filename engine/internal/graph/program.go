package graph

import (
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Phase tells a prompt from the tokens generated after it.
type Phase int

const (
	// Prefill runs any number of tokens at once.
	Prefill Phase = iota
	// Decode runs one token, and always picks it.
	Decode
)

func (p Phase) String() string { return [...]string{"prefill", "decode"}[p] }

// Change is an intervention at a named tensor: Vector is added on the device, or, if it is nil, the host edits the rows.
type Change struct {
	Name   string
	Vector *weights.Tensor
}

// Request says what is wanted from a graph.
type Request struct {
	Phase   Phase
	Keep    []string // the tensors that go to the host, as they are after any changes
	Changes []Change // those at one name apply in order
	// Stateless says that no later batch continues this one, so only what Keep needs has to run.
	// Otherwise every cache is filled.
	Stateless bool
}

// Program is a graph cut down to one request: what a backend compiles.
type Program struct {
	Phase Phase
	Nodes []*Node            // all of which are needed, in order; none is an Alias or has a long form
	Kept  map[*Node][]string // the names under which a node goes to the host
	Edits map[*Node]int      // for each Edit node, its index in Request.Changes
}

// Caches lists the caches that the program appends to.
func (p *Program) Caches() []*Cache {
	var caches []*Cache
	for _, n := range p.Nodes {
		if op, ok := n.Op.(Append); ok {
			caches = append(caches, op.Cache)
		}
	}
	return caches
}

// Specialise applies a request's changes, and drops whatever it does not need.
func (g *Graph) Specialise(request Request) (*Program, error) {
	for _, change := range request.Changes {
		n := g.Node(change.Name)
		if n == nil {
			return nil, fmt.Errorf("the model has no tensor named %s", change.Name)
		}
		if change.Vector != nil && !fitsRow(change.Vector, n) {
			return nil, fmt.Errorf("a vector of shape %v cannot be added to %s, whose rows have shape %v", change.Vector.Shape, n, n.Shape)
		}
	}
	p := &Program{Phase: request.Phase, Kept: map[*Node][]string{}, Edits: map[*Node]int{}}
	values := make(map[*Node]*Node, len(g.Nodes)) // for each node of the graph, the node of the program that holds its value
	named := map[string]*Node{}
	changed := map[*Node]bool{}
	for _, n := range g.Nodes {
		value := p.translate(n, values, changed)
		for i, change := range request.Changes {
			if change.Name == n.Name {
				value, changed[n] = p.apply(value, n, change, i), true
			}
		}
		values[n], named[n.Name] = value, value
	}
	for _, name := range request.Keep {
		value := named[name]
		if value == nil || name == "" {
			return nil, fmt.Errorf("the model has no tensor named %s", name)
		}
		if !slices.Contains(p.Kept[value], name) {
			p.Kept[value] = append(p.Kept[value], name)
		}
	}
	p.prune(request.Stateless)
	return p, nil
}

func (p *Program) translate(n *Node, values map[*Node]*Node, changed map[*Node]bool) *Node {
	if _, ok := n.Op.(ByPhase); ok {
		return values[n.Inputs[p.Phase]]
	}
	_, isAlias := n.Op.(Alias)
	_, isPick := n.Op.(Pick)
	if isAlias || isPick && p.Phase == Decode {
		return values[n.Inputs[0]]
	}
	if n.Long != nil && changedBetween(n.Long, n.Inputs, changed) {
		return values[n.Long]
	}
	clone := *n
	clone.Long, clone.Inputs = nil, make([]*Node, len(n.Inputs))
	for i, input := range n.Inputs {
		clone.Inputs[i] = values[input]
	}
	p.Nodes = append(p.Nodes, &clone)
	return &clone
}

// changedBetween reports whether a node was changed on the way from stops to n.
func changedBetween(n *Node, stops []*Node, changed map[*Node]bool) bool {
	if slices.Contains(stops, n) {
		return false
	}
	return changed[n] || slices.ContainsFunc(n.Inputs, func(input *Node) bool { return changedBetween(input, stops, changed) })
}

func (p *Program) apply(value, at *Node, change Change, index int) *Node {
	n := &Node{Op: AddVector{Vector: change.Vector}, Inputs: []*Node{value}, Rows: at.Rows, Zoom: at.Zoom, Shape: at.Shape, Layer: at.Layer}
	if change.Vector == nil {
		n.Op, p.Edits[n] = Edit{}, index
	}
	n.Role = n.Op.Kind()
	p.Nodes = append(p.Nodes, n)
	return n
}

func (p *Program) prune(stateless bool) {
	needed := map[*Node]bool{}
	for _, n := range slices.Backward(p.Nodes) {
		_, appends := n.Op.(Append)
		if !needed[n] && p.Kept[n] == nil && (stateless || !appends && n.State() == nil) {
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
