package graph

import (
	"math"
	"slices"
)

// RoPE rotates the pairs (i, i+n) of each head [H, D], for i < n = len(Frequencies), and copies the rest of the head.
// The angle is position × Frequencies[i], rounded to f32 as transformers rounds it. Cosine and sine are multiplied by Scale.
type RoPE struct {
	weightless
	Frequencies []float32
	Axes        []int // which of a token's three positions drives each pair; nil means the first
	Scale       float32
	Dynamic     *DynamicRoPE // nil for most; a program's Frequencies already follow it
}

// DynamicRoPE replaces a rotation's frequencies in a sequence that is longer than Trained.
type DynamicRoPE struct {
	Trained     int
	Frequencies func(length int) []float32
	// Switches says that all such sequences have the same ones, and that one which grows past Trained runs again.
	Switches bool
}

// Cache is state that outlives a batch: one row of Shape for each slot. It grows on demand.
type Cache struct {
	Name  string // such as "layer.3.k_cache"
	Shape Shape  // [cache heads, D]
	// Window, if not zero, makes the cache a ring: no reader looks further back than Window slots,
	// its own included, and a backend keeps only Capacity of them.
	Window int
}

// MaxRows is the largest number of tokens in a causal batch, but for a program that runs sequences together.
const MaxRows = 512

// Capacity is the number of slots that hold the first used ones. Slot s lives at s % Capacity.
func (c *Cache) Capacity(used int) int {
	if c.Window > 0 {
		return min(used, c.Window+MaxRows)
	}
	return used
}

// Append writes the batch's rows to their slots in Cache. Its value stands for the whole cache,
// and only Attention, its derivative, Scores and Mix read it.
type Append struct {
	weightless
	Cache *Cache
}

// Attention of queries [H, D] over the caches of keys and values, its second and third inputs. Query head h reads
// cache head h / (H / cache heads). A row sees the slots of its span that lie less than Window from its own.
type Attention struct {
	weightless
	Scale   float32
	SoftCap float32 // scores become SoftCap × tanh(score / SoftCap); zero for none
	Window  int     // zero for none
}

// Scores is the scaled and capped scores [H, Keys] of an Attention's first two inputs. Unseen slots are -Inf.
type Scores Attention

// Mix weighs a cache of values, its second input, by probabilities [H, Keys], giving [H, D].
// A slot whose probability is zero adds nothing, whatever it holds.
type Mix struct{ weightless }

func (RoPE) Kind() string      { return "rope" }
func (Append) Kind() string    { return "append" }
func (Attention) Kind() string { return "attention" }
func (Scores) Kind() string    { return "scores" }
func (Mix) Kind() string       { return "mix" }

// Caches lists the caches that the nodes append to.
func (nodes Nodes) Caches() []*Cache {
	var caches []*Cache
	for _, n := range nodes {
		if op, ok := n.Op.(Append); ok {
			caches = append(caches, op.Cache)
		}
	}
	return caches
}

// Scores finds the attention scores from which a tensor with an axis of keys follows, or nil.
func (n *Node) Scores() *Node {
	if Is[Scores](n) {
		return n
	}
	for _, input := range n.Inputs {
		if !input.ByKey() {
			continue
		}
		if found := input.Scores(); found != nil {
			return found
		}
	}
	return nil
}

// Seen adds a test of which scores are of keys that their row sees.
func (b *Builder) Seen(scores *Node) *Node { return b.Map(Less, b.Number(-math.MaxFloat32/2), scores) }

// Unseen adds the opposite test. A NaN passes neither, so that masking with this one does not hide it.
func (b *Builder) Unseen(scores *Node) *Node {
	return b.Map(Less, scores, b.Number(-math.MaxFloat32/2))
}

// RoPE adds a rotation of x [H, D].
func (b *Builder) RoPE(x *Node, op RoPE) *Node {
	pairs := len(op.Frequencies)
	b.Require(pairs > 0 && 2*pairs <= x.Last(), "RoPE cannot rotate %d pairs in a head of %d", pairs, x.Last())
	b.Require(op.Axes == nil || len(op.Axes) == pairs, "RoPE has %d pairs, but axes for %d", pairs, len(op.Axes))
	return b.add(op, x.Shape, x)
}

// Append adds a cache of x [cache heads, D]. A window makes it a ring, which suits causal readers only.
func (b *Builder) Append(x *Node, name string, window int) *Node {
	cache := &Cache{Name: qualify(b.layer, name), Shape: x.Shape, Window: window}
	return b.add(Append{Cache: cache}, x.Shape, x)
}

// Attention adds attention of q [H, D] over two results of Append. Its long form is named attn_scores and attn_probs.
func (b *Builder) Attention(q, keys, values *Node, op Attention) *Node {
	heads := q.Shape[0]
	b.Require(keys.Shape[0] > 0 && heads%keys.Shape[0] == 0, "%d attention heads do not divide among %d key-value heads", heads, keys.Shape[0])
	b.Require(q.Last() == keys.Last() && slices.Equal(keys.Shape, values.Shape),
		"queries %v, keys %v and values %v do not fit each other", q.Shape, keys.Shape, values.Shape)
	long := b.LongForm(func() *Node {
		scores := b.add(Scores(op), []int{heads, Keys}, q, keys).As("attn_scores")
		return b.add(Mix{}, q.Shape, b.Softmax(scores).As("attn_probs"), values)
	})
	n := b.add(op, q.Shape, q, keys, values)
	n.Long = long
	return n
}
