package graph

// The ops that only a user's layer pipeline makes.

// RoundHalf is each value rounded to the nearest f16, ties to even. A value past f16's range becomes infinite.
type RoundHalf struct{}

// ByPhase is its first input in Prefill and its second in Decode. Specialise removes it, so backends never see one.
type ByPhase struct{}

func (RoundHalf) Kind() string { return "round_half" }
func (ByPhase) Kind() string   { return "by_phase" }

// RoundHalf adds x rounded to f16.
func (b *Builder) RoundHalf(x *Node) *Node { return b.add(RoundHalf{}, x.Shape, x) }

// ByPhase adds a tensor that is one of two, by the phase.
func (b *Builder) ByPhase(prefill, decode *Node) *Node {
	b.requireAlike(prefill, decode)
	return b.add(ByPhase{}, prefill.Shape, prefill, decode)
}
