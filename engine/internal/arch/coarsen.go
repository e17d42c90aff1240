package arch

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A family is written as its paper is: a norm times a weight, an activation times a product, a slice of a fused
// product. Each such phrase becomes the coarse op that computes it, for which there are fast kernels. A phrase takes in
// only tensors that have no name, and what is no phrase stays as it was written.

// coarsener has the number of each node's readers.
type coarsener map[*graph.Node]int

// coarsen changes the nodes in place, and leaves behind some that nothing reads.
func coarsen(nodes graph.Nodes) graph.Nodes {
	c := coarsener{}
	for _, n := range nodes {
		for _, input := range n.Inputs {
			c[input]++
		}
	}
	for _, n := range nodes {
		if n.Rows == graph.Single {
			foldConstant(n)
		} else if len(n.Inputs) > 0 && !n.ByKey() {
			c.coarsen(n)
		}
	}
	return nodes
}

func become(n *graph.Node, op graph.Op, inputs ...*graph.Node) {
	n.Op, n.Inputs, n.Role = op, inputs, op.Kind()
}

// inner returns the op of a tensor that has no name and one reader, if it is a T.
func inner[T graph.Op](c coarsener, n *graph.Node) (op T, ok bool) {
	op, ok = n.Op.(T)
	return op, ok && n.Name == "" && c[n] == 1
}

// constant returns the value of a node that is one, or nil.
func constant(n *graph.Node) *weights.Tensor {
	op, _ := n.Op.(graph.Constant)
	return op.Value
}

// number returns the value of a node that is one number.
func number(n *graph.Node) (value float32, ok bool) {
	if constant(n) == nil || n.Width(0) != 1 {
		return 0, false
	}
	return constant(n).Floats()[0], true
}

// foldConstant makes a weight of a weight in another shape, and of one of its rows.
func foldConstant(n *graph.Node) {
	if len(n.Inputs) == 0 || constant(n.Inputs[0]) == nil {
		return
	}
	w := constant(n.Inputs[0])
	switch n.Op.(type) {
	case graph.Reshape:
		become(n, graph.Constant{Value: w.Reshaped(n.Shape...)})
	case graph.Gather:
		if row, ok := number(n.Inputs[1]); ok && len(w.Shape) == 2 && 0 <= row && int(row) < w.Rows() {
			become(n, graph.Constant{Value: w.RowRange(int(row), int(row)+1)})
		}
	}
}

// unshaped looks through a Reshape, for an op that reads a row whatever its shape.
func (c coarsener) unshaped(n *graph.Node) *graph.Node {
	if _, ok := inner[graph.Reshape](c, n); ok {
		return n.Inputs[0]
	}
	return n
}

func (c coarsener) coarsen(n *graph.Node) {
	x := n.Inputs[0]
	switch op := n.Op.(type) {
	case product:
		n.Inputs[0] = c.unshaped(x)
	case graph.Slice, graph.Reshape:
		takeRows(n, x)
	case graph.Activate:
		filter, ok := inner[graph.Convolve](c, x)
		if ok && filter.Function == graph.Identity && op.Inner == 1 && op.Outer == 1 {
			filter.Function = op.Function
			become(n, filter, x.Inputs...)
		}
	case graph.Softmax:
		if _, ok := inner[graph.Gather](c, x); ok && routes(x) {
			become(n, graph.RouteWeights{Normalise: true}, x.Inputs...)
		}
	case graph.Gather:
		if _, ok := inner[graph.Softmax](c, x); ok && routes(n) {
			become(n, graph.RouteWeights{}, x.Inputs[0], n.Inputs[1])
		}
	case graph.Map:
		c.coarsenMap(op.Function, n)
	}
}

// routes reports whether a Gather takes a vector's values at the ids of a TopK.
func routes(gather *graph.Node) bool {
	x, ids := gather.Inputs[0], gather.Inputs[1]
	return len(x.Shape) == 1 && x.Rows == ids.Rows && graph.Is[graph.TopK](ids.Origin())
}

