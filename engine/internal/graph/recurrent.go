package graph

import "github.com/dopplernb/dopplernb/engine/internal/weights"

// State is the recurrent kind of cache: one f32 tensor of Shape that sums up a sequence so far. A session holds it by name.
//
// Its op takes a batch's rows in order. At a row whose span starts at its own slot the state is first set to zero, which
// keeps packed sequences apart. A state cannot be rewound: a batch starts at slot 0, or where the last batch ended,
// or where the snapshot that was just restored was taken. Where a batch has lanes, there is a state for each.
type State struct {
	Name  string // such as "layer.3.conv_state"
	Shape Shape
}

// Size is the number of values in the state.
func (s *State) Size() int { return s.Shape.Width(0) }

// Convolve is a causal convolution of each channel of x [C] along the tokens, with Weight [C, K] and K ≥ 2:
//
//	y[t, c] = Function(Bias[c] + Σ_j Weight[c, j] × x[t − (K−1) + j, c])
//
// State [K−1, C] is the K−1 rows of x before the next one, oldest first. Bias may be nil.
type Convolve struct {
	Weight, Bias *weights.Tensor
	Function     Activation
	State        *State
}

// DeltaRule is the gated delta rule of Yang et al. 2024. State is [H, Dk, Dv], and the result [H, Dv].
// Its inputs are a row that holds q [KeyHeads, Dk], k [KeyHeads, Dk] and v [H, Dv] end to end, then a [H], then b [H].
// Head h has the state S [Dk, Dv], reads q and k of head h / (H / KeyHeads), and for each token computes:
//
//	q = q / √(Σ q² + DeltaEpsilon) / √Dk
//	k = k / √(Σ k² + DeltaEpsilon)
//	S = S × exp(−exp(LogRate[h]) × softplus(a[h] + StepBias[h]))
//	S = S + k ⊗ (sigmoid(b[h]) × (v − kᵀS))
//	y = qᵀS
//
// softplus(x) is log(1 + eˣ), and x itself above 20. The columns of S never mix, so one launch can run a whole batch.
type DeltaRule struct {
	KeyHeads          int
	LogRate, StepBias *weights.Tensor // [H]
	State             *State
}

// DeltaEpsilon keeps a DeltaRule from dividing by a zero length.
const DeltaEpsilon = 1e-6

func (Convolve) Kind() string  { return "convolve" }
func (DeltaRule) Kind() string { return "delta_rule" }

func (op Convolve) Weights() (_, _ []*weights.Tensor)  { return nil, present(op.Weight, op.Bias) }
func (op DeltaRule) Weights() (_, _ []*weights.Tensor) { return nil, present(op.LogRate, op.StepBias) }

// State returns the state that the node carries from batch to batch, or nil.
func (n *Node) State() *State {
	switch op := n.Op.(type) {
	case Convolve:
		return op.State
	case DeltaRule:
		return op.State
	case Pool:
		return op.State
	}
	return nil
}

// Remembers reports whether later batches need the node to have run, even if nothing read it then.
// A Pool is not such a node: a sequence is pooled in all of its batches or in none.
func (n *Node) Remembers() bool { return Is[Append](n) || n.State() != nil && !Is[Pool](n) }

// States lists the nodes' recurrent states.
func (nodes Nodes) States() []*State {
	var states []*State
	for _, n := range nodes {
		if state := n.State(); state != nil {
			states = append(states, state)
		}
	}
	return states
}

// Convolve adds a convolution of x [C], whose state is named conv_state.
func (b *Builder) Convolve(x *Node, op Convolve) *Node {
	channels, taps := x.Width(0), op.Weight.Columns()
	b.Require(taps >= 2, "weight %s has shape %v, but a convolution needs at least two taps", op.Weight.Name, op.Weight.Shape)
	b.requireShape(op.Weight, channels, taps)
	b.requireShape(op.Bias, channels)
	op.State = &State{Name: qualify(b.layer, "conv_state"), Shape: []int{taps - 1, channels}}
	return b.add(op, x.Shape, x)
}

// DeltaRule adds the gated delta rule over qkv, with a and b as decay and strength. Its state is named delta_state.
func (b *Builder) DeltaRule(qkv, decay, strength *Node, op DeltaRule, keySize, valueSize int) *Node {
	heads := decay.Width(0)
	b.requireAlike(decay, strength)
	b.requireShape(op.LogRate, heads)
	b.requireShape(op.StepBias, heads)
	b.Require(op.KeyHeads > 0 && heads%op.KeyHeads == 0, "%d value heads do not divide among %d key heads", heads, op.KeyHeads)
	b.Require(qkv.Width(0) == 2*op.KeyHeads*keySize+heads*valueSize, "%s has rows of %v, which do not hold q, k and v", qkv, qkv.Shape)
	op.State = &State{Name: qualify(b.layer, "delta_state"), Shape: []int{heads, keySize, valueSize}}
	return b.add(op, []int{heads, valueSize}, qkv, decay, strength)
}
