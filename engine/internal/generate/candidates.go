package generate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// A batch's logits are too many to bring to the host at each step. The k largest of a row lie in the k chunks whose own
// largest are greatest, so the device finds those chunks, and the host samples among them.

const (
	candidatesName = "candidates"
	mostChunks     = 1024
)

// errTied says that top-k may keep more tokens than the candidates, as it does when an edit has made all logits equal.
var errTied = errors.New("the last candidates are tied")

// chooser takes a row of the tensor that it keeps, and chooses a token from it.
type chooser struct {
	runner *runner.Model
	keep   string

	chunks, size int // of the candidates; zero if the host gets all the logits
}

// newChooser returns the one for sequences that each need up to so many candidates, or zero for all.
func newChooser(m *model.Model, candidates int, logProbs bool) (*chooser, error) {
	vocabulary := m.Transformer.Vocabulary
	size := (vocabulary + mostChunks - 1) / mostChunks
	if candidates == 0 || (candidates+1)*size > vocabulary/2 {
		return &chooser{runner: &m.Runner, keep: arch.Logits}, nil
	}
	c := &chooser{keep: candidatesName, chunks: candidates + 1, size: size} // the last shows a tie
	g, err := m.Given().Extend(func(b *graph.Builder) []*graph.Node {
		return []*graph.Node{c.build(b, m.Given().Node(arch.Logits), logProbs).As(candidatesName)}
	})
	if err != nil {
		return nil, err
	}
	c.runner = m.Runner.On(fmt.Sprint(candidatesName, candidates, logProbs), g)
	return c, nil
}

// build gives a row of the chunks' numbers, their logits, and a summary of all the logits, which is NaN if any is.
func (c *chooser) build(b *graph.Builder, logits *graph.Node, logProbs bool) *graph.Node {
	count, padded := (logits.Last()+c.size-1)/c.size, logits
	if lacking := count*c.size - logits.Last(); lacking > 0 {
		lowest := slices.Repeat([]float32{float32(math.Inf(-1))}, lacking)
		padded = b.Concatenate(logits, b.Constant(weights.FromFloats("padding", lowest, lacking)))
	}
	chunks := b.Reshape(padded, count, c.size)
	tops := b.Reshape(b.Largest(chunks), count)
	numbers, summary := b.TopK(tops, c.chunks), b.Largest(tops)
	if logProbs {
		summary = b.LogSumExp(logits)
	}
	return b.Concatenate(b.Concatenate(numbers, b.Reshape(b.Gather(chunks, numbers), c.chunks*c.size)), summary)
}

// choose returns the token that follows some, and, if asked, its log-probability.
func (c *chooser) choose(row []float32, sampling backend.Sampling, tokens []int, logProbs bool) (token int, logProb float32, err error) {
	if c.chunks == 0 {
		if token, err = sampling.Sample(slices.Clone(row), tokens, len(tokens)); err == nil && logProbs {
			logProb = logProbability(row, token)
		}
		return token, logProb, err
	}
	numbers, logits, summary := row[:c.chunks], row[c.chunks:len(row)-1], row[len(row)-1]
	if !(summary <= math.MaxFloat32) {
		return 0, 0, backend.ErrLogits
	}
	if ends := logits[len(logits)-2*c.size:]; sampling.Temperature > 0 && slices.Max(ends[:c.size]) == slices.Max(ends[c.size:]) {
		return 0, 0, errTied
	}
	tokenOf := func(i int) int { return int(numbers[i/c.size])*c.size + i%c.size }
	if token, err = sampling.SampleAmong(slices.Clone(logits), tokenOf, len(tokens)); err != nil {
		return 0, 0, err
	}
	return token, logits[slices.Index(numbers, float32(token/c.size))*c.size+token%c.size] - summary, nil
}

// logProbability is the model's own, before any penalty or temperature.
func logProbability(logits []float32, token int) float32 {
	top, total := slices.Max(logits), 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit - top))
	}
	return logits[token] - top - float32(math.Log(total))
}