// takeRows has a part of a product be the product with those rows of the weight, which stay packed.
func takeRows(n, x *graph.Node) {
	whole, ok := x.Op.(product)
	if !ok || x.Name != "" {
		return
	}
	if slice, ok := n.Op.(graph.Slice); ok {
		rows := make([]int, n.Width(0))
		for i := range rows {
			rows[i] = i/n.Last()*x.Last() + slice.From + i%n.Last()
			if whole.rows != nil {
				rows[i] = whole.rows[rows[i]]
			}
		}
		whole.rows = rows
	}
	become(n, whole, x.Inputs...)
}

func (c coarsener) coarsenMap(function graph.Function, n *graph.Node) {
	x, y := n.Inputs[0], n.Inputs[len(n.Inputs)-1]
	if x.Rows == graph.Single && function != graph.Over {
		x, y = y, x
	}
	if x.Rows == graph.Single || !slices.Equal(x.Shape, n.Shape) {
		return
	}
	alike := y.Rows == x.Rows && slices.Equal(x.Shape, y.Shape)
	factor, isNumber := number(y)
	switch {
	case function == graph.Plus && alike:
		become(n, graph.Add{}, x, c.unshaped(y))
	case function == graph.Plus:
		c.addWeight(n, x, constant(y))
	case function == graph.Times && c.scaleNorm(n, x, y), function == graph.Times && c.scaleShares(n, x, y):
	case function == graph.Times && alike:
		c.gate(n, x, y)
	case function == graph.Times && isNumber:
		become(n, graph.Activate{Function: graph.Identity, Inner: 1, Outer: factor}, x)
	case function == graph.Over && isNumber:
		become(n, graph.Activate{Function: graph.Identity, Inner: 1, Outer: 1 / factor}, x)
	}
}

// fits reports whether a weight has a value for each along a node's last axis.
func fits(w *weights.Tensor, n *graph.Node) bool {
	return w != nil && slices.Equal(w.Shape, []int{n.Last()})
}

func (c coarsener) addWeight(n, x *graph.Node, w *weights.Tensor) {
	if !fits(w, x) {
		return
	}
	if norm, ok := inner[graph.Norm](c, x); ok && norm.Bias == nil {
		norm.Bias = w
		become(n, norm, x.Inputs...)
	} else if filter, ok := inner[graph.Convolve](c, x); ok && filter.Bias == nil && filter.Function == graph.Identity {
		filter.Bias = w
		become(n, filter, x.Inputs...)
	} else {
		become(n, graph.AddVector{Vector: w}, x)
	}
}

// scaleNorm is for a bare norm times a weight, or times a weight plus a number.
func (c coarsener) scaleNorm(n, x, y *graph.Node) bool {
	norm, ok := inner[graph.Norm](c, x)
	if !ok || norm.Weight != nil || norm.Bias != nil {
		return false
	}
	if sum, isMap := y.Op.(graph.Map); isMap && sum.Function == graph.Plus {
		norm.Offset, ok = number(y.Inputs[1])
		y = y.Inputs[0]
	}
	if norm.Weight = constant(y); !ok || !fits(norm.Weight, x) {
		return false
	}
	become(n, norm, x.Inputs...)
	return true
}

// scaleShares is for experts' shares times a weight's values at the same ids.
func (c coarsener) scaleShares(n, x, y *graph.Node) bool {
	shares, ok := inner[graph.RouteWeights](c, x)
	if !ok || shares.Scale != nil || !graph.Is[graph.Gather](y) || y.Name != "" || y.Inputs[1] != x.Inputs[1] {
		return false
	}
	if shares.Scale = constant(y.Inputs[0]); !fits(shares.Scale, x.Inputs[0]) {
		return false
	}
	become(n, shares, x.Inputs...)
	return true
}

// gate is for a product of two tensors, of which either may be an activation's result.
func (c coarsener) gate(n, x, y *graph.Node) {
	for _, pair := range [][2]*graph.Node{{x, y}, {y, x}} {
		if op, ok := inner[graph.Activate](c, pair[0]); ok && len(pair[0].Inputs) == 1 {
			become(n, op, pair[0].Inputs[0], pair[1])
			return
		}
	}
	become(n, graph.Activate{Function: graph.Identity, Inner: 1, Outer: 1}, x, y)
}
