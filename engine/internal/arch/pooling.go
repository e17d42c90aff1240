package arch

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// SkippedInput is the optional input [1] that is not zero at the tokens which a pooling leaves out.
const SkippedInput = "skipped"

// Pooling says how a text's rows of final_norm become its embedding, as in sentence-transformers.
type Pooling struct {
	MaxTokens   int               // where a text is cut, special tokens included; zero if the checkpoint does not say
	MaxTokensAs map[string]int    // stands in for MaxTokens with the prompts "query" and "document"
	CutSide     string            // "left" or "right", if not the tokenizer's own
	LowerCase   bool              // texts are put in lower case before they are tokenised
	Prompt      string            // goes before each text by default
	Prompts     map[string]string // the other prompts that the model was trained with, by name
	SkipsPrompt bool              // a prompt's tokens are not pooled

	modes    []graph.PoolMode // their results are joined end to end
	stages   []stage
	width    int // how many values of the result are kept; zero for all
	warnings []string
}

// stage is a dense layer or, with no weight, a division by the vector's length.
type stage struct {
	weight, bias *weights.Tensor // [out, in]; [out] or nil
	tanh         bool
}

var poolings = map[string]graph.PoolMode{
	"cls": graph.PoolFirst, "lasttoken": graph.PoolLast, "max": graph.PoolMax,
	"mean": graph.PoolMean, "mean_sqrt_len_tokens": graph.PoolRootMean, "weightedmean": graph.PoolRisingMean,
}

func (p *Pooling) setModes(names ...string) {
	p.modes = nil
	for _, name := range names {
		mode, ok := poolings[name]
		if !ok {
			Fail("the pooling mode %q is unknown; the modes are %s", name, sortedKeys(poolings))
		}
		p.modes = append(p.modes, mode)
	}
}

func (p *Pooling) setWidth(truncateDim *int) {
	p.width = 0
	if truncateDim == nil {
		return
	}
	if p.width = *truncateDim; p.width < 1 {
		Fail("truncate_dim is %d, and must be at least 1", p.width)
	}
}

func (p *Pooling) addDense(weight, bias *weights.Tensor, activation string) {
	if activation != "identity" && activation != "tanh" {
		Fail("a dense module's activation is %q, but only identity and tanh are supported", activation)
	}
	if len(weight.Shape) != 2 || bias != nil && !slices.Equal(bias.Shape, weight.Shape[:1]) {
		Fail("a dense module's weight %s has shape %v, but must be a matrix with a row for each value of any bias",
			weight.Name, weight.Shape)
	}
	p.stages = append(p.stages, stage{weight: weight, bias: bias, tanh: activation == "tanh"})
}

// pool makes each text's embedding from its final states x [W].
func (b *Builder) pool(x *graph.Node) *graph.Node {
	var skipped *graph.Node
	if b.pooling.SkipsPrompt {
		skipped = b.Supplied(graph.Input{Name: SkippedInput, Optional: true}, 0, 1)
	}
	x = b.Pool(x, skipped, b.pooling.modes...).As("pooled")
	dense := 0
	for _, s := range b.pooling.stages {
		if s.weight == nil {
			x = b.unit(x)
			continue
		}
		if s.weight.Columns() != x.Last() {
			Fail("a dense module's weight %s has shape %v, but its input has %d values",
				s.weight.Name, s.weight.Shape, x.Last())
		}
		dense++
		name := fmt.Sprint("dense_", dense)
		x = b.Builder.Linear(x, s.weight, s.bias, s.weight.Rows()).For("dense_proj")
		if s.tanh {
			x = b.Activate(x.As(name+"_proj"), graph.Tanh).For("dense_activation")
		}
		x.As(name)
	}
	if width := b.pooling.width; width > 0 && width < x.Last() {
		x = b.Slice(x, 0, width) // as in sentence-transformers, it is not normalised again
	}
	return b.named(x, Embedding)
}

// unit divides x by its length, or by 1e-12 if that is more, as PyTorch does.
func (b *Builder) unit(x *graph.Node) *graph.Node {
	width := float64(x.Last())
	normed := b.Norm(x, graph.Norm{Epsilon: float32(1e-24 / width)}).For("embedding_norm")
	return b.Scale(normed, float32(1/math.Sqrt(width)))
}

// readPooling settles the pooling, with the user's values for the two settings that sentence-transformers lets one set.
func (b *Builder) readPooling() {
	b.readModules()
	if b.pooling == nil {
		return
	}
	p := *b.pooling // the folder's is shared with other variants
	if b.Settings.overridden("truncate_dim") {
		p.width = b.Settings.CountOr("truncate_dim", 0)
	}
	if b.Settings.overridden("max_seq_length") {
		p.MaxTokens, p.MaxTokensAs = b.Settings.Count("max_seq_length"), nil
	}
	b.pooling = &p
}

// readModules takes the pooling from the config, where the readers of GGUF and RDRR put it, unless the folder had one.
func (b *Builder) readModules() {
	var stated struct {
		Mode          string
		IncludePrompt *bool `json:"include_prompt"`
		Normalize     bool
		Width         *int `json:"truncate_dim"`
		Dense         []struct{ Weight, Bias, Activation string }
	}
	if b.pooling != nil && !b.Settings.overridden("pooling") {
		return
	}
	if !b.Settings.Decode("pooling", &stated) {
		b.pooling = nil // the user's null turns the folder's off
		return
	}
	tensor := func(name string) *weights.Tensor {
		t, err := b.store.set.Get(name)
		check(err)
		b.store.known[name] = true
		return b.store.use(Weight{Name: name, Tensor: t, Kind: Small}, nil).Tensor
	}
	p := Pooling{}
	if b.pooling != nil {
		p = *b.pooling // for its prompts and its length
	}
	p.SkipsPrompt, p.stages = stated.IncludePrompt != nil && !*stated.IncludePrompt, nil
	if stated.Mode == "" {
		Fail(`the key pooling replaces all of a checkpoint's modules, so it needs a mode, one of %s; `+
			`to keep them and shorten the embedding, use Config("truncate_dim", n)`, sortedKeys(poolings))
	}
	p.setModes(stated.Mode)
	p.setWidth(stated.Width)
	for _, dense := range stated.Dense {
		var bias *weights.Tensor
		if dense.Bias != "" {
			bias = tensor(dense.Bias)
		}
		p.addDense(tensor(dense.Weight), bias, cmp.Or(dense.Activation, "identity"))
	}
	if stated.Normalize {
		p.stages = append(p.stages, stage{})
	}
	b.pooling = &p
}
