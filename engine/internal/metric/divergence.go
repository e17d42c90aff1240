package metric

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// Reference is what a divergence is from: a model, which has been entered, or logits, or traces of them.
type Reference struct {
	Model  *model.Model
	Tensor *tensor.Tensor   // one prompt's logits, or [prompts, positions, vocabulary]
	Logits []*tensor.Tensor // for each prompt, or one for all
	Traces []*trace.Trace   // likewise
}

func (r Reference) String() string {
	switch {
	case r.Model != nil:
		return r.Model.Source
	case r.Tensor != nil:
		return fmt.Sprint("a tensor ", r.Tensor.Shape())
	case r.Traces != nil:
		return quantity.Counted(len(r.Traces), "trace")
	}
	return quantity.Counted(len(r.Logits), "tensor")
}

const referenceInput = "metric: reference"

type builder func(b *graph.Builder, logits *graph.Node) *graph.Node

// divergence adds KL(reference ‖ logits), in nats.
func divergence(b *graph.Builder, reference, logits *graph.Node) *graph.Node {
	logSoftmax := func(x *graph.Node) *graph.Node { return b.Map(graph.Minus, x, b.LogSumExp(x)) }
	theirs := logSoftmax(reference)
	shares := b.Map(graph.Exp, theirs)
	terms := b.Map(graph.Times, shares, b.Map(graph.Minus, theirs, logSoftmax(logits)))
	return b.Sum(b.Map(graph.Where, shares, terms, b.Number(0))) // a token that is ruled out adds nothing
}

// bindReference finds the reference's row for each prompt, and says how the graph makes the divergence from that.
func (b *Bound) bindReference(ctx context.Context, m *model.Model, s *call.Settings) (part string, _ builder, err error) {
	vocabulary, other := m.Transformer.Vocabulary, b.Reference.Model
	fromLogits := func(builder *graph.Builder, logits *graph.Node) *graph.Node {
		return divergence(builder, builder.InputOf(graph.Picked, referenceInput, vocabulary), logits)
	}
	if b.Reference.Traces != nil {
		return "divergence", fromLogits, b.takeTraces(vocabulary)
	}
	if other == nil {
		return "divergence", fromLogits, b.takeLogits(vocabulary)
	}
	if err := other.RequireLogits(); err != nil {
		return "", nil, err
	}
	if other.Transformer.Vocabulary != vocabulary {
		return "", nil, fmt.Errorf("KL: the reference has %d tokens, but the model has %d", other.Transformer.Vocabulary, vocabulary)
	}
	head := headOf(other.Given())
	changesHead := slices.ContainsFunc(other.Runner.Changes, func(c runner.Change) bool {
		return head.Has(func(n *graph.Node) bool { return n.Name == c.Name })
	})
	if changesHead || other.Runner.Pool != m.Runner.Pool || other.Path.Key() != m.Path.Key() {
		return "divergence", fromLogits, b.runReference(ctx, arch.Logits, s)
	}
	// Its head would run here just as it does there, so only that head's input has to cross the host.
	fromStates := func(builder *graph.Builder, logits *graph.Node) *graph.Node {
		states := builder.InputOf(graph.Picked, referenceInput, head[0].Shape...)
		return divergence(builder, builder.Copy(other.Given().Node(arch.Logits), head[0], states), logits)
	}
	return "divergence from " + other.Runner.Group, fromStates, b.runReference(ctx, head[0].Inputs[0].Name, s)
}

// headOf lists the nodes from the pick of a model's final states to its logits.
func headOf(g *graph.Graph) graph.Nodes {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return n.Rows != graph.Picked })
}

// givenLogits lists the reference's logits: each prompt's, or one for all.
func (b *Bound) givenLogits() (given []*tensor.Tensor, err error) {
	switch x := b.Reference.Tensor; {
	case x == nil:
		return b.Reference.Logits, nil
	case len(x.Shape()) == 3:
		for i := range x.Dim(0) {
			given = append(given, x.Select(0, i))
		}
		return given, nil
	case len(x.Shape()) == 2 && x.Dim(0) > 1 && len(b.prompts) > 1:
		return nil, fmt.Errorf("KL: the rows of a reference of shape %v could be prompts or positions: "+
			"give x.Unsqueeze(1) for each prompt's last row, or x.Unsqueeze(0) for one prompt's positions", x.Shape())
	default:
		return []*tensor.Tensor{x}, nil
	}
}

