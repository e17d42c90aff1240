package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Op is the mathematics of a node. Every backend implements every op, and the contract suite holds them to it.
type Op interface {
	// Kind is the op's name in kernel sources and messages.
	Kind() string
	// Weights lists all that the op reads: matrices, which are worth keeping packed, and vectors, which are not.
	Weights() (matrices, vectors []*weights.Tensor)
}

// weightless is embedded by an op to say that it reads no weights.
type weightless struct{}

func (weightless) Weights() (matrices, vectors []*weights.Tensor) { return nil, nil }

// present leaves out the weights that an op may lack.
func present(tensors ...*weights.Tensor) []*weights.Tensor {
	return slices.DeleteFunc(tensors, func(t *weights.Tensor) bool { return t == nil })
}

// NoLayer is the Layer of a node outside the repeated layers.
const NoLayer = -1

// Node is one tensor and the op that computes it.
type Node struct {
	Op     Op
	Inputs []*Node
	Rows   Axis
	Zoom   int // with Pixels, how many times as high and as wide as the batch's base grid the picture is
	Shape

	Name  string // such as "layer.3.q_proj"; empty if users cannot reach the tensor
	Role  string // the key under which a kernel path picks this node's kernel, such as "rope_q"
	Layer int

	// Sparse says that the rows mean something only where the prompt has its optional inputs,
	// as a connector's do at a picture's tokens. The host sees no others.
	Sparse bool
	// Long, if set, computes the same values by way of tensors that Op never forms, such as attention
	// probabilities. It runs only when one of those is asked for, and replaces this node only when one is changed.
	Long *Node
	// Aside says that the tensor is part of another's long form.
	Aside bool
	// Backward says that the tensor is a derivative, or on the way to one. Those can be tiny, so they stay in f32.
	Backward bool
}

// Is reports whether a node's op is a T.
func Is[T Op](n *Node) bool {
	_, ok := n.Op.(T)
	return ok
}

// String names the node for a message.
func (n *Node) String() string {
	if n.Name != "" && !strings.HasPrefix(n.Name, numberSign) {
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

// Scarce reports whether the tensor can lack a row for a token at which the others have one.
func (n *Node) Scarce() bool { return n.Sparse || n.Rows == Sequences }

// Origin is the node that computes what an alias names, and any other node itself.
func (n *Node) Origin() *Node {
	for Is[Alias](n) {
		n = n.Inputs[0]
	}
	return n
}

// Nodes is a list in which inputs come before the nodes that read them.
type Nodes []*Node

// Names lists the named tensors in the order in which they are computed.
func (nodes Nodes) Names() []string {
	var names []string
	for _, n := range nodes {
		if n.Name != "" {
			names = append(names, n.Name)
		}
	}
	return names
}

// Has reports whether any node passes a test.
func (nodes Nodes) Has(test func(*Node) bool) bool { return slices.ContainsFunc(nodes, test) }

// Read reports whether n is an input of any of the nodes.
func (nodes Nodes) Read(n *Node) bool {
	return nodes.Has(func(reader *Node) bool { return slices.Contains(reader.Inputs, n) })
}
