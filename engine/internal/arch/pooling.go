package arch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// Pooling makes a text's embedding from its rows of final_norm, as sentence-transformers does.
type Pooling struct {
	MaxTokens int               // where a text is cut, special tokens included; zero if the checkpoint does not say
	LowerCase bool              // texts are put in lower case before they are tokenised
	Prompt    string            // goes before each text by default
	Prompts   map[string]string // the other prompts that the model was trained with, by name

	modes         []string // their results are joined end to end
	withoutPrompt bool
	stages        []stage
}

// stage is a dense layer or, with no weight, a division by the vector's length.
type stage struct {
	weight, bias *weights.Tensor // [out, in]; [out] or nil
	tanh         bool
	values       func() []float32 // of weight, decoded on first use
}

// poolings gives, for each mode that is a weighted sum, the weight of token i among those from first to last.
var poolings = map[string]func(i, first, last float64) float64{
	"cls":                  func(i, first, _ float64) float64 { return oneIf(i == first) },
	"lasttoken":            func(i, _, last float64) float64 { return oneIf(i == last) },
	"mean":                 func(_, first, last float64) float64 { return 1 / (last - first + 1) },
	"mean_sqrt_len_tokens": func(_, first, last float64) float64 { return 1 / math.Sqrt(last-first+1) },
	"weightedmean":         func(i, first, last float64) float64 { return 2 * (i + 1) / ((first + last + 2) * (last - first + 1)) },
	"max":                  nil,
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (p *Pooling) setModes(modes ...string) {
	for _, mode := range modes {
		if _, ok := poolings[mode]; !ok {
			fail("the pooling mode %q is unknown; the modes are %s", mode, sortedKeys(poolings))
		}
	}
	p.modes = modes
}

func (p *Pooling) addDense(weight, bias *weights.Tensor, activation string) {
	if activation != "identity" && activation != "tanh" {
		fail("a dense module's activation is %q, but only identity and tanh are supported", activation)
	}
	if len(weight.Shape) != 2 || bias != nil && !slices.Equal(bias.Shape, weight.Shape[:1]) {
		fail("a dense module's weight %s has shape %v, but must be a matrix with a row for each value of any bias", weight.Name, weight.Shape)
	}
	p.stages = append(p.stages, stage{weight: weight, bias: bias, tanh: activation == "tanh", values: sync.OnceValue(weight.Floats)})
}

// checkWidth checks that the stages fit a model of that width, and each other.
func (p *Pooling) checkWidth(width int) error {
	width *= len(p.modes)
	for _, s := range p.stages {
		if s.weight == nil {
			continue
		}
		if s.weight.Columns() != width {
			return fmt.Errorf("a dense module's weight %s has shape %v, but its input has %d values", s.weight.Name, s.weight.Shape, width)
		}
		width = s.weight.Rows()
	}
	return nil
}

// Pool returns the embedding of one text from its rows [tokens, width], of which the first promptTokens are the prompt's.
func (p *Pooling) Pool(rows []float32, tokens, promptTokens int) []float32 {
	width, first := len(rows)/tokens, 0
	if p.withoutPrompt {
		first = min(promptTokens, tokens-1)
	}
	var vector []float32
	for _, mode := range p.modes {
		pooled := make([]float32, width)
		if mode == "max" {
			copy(pooled, rows[first*width:])
		}
		for i := first; i < tokens; i++ {
			accumulate(pooled, rows[i*width:][:width], mode, i, first, tokens-1)
		}
		vector = append(vector, pooled...)
	}
	for _, s := range p.stages {
		vector = s.apply(vector)
	}
	return vector
}

func accumulate(pooled, row []float32, mode string, i, first, last int) {
	if mode == "max" {
		for j, x := range row {
			pooled[j] = max(pooled[j], x)
		}
	} else if weight := float32(poolings[mode](float64(i), float64(first), float64(last))); weight != 0 {
		for j, x := range row {
			pooled[j] += weight * x
		}
	}
}

func (s stage) apply(x []float32) []float32 {
	if s.weight == nil {
		length := float32(max(math.Sqrt(dot(x, x)), 1e-12))
		for i := range x {
			x[i] /= length
		}
		return x
	}
	y := make([]float32, s.weight.Rows())
	if s.bias != nil {
		y = s.bias.Floats()
	}
	for i := range y {
		sum := float64(y[i]) + dot(x, s.values()[i*len(x):])
		if s.tanh {
			sum = math.Tanh(sum)
		}
		y[i] = float32(sum)
	}
	return y
}

func dot(x, y []float32) (sum float64) {
	for i, value := range x {
		sum += float64(value) * float64(y[i])
	}
	return sum
}

// readPooling takes the pooling from the config, where the readers of GGUF and RDRR put it, unless the folder had one.
func (b *builder) readPooling() {
	var stated struct {
		Mode          string
		IncludePrompt *bool `json:"include_prompt"`
		Normalize     bool
		Dense         []struct{ Weight, Bias, Activation string }
	}
	if b.pooling != nil && !b.config.overridden("pooling") {
		return
	}
	if !b.config.decode("pooling", &stated) {
		b.pooling = nil // the user's null turns the folder's off
		return
	}
	tensor := func(name string) *weights.Tensor {
		t, err := b.store.set.Get(name)
		check(err)
		b.store.known[name] = true
		return b.store.use(name, t, Small)
	}
	p := Pooling{}
	if b.pooling != nil {
		p = *b.pooling // for its prompts and its length
	}
	p.withoutPrompt, p.stages = stated.IncludePrompt != nil && !*stated.IncludePrompt, nil
	p.setModes(stated.Mode)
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
