package contract

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Case is a graph, what is asked of it, and a script of batches.
type Case struct {
	Name string // a group and what sets the case apart in it, such as "linear/bf16_130x37"

	rows      graph.Axis
	script    []action
	keep      string   // a pattern of the names that go to the host
	edits     []string // the names that the host edits
	additions []string // the names to which the device adds a vector
	force     string   // a pattern of the kept names that Observe changes, with Batch.Force
	stateless bool
	together  bool
	input     func(random *rand.Rand, row int) float64 // a value of an input; nil for standard normal ones

	graph    func() *graph.Graph
	expected func() (*transcript, error)
}

// newCase finishes c. Unless it says otherwise, it keeps the tensors whose names start with "out", and plays the usual batches.
func newCase(c Case, build func(m *maker)) *Case {
	if c.keep == "" {
		c.keep = "out*"
	}
	if c.script == nil {
		c.script = usualScript
	}
	c.graph = sync.OnceValue(func() *graph.Graph {
		m := &maker{Builder: graph.NewBuilder(c.rows), random: source(c.Name, 0)}
		build(m)
		g, err := m.Graph()
		if err != nil {
			panic(fmt.Sprintf("contract: case %s: %v", c.Name, err))
		}
		return g
	})
	c.expected = sync.OnceValues(func() (*transcript, error) { return c.play(context.Background(), oracle{}, Options{}) })
	return &c
}

// source returns random numbers that depend on its arguments alone.
func source(name string, index int) *rand.Rand {
	hash := fnv.New64()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(hash.Sum64(), uint64(index)))
}

// Graph returns the case's graph.
func (c *Case) Graph() *graph.Graph { return c.graph() }

// Program returns what the case asks a device to compile for a phase.
func (c *Case) Program(phase graph.Phase) *graph.Program {
	g, request := c.graph(), graph.Request{Phase: phase, Stateless: c.stateless, Together: c.together}
	request.Keep = slices.DeleteFunc(g.Names(), func(name string) bool { return !graph.Matches(c.keep, name) })
	for _, n := range g.Inputs() {
		request.Inputs = append(request.Inputs, n.Name)
	}
	m := &maker{random: source(c.Name, 1)}
	for _, name := range c.additions {
		request.Changes = append(request.Changes, graph.Change{Name: name, Vector: m.vector(0, g.Node(name).Last())})
	}
	for _, name := range c.edits {
		request.Changes = append(request.Changes, graph.Change{Name: name})
	}
	program, err := g.Specialise(request)
	if err != nil {
		panic(fmt.Sprintf("contract: case %s: %v", c.Name, err))
	}
	return program
}

// Kinds lists the kinds of op that the case runs, sorted.
func (c *Case) Kinds() []string {
	var kinds []string
	for _, n := range c.Program(graph.Prefill).Nodes {
		kinds = append(kinds, n.Op.Kind())
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// Covering returns the cases that run any of these kinds of op.
func Covering(cases []*Case, kinds ...string) []*Case {
	return slices.DeleteFunc(slices.Clone(cases), func(c *Case) bool {
		return !slices.ContainsFunc(c.Kinds(), func(kind string) bool { return slices.Contains(kinds, kind) })
	})
}

// Named returns the cases whose names fit a pattern, as graph.Matches reads it.
func Named(cases []*Case, pattern string) []*Case {
	return slices.DeleteFunc(slices.Clone(cases), func(c *Case) bool { return !graph.Matches(pattern, c.Name) })
}
