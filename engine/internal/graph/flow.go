package graph

// The ops that bring values in, name them and choose among them, and compute nothing.

// Input is rows that the host supplies with each batch, under Name.
type Input struct {
	weightless
	Name string
	// Optional lets a run do without it, and then without all that follows from it, as far as an Either.
	Optional bool
}

// Pick keeps some rows: those that the batch lists for the node's axis, which is Picked or Sequences.
type Pick struct{ weightless }

// Alias is its input under another name.
type Alias struct{ weightless }

// Either is its first input in a run that has the optional inputs for it, and otherwise its second.
type Either struct{ weightless }

// ByPhase is its first input in Prefill and its second in Decode.
type ByPhase struct{ weightless }

// Edit is its input after the host has changed it. Only Specialise makes one.
type Edit struct{ weightless }

func (Input) Kind() string   { return "input" }
func (Pick) Kind() string    { return "pick" }
func (Alias) Kind() string   { return "alias" }
func (Either) Kind() string  { return "either" }
func (ByPhase) Kind() string { return "by_phase" }
func (Edit) Kind() string    { return "edit" }

// Input adds rows that the host supplies, as a tensor of the same name.
func (b *Builder) Input(name string, shape ...int) *Node {
	return b.Supplied(Input{Name: name}, 0, shape...).As(name)
}

// InputOf adds an input with the rows of any axis, whose tensor has no name.
func (b *Builder) InputOf(rows Axis, name string, shape ...int) *Node {
	n := b.add(Input{Name: name}, shape)
	n.Rows = rows
	return n
}

// Supplied adds an input whose tensor has no name yet. Only a picture has a zoom.
func (b *Builder) Supplied(op Input, zoom int, shape ...int) *Node {
	b.Require((zoom > 0) == (b.graph.Rows == Pixels), "input %s has zoom %d in a graph of %v", op.Name, zoom, b.graph.Rows)
	n := b.add(op, shape)
	n.Zoom = zoom
	return n
}

// Pick adds the rows of x whose results were asked for.
func (b *Builder) Pick(x *Node) *Node {
	n := b.add(Pick{}, x.Shape, x)
	n.Rows = Picked
	return n
}

// Alias adds another name for x, which can be changed without changing x. It costs nothing.
func (b *Builder) Alias(x *Node, name string) *Node { return b.add(Alias{}, x.Shape, x).As(name) }

// Either adds a tensor that is with, in a run that has the optional inputs for that, and otherwise without.
func (b *Builder) Either(with, without *Node) *Node {
	b.requireAlike(with, without)
	return b.add(Either{}, with.Shape, with, without)
}

// ByPhase adds a tensor that is one of two, by the phase.
func (b *Builder) ByPhase(prefill, decode *Node) *Node {
	b.requireAlike(prefill, decode)
	return b.add(ByPhase{}, prefill.Shape, prefill, decode)
}
