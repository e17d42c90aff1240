// Package graph describes a model as a list of named tensors, each computed by one op.
// It knows no device and no model: architectures build graphs, and backends run them.
//
// Every tensor is a run of rows. How many rows there are is a run-time value; the shape of one row is fixed.
package graph

import (
	"fmt"
	"slices"
	"strings"
)

// Axis says what a tensor's rows are.
type Axis int

const (
	// Tokens has a row for each token of the batch.
	Tokens Axis = iota
	// Picked has a row for each token whose result was asked for.
	Picked
	// Pixels has a row for each pixel of a picture, line after line.
	Pixels
)

// Keys, as the last entry of a shape, stands for the number of cache slots filled so far, this batch's included.
const Keys = -1

// NoLayer is the Layer of a node outside the repeated layers.
const NoLayer = -1

// Node is one tensor and the op that computes it.
type Node struct {
	Op     Op
	Inputs []*Node
	Rows   Axis
	Zoom   int   // with Pixels, how many times as high and as wide as the batch's base grid the picture is
	Shape  []int // of one row

	Name  string // such as "layer.3.q_proj"; empty if users cannot reach the tensor
	Role  string // the key under which a kernel path picks this node's kernel, such as "rope_q"
	Layer int

	// Long, if set, computes the same values by way of tensors that Op never forms, such as attention
	// probabilities. It runs only when one of those is asked for, and replaces this node only when one is changed.
	Long *Node
}

// Width is the number of values in one row when keys cache slots are filled.
func (n *Node) Width(keys int) int {
	width := 1
	for _, size := range n.Shape {
		if size == Keys {
			size = keys
		}
		width *= size
	}
	return width
}

// Last is the size of the last axis, over which norms and rotations work.
func (n *Node) Last() int { return n.Shape[len(n.Shape)-1] }

// String names the node for a message.
func (n *Node) String() string {
	if n.Name != "" {
		return n.Name
	}
	return qualify(n.Layer, n.Role)
}

// As gives the node a tensor name within its layer and returns it.
func (n *Node) As(name string) *Node {
	n.Name = qualify(n.Layer, name)
	return n
}

// For sets the role under which kernel paths know the node, and returns it.
func (n *Node) For(role string) *Node {
	n.Role = role
	return n
}

func qualify(layer int, name string) string {
	if layer == NoLayer {
		return name
	}
	return fmt.Sprintf("layer.%d.%s", layer, name)
}

// Graph is a whole model. It is never changed once built.
type Graph struct {
	Nodes []*Node // inputs come before the nodes that read them
}

// Names lists the named tensors in the order in which the model computes them.
func (g *Graph) Names() []string {
	var names []string
	for _, n := range g.Nodes {
		if n.Name != "" {
			names = append(names, n.Name)
		}
	}
	return names
}

// Node returns the tensor of that name, or nil.
func (g *Graph) Node(name string) *Node {
	if i := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 && name != "" {
		return g.Nodes[i]
	}
	return nil
}

// Matches reports whether a name fits a pattern, in which * matches any run of characters and spaces separate alternatives.
func Matches(pattern, name string) bool {
	return slices.ContainsFunc(strings.Fields(pattern), func(one string) bool {
		parts := strings.Split(one, "*")
		rest, ok := strings.CutPrefix(name, parts[0])
		if !ok || len(parts) == 1 {
			return ok && rest == ""
		}
		for _, part := range parts[1 : len(parts)-1] {
			if _, rest, ok = strings.Cut(rest, part); !ok {
				return false
			}
		}
		return strings.HasSuffix(rest, parts[len(parts)-1])
	})
}