func (b *Bound) takeLogits(vocabulary int) error {
	given, err := b.givenLogits()
	if err != nil {
		return err
	}
	if err := checkCount("reference tensor", len(given), len(b.prompts)); err != nil {
		return err
	}
	for i, p := range b.prompts {
		logits := entry(given, i)
		row, err := rowOf(logits, b.Position(i), len(p.Tokens), vocabulary)
		if err == nil && (i < len(given) || logits.Len() > vocabulary) { // one row serves all
			err = b.take(row.Floats())
		}
		if err != nil {
			return fmt.Errorf("KL: the reference of prompt %d: %w", i, err)
		}
	}
	return nil
}

// rowOf finds a position's row in the logits of a prompt of some length.
func rowOf(logits *tensor.Tensor, position, length, vocabulary int) (*tensor.Tensor, error) {
	if logits == nil {
		return nil, call.ErrNilTensor
	}
	switch shape := logits.Shape(); {
	case slices.Equal(shape, []int{vocabulary}):
		return logits, nil
	case slices.Equal(shape, []int{length, vocabulary}):
		return logits.Select(0, position), nil
	case !slices.Equal(shape, []int{1, vocabulary}):
		return nil, fmt.Errorf("it has shape %v, but must be [%d], [1 %[2]d] for the last position, "+
			"or [%d %[2]d] for all", shape, vocabulary, length)
	case position != length-1:
		return nil, fmt.Errorf("its one row is taken for the last position, but the metric is at %d: "+
			"give every position's logits, or Traces, which know their positions", position)
	}
	return logits, nil
}

// take adds a row of the reference, unless it is plainly not logits.
func (b *Bound) take(row []float32) error {
	const rounding = 0.01
	largest := float64(slices.Max(row))
	switch {
	case math.IsNaN(largest) || math.IsInf(largest, 0):
		return fmt.Errorf("its largest logit is %v", largest)
	case slices.Min(row) >= 0 && math.Abs(sum(row)-1) < rounding:
		return errors.New("it holds probabilities, and not logits: give their Log()")
	}
	b.reference = append(b.reference, row)
	return nil
}

func (b *Bound) takeTraces(vocabulary int) error {
	if err := checkCount("reference trace", len(b.Reference.Traces), len(b.prompts)); err != nil {
		return err
	}
	for i := range b.prompts {
		if err := b.takeTrace(i, vocabulary); err != nil {
			return fmt.Errorf("KL: the reference of prompt %d: %w", i, err)
		}
	}
	return nil
}

// takeTrace counts a negative position from the end of the trace's own prompt.
func (b *Bound) takeTrace(prompt, vocabulary int) error {
	t, position := entry(b.Reference.Traces, prompt), b.given(prompt)
	if length := len(b.prompts[prompt].Tokens); t.Prompt != length && b.Positions == nil {
		return fmt.Errorf("it is of %s, but the prompt has %d: if that is meant, line their ends up with At(-1)",
			quantity.Counted(t.Prompt, "token"), length)
	}
	if position < 0 {
		position += t.Prompt
	}
	record, err := t.Find(arch.Logits)
	if err != nil {
		return err
	}
	if width := record.Shape.Width(0); width != vocabulary {
		return fmt.Errorf("it has %d logits in a row, but the model has %d", width, vocabulary)
	}
	row := slices.Index(record.Positions, position)
	if row < 0 {
		return fmt.Errorf("it has no logits at position %d, but only at %s: At says where the metric is read",
			position, call.Spelled(record.Positions, "other"))
	}
	return b.take(record.Row(row))
}

// runReference keeps each prompt's row of one of the reference's tensors.
func (b *Bound) runReference(ctx context.Context, name string, s *call.Settings) error {
	other := b.Reference.Model
	if err := host.CheckMore("keeping the reference's rows", int64(4*len(b.prompts)*other.Graph.Node(name).Width(0))); err != nil {
		return fmt.Errorf("KL: %w: measure fewer prompts at a time", err)
	}
	b.reference = make([][]float32, len(b.prompts))
	sequences := make([]*runner.Sequence, len(b.prompts))
	for i := range sequences {
		sequences[i] = b.Sequence(i, nil)
		sequences[i].Observe = func(rows runner.Rows) error {
			b.reference[i] = rows.Data
			return nil
		}
		if _, err := prompt.Tokens(other, sequences[i].Tokens); err != nil {
			return fmt.Errorf("KL's reference: %w", prompt.Fault(i, err))
		}
	}
	if err := other.Runner.Admit(len(sequences), sequences...); err != nil {
		return fmt.Errorf("KL's reference: %w", err)
	}
	other.Runner.WarnOfNoDecode(s.Listener)
	work := runner.Work{Keep: []string{name}, OnlyPicked: true}
	return other.Runner.RunAll(ctx, runner.Counted(sequences, s.Listener, "reference", "prompts"), work, s.Listener)
}
