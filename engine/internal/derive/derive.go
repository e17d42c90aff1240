// Package derive runs prompts forwards and backwards, for the derivatives of a metric.
package derive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/metric"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/trace"
)

// OfMetric adds the derivatives of a program's metric, which the request need not name.
func OfMetric(b *graph.Builder, named map[string]*graph.Node, request gradient.Request) []*graph.Node {
	request.Output, request.Seed = named[metric.Name], metric.Seed(b)
	return gradient.Of(b, request)
}

// job is the gradients of some prompts, ready to run.
type job struct {
	model    *model.Model
	settings *call.Settings
	prompts  []*runner.Sequence
	metric   *metric.Bound
	names    []string
}

// newJob checks all that the gradients by the tensors that match a pattern need.
func newJob(
	ctx context.Context, m *model.Model, prompts any, pattern string, x metric.Metric, s *call.Settings,
) (j *job, err error) {
	j = &job{settings: s}
	if j.model, err = m.Having(ctx, pattern); err != nil {
		return nil, err
	}
	m = j.model
	if j.prompts, err = prompt.Admitted(ctx, m, prompts, s); err != nil {
		return nil, err
	}
	g := m.Given()
	if j.names, err = m.Choose(g, pattern, g.Names(), s.Layers); err != nil {
		return nil, err
	}
	if err := m.CheckHeadInputs(j.names); err != nil {
		return nil, err
	}
	var bytes int64
	for _, p := range j.prompts {
		positions, err := j.positions(p)
		if err != nil {
			return nil, prompt.Fault(p.Prompt, err)
		}
		bytes += trace.Bytes(g, p.Text(), j.names, cmp.Or(len(positions), len(p.Tokens)))
	}
	if err := host.CheckMore("keeping these gradients", bytes); err != nil {
		return nil, fmt.Errorf("%w: keep fewer, or fewer tokens with Positions", err)
	}
	j.metric, err = x.Bind(ctx, m, j.prompts, s)
	return j, err
}

func (j *job) positions(p *runner.Sequence) ([]int, error) {
	return names.Resolve("position", j.settings.Of(p.Prompt).Positions, len(p.Tokens))
}

// runner gives each name a node of its own, since another name for the same values may have other readers.
// That also brings in the long forms.
func (j *job) runner() *runner.Model {
	m := j.metric.Runner.On("gradients", j.metric.Runner.Graph)
	copied := &graph.Splice{Key: "copy", Build: func(b *graph.Builder, x *graph.Node, _ graph.Phase) *graph.Node {
		return b.Copied(x)
	}}
	for _, name := range j.names {
		m.Changes = append(m.Changes, runner.Change{Change: graph.Change{Name: name, Splice: copied}})
	}
	return m
}

// run returns a trace of the gradients for each prompt. work may have its Timed set.
func (j *job) run(ctx context.Context, work runner.Work) ([]*trace.Trace, error) {
	m, s := j.model, j.settings
	build := func(b *graph.Builder, named map[string]*graph.Node, patches map[*graph.Node]string) {
		var targets []*graph.Node
		for _, name := range j.names {
			targets = append(targets, named[name])
		}
		request := gradient.Request{Targets: targets, Patches: patches, HoldPatches: s.HoldPatches}
		for i, derivative := range OfMetric(b, named, request) {
			named[j.names[i]] = derivative
		}
	}
	work.Derivatives = &graph.Extension{Key: fmt.Sprint("gradients ", s.HoldPatches), Build: build}
	activations, caches := m.Halves()
	rounded := activations || caches
	work.Keep, work.Supply = j.names, j.metric.Supply
	work.Planned = func(_ *graph.Program, steps []backend.Step) { rounded = rounded || runner.Rounds(steps) }

	traces, sequences := make([]*trace.Trace, len(j.prompts)), make([]*runner.Sequence, len(j.prompts))
	for i, p := range j.prompts {
		positions, _ := j.positions(p)
		recorder := runner.NewRecorder(positions, len(p.Tokens))
		sequences[i] = j.metric.Sequence(i, nil)
		sequences[i].Observe = recorder.Observe
		sequences[i].Ended = func() error {
			traces[i], recorder.Rounded = trace.New(m, p.Text()), rounded
			traces[i].Collect(m.Graph, j.names, recorder, s.Listener)
			return nil
		}
	}
	return traces, j.runner().RunAll(ctx, runner.Counted(sequences, s.Listener, "gradients", "prompts"), work, s.Listener)
}

// Plain is the pattern of every tensor that a plain run of a model forms.
func Plain(m *model.Model) string {
	g := m.Given()
	return strings.Join(slices.DeleteFunc(g.Names(), func(name string) bool {
		return g.Node(name).Aside || g.Node(name).Scarce() || m.Bypassed(name)
	}), " ")
}

// All returns a trace of the gradients for each of some prompts.
func All(
	ctx context.Context, m *model.Model, prompts any, pattern string, x metric.Metric, s *call.Settings,
) ([]*trace.Trace, error) {
	return run(ctx, m, prompts, pattern, x, runner.Work{}, s)
}

// One is All for one prompt.
func One(
	ctx context.Context, m *model.Model, value any, pattern string, x metric.Metric, s *call.Settings,
) (*trace.Trace, error) {
	prompts, err := listOf(value)
	if err != nil {
		return nil, err
	}
	traces, err := All(ctx, m, prompts, pattern, x, s)
	if err != nil {
		return nil, err
	}
	return traces[0], nil
}

// Timed runs one prompt back to the first layer's input, for work that times its steps.
func Timed(ctx context.Context, m *model.Model, value any, x metric.Metric, work runner.Work, s *call.Settings) error {
	prompts, err := listOf(value)
	if err == nil {
		_, err = run(ctx, m, prompts, "layer.0.layer_in", x, work, s)
	}
	return err
}

func run(
	ctx context.Context, m *model.Model, prompts any, pattern string, x metric.Metric, work runner.Work, s *call.Settings,
) ([]*trace.Trace, error) {
	if s.Pictures != nil {
		return nil, errors.New("a prompt with pictures has no gradients")
	}
	j, err := newJob(ctx, m, prompts, pattern, x, s)
	if err != nil {
		return nil, err
	}
	return j.run(ctx, work)
}

func listOf(value any) (any, error) {
	switch value := value.(type) {
	case string:
		return []string{value}, nil
	case []int:
		return [][]int{value}, nil
	}
	return nil, fmt.Errorf("a prompt is a string or an []int, not %s", call.TypeOf(value))
}
