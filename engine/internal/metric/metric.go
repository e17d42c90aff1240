// Package metric turns logits into a number for each prompt, on the device.
package metric

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Kind is what a metric computes.
type Kind int

// The kinds.
const (
	unmade Kind = iota
	Logit
	LogitDifference
	LogProbability
	Divergence
	Loss
	Module
)

// Metric is a number for each prompt. Each of its lists has an entry for each prompt, or one for all.
type Metric struct {
	Kind      Kind
	IDs       [][]int // the lists of tokens that it is about
	Positions []int   // nil for the last
	Reference Reference
	Module    *module.Module
	Tensor    string  // that the module reads
	Factor    float64 // by which it is multiplied
	Fault     error
}

// Maker is the name of the function that makes such a metric.
func (k Kind) Maker() string {
	return [...]string{"Metric", "Logit", "LogitDifference", "LogProbability", "KL", "Loss", "MetricOf"}[k]
}

// String writes the metric much as it was made.
func (x Metric) String() string {
	var arguments []string
	switch {
	case x.Fault != nil:
		return "a faulty Metric: " + x.Fault.Error()
	case x.Kind == unmade:
		return "an empty Metric"
	case x.Kind == Divergence:
		arguments = append(arguments, x.Reference.String())
	case x.Kind == Module:
		arguments = append(arguments, strconv.Quote(x.Tensor))
	}
	for _, ids := range x.IDs {
		arguments = append(arguments, "["+call.Spelled(ids, "id")+"]")
	}
	text := x.Kind.Maker() + "(" + strings.Join(arguments, ", ") + ")"
	if x.Positions != nil {
		text += ".At(" + call.Spelled(x.Positions, "position") + ")"
	}
	if x.Factor != 1 {
		text += fmt.Sprintf(".Times(%v)", x.Factor)
	}
	return text
}

// Title names the metric for a display.
func (x Metric) Title() string {
	if x.Factor != 1 {
		return fmt.Sprint(x.Factor, " × ", x.Kind.Maker())
	}
	return x.Kind.Maker()
}

// Name is that of a metric's value in a graph, which has it for each picked row.
const Name = "metric"

const (
	idsInput  = "metric: ids"
	seedInput = "metric: seed"
)

// Bound is a metric that is ready for some prompts.
type Bound struct {
	Metric
	// Runner is the model with the metric as its one output.
	Runner *runner.Model

	built     *module.Built
	prompts   []*runner.Sequence
	reference [][]float32 // a row for each prompt, or one for all
}

func entry[T any](list []T, prompt int) T { return list[min(prompt, len(list)-1)] }

func checkCount(noun string, entries, prompts int) error {
	if entries == 1 || entries == prompts {
		return nil
	}
	return fmt.Errorf("%w: give one for each, or one for all", call.Miscounted("the metric", entries, noun, prompts))
}

// Bind checks a metric against a model and its prompts, and does whatever it needs done first.
func (x Metric) Bind(
	ctx context.Context, m *model.Model, prompts []*runner.Sequence, s *call.Settings,
) (*Bound, error) {
	b := &Bound{Metric: x, prompts: prompts}
	if err := b.check(m); err != nil {
		return nil, err
	}
	part, build := fmt.Sprint(Name, x.Kind), b.build
	var err error
	switch x.Kind {
	case Divergence:
		part, build, err = b.bindReference(ctx, m, s)
	case Module:
		part, build, err = b.bindModule(m)
	}
	if err != nil {
		return nil, err
	}
	g, err := m.Given().Extend(func(builder *graph.Builder) []*graph.Node {
		return []*graph.Node{build(builder, m.Given().Node(arch.Logits)).As(Name)}
	})
	if err != nil {
		return nil, err
	}
	b.Runner = m.Runner.On(part, g)
	return b, nil
}

func (b *Bound) check(m *model.Model) error {
	switch {
	case b.Fault != nil:
		return b.Fault
	case b.Kind == unmade:
		return errors.New("the Metric is empty: make it with a function such as LogitDifference")
	case b.Kind != Module && !m.Generates():
		return m.RequireLogits()
	case b.Kind == Loss && b.Positions != nil:
		return errors.New("the metric Loss is a mean over all positions: for one, use LogProbability")
	case b.Positions != nil:
		if err := checkCount("position", len(b.Positions), len(b.prompts)); err != nil {
			return err
		}
	}
	for _, ids := range b.IDs {
		if err := checkCount("id", len(ids), len(b.prompts)); err != nil {
			return fmt.Errorf("%w. An id is a prompt's whole answer, as Token gives it: "+
				"for an answer of several tokens, use Score", err)
		}
		if err := prompt.CheckIDs(ids, m.Transformer.Vocabulary); err != nil {
			return err
		}
	}
	for i, p := range b.prompts {
		_, err := names.Resolve("position", []int{b.given(i)}, len(p.Tokens))
		if err != nil {
			err = fmt.Errorf("%w; At also takes a position for each prompt, and -1 is the last", err)
		}
		if b.Kind == Loss && len(p.Tokens) < 2 {
			err = errors.New("it has one token, and so none to predict")
		}
		if err != nil {
			return prompt.Fault(i, fmt.Errorf("the metric: %w", err))
		}
	}
	return nil
}

