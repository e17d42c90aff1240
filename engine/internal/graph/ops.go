package graph

import "github.com/dopplernb/dopplernb/engine/internal/weights"

// Op is the mathematics of a node. Every backend implements every op, and the contract suite holds them to it.
type Op interface {
	// Kind is the op's name in kernel sources and messages.
	Kind() string
}

// Input is rows that the host supplies with each batch, under the node's name.
type Input struct{}

// Lookup is a row of Table [entries, width] for each token, times Scale.
type Lookup struct {
	Table      *weights.Tensor
	Scale      float32
	ByPosition bool // the token's position picks the row, not its id
}

// Linear is x Wᵀ + Bias, over the whole row of x. Weight is [out, in]; Bias is [out] or nil.
type Linear struct {
	Weight, Bias *weights.Tensor
}

// Norm scales each run along the last axis to a root mean square of one, and then by Offset + Weight, plus Bias.
// With Centre it subtracts the mean first, which makes it a layer norm. A nil Weight scales by one.
type Norm struct {
	Weight, Bias *weights.Tensor
	Epsilon      float32
	Offset       float32
	Centre       bool
}

// RoPE rotates the pairs (i, i+n) of each head [H, D], for i < n = len(Frequencies), and copies the rest of the head.
// The angle is position × Frequencies[i], rounded to f32 as transformers rounds it. Cosine and sine are multiplied by Scale.
type RoPE struct {
	Frequencies []float32
	Axes        []int // which of a token's three positions drives each pair; nil means the first
	Scale       float32
}

// Cache is state that outlives a batch: one row of Shape for each slot. It grows on demand.
type Cache struct {
	Name  string // such as "layer.3.k_cache"
	Shape []int  // [cache heads, D]
	// Window, if not zero, makes the cache a ring: no reader looks further back than Window slots,
	// its own included, and a backend keeps only Capacity of them.
	Window int
}

// MaxRows is the largest number of tokens in a causal batch.
const MaxRows = 512

// Capacity is the number of slots that hold the first used ones. Slot s lives at s % Capacity.
func (c *Cache) Capacity(used int) int {
	if c.Window > 0 {
		return min(used, c.Window+MaxRows)
	}
	return used
}

// Append writes the batch's rows to their slots in Cache. Its value stands for the whole cache,
// and only Attention, Scores and Mix read it.
type Append struct {
	Cache *Cache
}

// Attention of queries [H, D] over the caches of keys and values, its second and third inputs. Query head h reads
// cache head h / (H / cache heads). A row sees the slots of its span that lie less than Window from its own.
type Attention struct {
	Scale   float32
	SoftCap float32 // scores become SoftCap × tanh(score / SoftCap); zero for none
	Window  int     // zero for none
}

// Scores is the scaled and capped scores [H, Keys] of an Attention's first two inputs. Unseen slots are -Inf.
type Scores Attention

// Softmax works along the last axis.
type Softmax struct{}

// Mix weighs a cache of values, its second input, by probabilities [H, Keys], giving [H, D].
// A slot whose probability is zero adds nothing, whatever it holds.
type Mix struct{}

// HeadLinear is each head's share [H, out] of the product of x [H, D] with Weight [out, H×D].
type HeadLinear struct {
	Weight *weights.Tensor
}

// SumHeads adds up the heads of x [H, W].
type SumHeads struct{}

// Activation is a function applied to each value.
type Activation int

// The activations. Kernels know them by these numbers, of which the first two are Doppler's.
const (
	SiLU Activation = iota
	GELUTanh
	GELU
	ReLU
	Sigmoid
	Tanh
	Identity
)

// Activate is Outer × Function(Inner × x). A second input, if there is one, multiplies the result: a gated unit.
type Activate struct {
	Function     Activation
	Inner, Outer float32
}

// Add is the sum of two inputs of one width.
type Add struct{}

// AddVector adds Vector to each row. A vector shorter than the row repeats along it.
type AddVector struct {
	Vector *weights.Tensor
}

// Slice is a part of the last axis, starting at From; the node's shape says how much.
type Slice struct {
	From int
}

// Pick keeps the rows whose results were asked for.
type Pick struct{}

// Alias is its input under another name. Specialise removes it, so backends never see one.
type Alias struct{}

// Edit is its input after the host has changed it. Only Specialise makes one.
type Edit struct{}

func (Input) Kind() string      { return "input" }
func (Lookup) Kind() string     { return "lookup" }
func (Linear) Kind() string     { return "linear" }
func (Norm) Kind() string       { return "norm" }
func (RoPE) Kind() string       { return "rope" }
func (Append) Kind() string     { return "append" }
func (Attention) Kind() string  { return "attention" }
func (Scores) Kind() string     { return "scores" }
func (Softmax) Kind() string    { return "softmax" }
func (Mix) Kind() string        { return "mix" }
func (HeadLinear) Kind() string { return "head_linear" }
func (SumHeads) Kind() string   { return "sum_heads" }
func (Activate) Kind() string   { return "activate" }
func (Add) Kind() string        { return "add" }
func (AddVector) Kind() string  { return "add_vector" }
func (Slice) Kind() string      { return "slice" }
func (Pick) Kind() string       { return "pick" }
func (Alias) Kind() string      { return "alias" }
func (Edit) Kind() string       { return "edit" }
