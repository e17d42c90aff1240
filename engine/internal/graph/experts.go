package graph

import "github.com/dopplernb/dopplernb/engine/internal/weights"

// The ops of a mixture of E experts, of which each token uses K. Expert ids travel as floats, like any other tensor,
// so that they can be traced and patched. An op that reads one truncates it and clamps it to [0, E−1]; NaN reads as 0.

// TopK is the ids [K] of the largest of its input's values [E], largest first. Of equal values the lower id comes first.
type TopK struct{ weightless }

// RouteWeights is the share [K] of each chosen expert, from the router's logits [E] and the ids [K]: the softmax of
// the logits at those ids. With Normalise the softmax is over the K chosen logits alone, so that the shares sum to one.
// Each share is then multiplied by Scale[id], unless Scale [E] is nil.
type RouteWeights struct {
	Normalise bool
	Scale     *weights.Tensor
}

// ExpertLinear is y[k] = x Weight[ids[k]]ᵀ, for Weight [E, out, in]. Its inputs are x and the ids [K], and it gives [K, out].
// x is [in], which all K experts read, or [K, in], a row for each. Only the chosen experts' weights are read.
type ExpertLinear struct {
	Weight *weights.Tensor
}

// Combine is Σ_k shares[k] × x[k], for its inputs x [K, W] and shares [K].
type Combine struct{ weightless }

func (TopK) Kind() string         { return "top_k" }
func (RouteWeights) Kind() string { return "route_weights" }
func (ExpertLinear) Kind() string { return "expert_linear" }
func (Combine) Kind() string      { return "combine" }

func (op RouteWeights) Weights() (_, _ []*weights.Tensor) { return nil, present(op.Scale) }
func (op ExpertLinear) Weights() (_, _ []*weights.Tensor) { return present(op.Weight), nil }

// TopK adds the ids of the k largest logits.
func (b *Builder) TopK(logits *Node, k int) *Node {
	b.Require(0 < k && k <= logits.Width(0), "a token cannot use %d of %d experts", k, logits.Width(0))
	return b.add(TopK{}, []int{k}, logits)
}

// RouteWeights adds the chosen experts' shares.
func (b *Builder) RouteWeights(logits, ids *Node, op RouteWeights) *Node {
	b.requireShape(op.Scale, logits.Width(0))
	return b.add(op, ids.Shape, logits, ids)
}

// ExpertLinear adds the products of x with the chosen matrices of weight [E, out, in].
func (b *Builder) ExpertLinear(x, ids *Node, weight *weights.Tensor) *Node {
	experts, chosen := weight.Shape[0], ids.Width(0)
	out := weight.Rows() / experts
	b.requireShape(weight, experts, out, x.Last())
	b.Require(len(x.Shape) == 1 || len(x.Shape) == 2 && x.Shape[0] == chosen, "%s has rows of %v, which do not fit %d experts", x, x.Shape, chosen)
	return b.add(ExpertLinear{Weight: weight}, []int{chosen, out}, x, ids)
}

// Combine adds the weighted sum of the experts' outputs x [K, W].
func (b *Builder) Combine(x, shares *Node) *Node {
	b.Require(x.Width(0) == shares.Width(0)*x.Last(), "%s has rows of %v, but %s has rows of %v", x, x.Shape, shares, shares.Shape)
	return b.add(Combine{}, []int{x.Last()}, x, shares)
}
