package metric

import (
	"context"
	"fmt"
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
)

// Reference is what a divergence is from: a model, which has been entered, or logits, or traces of them.
type Reference struct {
	Model  *model.Model
	Logits []*tensor.Tensor // a row, or a row for each position; for each prompt, or one for all
	Traces []*trace.Trace   // for each prompt, or one for all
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
		return divergence(builder, builder.Copy(head[1:], head[0], states), logits)
	}
	return "divergence from " + other.Runner.Group, fromStates, b.runReference(ctx, head[0].Inputs[0].Name, s)
}

// headOf lists the nodes from the pick of a model's final states to its logits.
func headOf(g *graph.Graph) graph.Nodes {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return n.Rows != graph.Picked })
}

func (b *Bound) takeLogits(vocabulary int) error {
	given := b.Reference.Logits
	if err := checkCount("reference logits", len(given), len(b.prompts)); err != nil {
		return err
	}
	for i, p := range b.prompts {
		switch logits := entry(given, i); {
		case logits == nil:
			return fmt.Errorf("KL: reference %d: %w", i, call.ErrNilTensor)
		case logits.Len() == vocabulary && len(given) == 1 && i > 0:
			return nil // one row serves all
		case logits.Len() == vocabulary:
			b.reference = append(b.reference, logits.Floats())
		case slices.Equal(logits.Shape(), []int{len(p.Tokens), vocabulary}):
			b.reference = append(b.reference, logits.Select(0, b.Position(i)).Floats())
		default:
			return fmt.Errorf("KL: the reference of prompt %d has shape %v, which is neither %d logits nor those at each "+
				"of its %d positions", i, logits.Shape(), vocabulary, len(p.Tokens))
		}
	}
	return nil
}

// takeTraces counts a negative position from the end of the trace's own prompt.
func (b *Bound) takeTraces(vocabulary int) error {
	if err := checkCount("reference traces", len(b.Reference.Traces), len(b.prompts)); err != nil {
		return err
	}
	for i := range b.prompts {
		t, position := entry(b.Reference.Traces, i), b.given(i)
		if position < 0 {
			position += t.Prompt
		}
		record, err := t.Find(arch.Logits)
		if err != nil {
			return fmt.Errorf("KL: reference %d: %w", i, err)
		}
		row := slices.Index(record.Positions, position)
		if row < 0 || record.Shape.Width(0) != vocabulary {
			return fmt.Errorf("KL: reference %d has no logits at position %d, for %d tokens", i, position, vocabulary)
		}
		b.reference = append(b.reference, record.Row(row))
	}
	return nil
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
	work := runner.Work{Keep: []string{name}, OnlyPicked: true}
	return other.Runner.RunAll(ctx, runner.Counted(sequences, s.Listener, "reference", "prompts"), work, s.Listener)
}