func (b *Bound) given(prompt int) int {
	if b.Positions == nil {
		return -1
	}
	return entry(b.Positions, prompt)
}

// Position is where the metric is read in a prompt, unless it is a Loss.
func (b *Bound) Position(prompt int) int {
	length := len(b.prompts[prompt].Tokens)
	return (b.given(prompt) + length) % length
}

// ID is a prompt's entry in one of the metric's lists of tokens.
func (b *Bound) ID(list, prompt int) int { return entry(b.IDs[list], prompt) }

func (b *Bound) build(builder *graph.Builder, logits *graph.Node) *graph.Node {
	at := func(list int) *graph.Node {
		return builder.Gather(logits, builder.InputOf(graph.Picked, fmt.Sprint(idsInput, list), 1))
	}
	switch b.Kind {
	case Logit:
		return at(0)
	case LogitDifference:
		return builder.Map(graph.Minus, at(0), at(1))
	}
	return builder.Map(graph.Minus, at(0), builder.LogSumExp(logits))
}

// bindModule has the module read its tensor at the picked rows.
func (b *Bound) bindModule(m *model.Model) (part string, _ builder, err error) {
	g := m.Given()
	if _, err := names.Match(b.Tensor, g.Names()); err != nil {
		return "", nil, err
	}
	n := g.Node(b.Tensor)
	if n == nil || n.ByKey() {
		return "", nil, fmt.Errorf("a metric reads one tensor with no axis of keys, which %q is not", b.Tensor)
	}
	like := *n
	like.Layer = graph.NoLayer
	if n.Rows == g.Rows {
		like.Rows = graph.Picked
	}
	if b.built, err = b.Module.Build(g.Rows, g.Causal, &like, Name+"."); err != nil {
		return "", nil, err
	}
	if shape := b.built.Output.Shape; shape.Width(0) != 1 {
		return "", nil, fmt.Errorf("a metric's module returns one value for each row, but this one returns %v", shape)
	}
	part = fmt.Sprint(Name, " module ", b.Module.ID, b.Tensor)
	return part, func(builder *graph.Builder, _ *graph.Node) *graph.Node {
		x := n
		if n.Rows == g.Rows {
			x = builder.Pick(n)
		}
		nodes, output := b.built.On(x)
		builder.Adopt(nodes)
		return builder.Reshape(output, 1)
	}, nil
}

// weight is the factor of each of a prompt's picked rows in its value.
func (b *Bound) weight(length int) float64 {
	if b.Kind == Loss {
		return -b.Factor / float64(length-1)
	}
	return b.Factor
}

// Seed adds the derivative of each prompt's value by each of its picked rows.
func Seed(b *graph.Builder) *graph.Node { return b.InputOf(graph.Picked, seedInput, 1) }

// Supply gives the metric's inputs.
func (b *Bound) Supply(in *runner.Inputs) {
	in.Each(seedInput, func(at runner.Place, row []float32) { row[0] = float32(b.weight(at.Length)) })
	if b.built != nil {
		b.built.Supply(in)
	}
	if b.Kind == Loss {
		in.Each(fmt.Sprint(idsInput, 0), func(at runner.Place, row []float32) {
			row[0] = float32(at.Tokens[at.Position+1])
		})
	}
	for list := range b.IDs {
		in.Each(fmt.Sprint(idsInput, list), func(at runner.Place, row []float32) {
			row[0] = float32(b.ID(list, at.Prompt))
		})
	}
	in.Each(referenceInput, func(at runner.Place, row []float32) { copy(row, entry(b.reference, at.Prompt)) })
}

// Sequence returns one of a prompt, which sets value when it has run.
func (b *Bound) Sequence(prompt int, value *float32) *runner.Sequence {
	s := &runner.Sequence{Prompt: prompt, Tokens: b.prompts[prompt].Tokens}
	position, last := b.Position(prompt), len(s.Tokens)-1
	s.Wants = func(at int) bool { return at == position }
	factor, sum := b.weight(len(s.Tokens)), 0.0
	if b.Kind == Loss {
		s.Wants = func(at int) bool { return at < last }
	}
	s.Observe = func(rows runner.Rows) error {
		for _, term := range rows.Data {
			sum += float64(term)
		}
		*value = float32(factor * sum)
		return nil
	}
	return s
}

// Work is what runs its sequences.
func (b *Bound) Work() runner.Work { return runner.Work{Keep: []string{Name}, Supply: b.Supply} }

// Measure returns a metric's value for each of some prompts.
func Measure(ctx context.Context, m *model.Model, prompts any, x Metric, s *call.Settings) ([]float32, error) {
	sequences, err := prompt.Admitted(ctx, m, prompts, s)
	if err != nil {
		return nil, err
	}
	b, err := x.Bind(ctx, m, sequences, s)
	if err != nil {
		return nil, err
	}
	values, measured := make([]float32, len(sequences)), slices.Clone(sequences)
	for i := range measured {
		measured[i] = b.Sequence(i, &values[i])
	}
	counted := runner.Counted(measured, s.Listener, "measuring", "prompts")
	return values, b.Runner.RunAll(ctx, counted, b.Work(), s.Listener)
}
