package graph

// PoolMode is a way to sum up the rows of a sequence in one.
type PoolMode int

// The modes. Kernels know them by these numbers.
const (
	PoolFirst PoolMode = iota
	PoolLast
	PoolMax
	PoolMean
	PoolRootMean   // the sum, over the square root of the number of rows
	PoolRisingMean // the mean in which a sequence's row i, counted from one, has weight i
)

// MaxPoolModes is as many modes as one op can have.
const MaxPoolModes = 8

// Pool gives each row of x [W] the summary [modes × W] of its sequence up to that row, so a sequence may run in any
// number of batches. It leaves out the rows at which its second input [1], if it has one, is not zero; until it has
// counted a row, it gives zeros. State [2, modes × W] is each value so far, and the weight of the rows that it counts.
type Pool struct {
	weightless
	Modes []PoolMode
	State *State
}

func (Pool) Kind() string { return "pool" }

// Running adds a summary of each sequence of x [W] as far as each row. Its state has that name.
func (b *Builder) Running(x *Node, state string, mode PoolMode) *Node {
	return b.add(Pool{Modes: []PoolMode{mode}, State: &State{Name: state, Shape: Shape{2, x.Width(0)}}}, x.Shape, x)
}

// AtEnds adds the last row of each sequence of x.
func (b *Builder) AtEnds(x *Node) *Node {
	n := b.add(Pick{}, x.Shape, x)
	n.Rows = Sequences
	return n
}

// Pool adds a summary of each sequence of x, in rows of Sequences. Without the optional input skipped, which may be
// nil, every row counts. Its state is named pool_state.
func (b *Builder) Pool(x, skipped *Node, modes ...PoolMode) *Node {
	b.Require(0 < len(modes) && len(modes) <= MaxPoolModes, "a pooling has 1 to %d modes, not %d", MaxPoolModes, len(modes))
	shape := Shape{len(modes) * x.Width(0)}
	op := Pool{Modes: modes, State: &State{Name: qualify(b.layer, "pool_state"), Shape: Shape{2, shape[0]}}}
	running := b.add(op, shape, x)
	if skipped != nil {
		running = b.Either(b.add(op, shape, x, skipped), running)
	}
	return b.AtEnds(running)
}
