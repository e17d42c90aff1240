package trace

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/prompt"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Run runs a prompt, and keeps the tensors that match a pattern.
func Run(ctx context.Context, m *model.Model, value any, pattern string, s *call.Settings) (*Trace, error) {
	m, err := m.Having(ctx, pattern)
	if err != nil {
		return nil, err
	}
	p, err := prompt.Read(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	kept, err := Choose(m, p, pattern, s)
	if err != nil {
		return nil, err
	}
	positions, err := names.Resolve("position", s.Positions, p.Length)
	if err != nil {
		return nil, err
	}
	return record(ctx, m, p, kept, positions, s.Listener)
}

// Choose lists the tensors that match a pattern. A sparse tensor may be asked for of any prompt, so that every one of a
// model's names can be.
func Choose(m *model.Model, p runner.Prompt, pattern string, s *call.Settings) ([]string, error) {
	g := m.Given(p.Optional...)
	among := slices.DeleteFunc(m.Graph.Names(), func(name string) bool {
		return g.Node(name) == nil && !m.Graph.Node(name).Sparse
	})
	return m.Choose(g, pattern, among, s.Layers)
}

func record(
	ctx context.Context, m *model.Model, p runner.Prompt, kept []string, positions []int, listener runner.Listener,
) (*Trace, error) {
	if err := CheckRoom(m.Graph, p, kept, cmp.Or(len(positions), p.Length)); err != nil {
		return nil, err
	}
	m.Runner.WarnOfNoDecode(listener)
	recorder := runner.NewRecorder(positions, p.Length)
	work := runner.Work{Keep: kept, Wants: recorder.Wants, Observe: recorder.Observe, Planned: recorder.Planned}
	if g := m.Given(p.Optional...); slices.ContainsFunc(kept, func(name string) bool { return g.Node(name) != nil }) {
		if err := m.Runner.Run(ctx, p, work, listener); err != nil {
			return nil, err
		}
	}
	t := New(m, p)
	t.Collect(m.Graph, kept, recorder, listener)
	return t, nil
}

// Bytes is the size of some rows of some tensors.
func Bytes(g *graph.Graph, p runner.Prompt, kept []string, rows int) (bytes int64) {
	for _, name := range kept {
		bytes += int64(4 * rows * p.Shape(g.Node(name)).Width(p.Length))
	}
	return bytes
}

// CheckRoom refuses to keep more rows of some tensors than the host can hold.
func CheckRoom(g *graph.Graph, p runner.Prompt, kept []string, rows int) error {
	what := fmt.Sprintf("%d tensors", len(kept))
	if len(kept) == 1 {
		what = kept[0]
	}
	advice := "use a smaller picture"
	if g.Rows != graph.Pixels {
		what = fmt.Sprintf("%s for %d %v", what, rows, g.Rows)
		advice = fmt.Sprintf("fewer %v with the option Positions", g.Rows)
	}
	if err := host.CheckMemory("keeping "+what, Bytes(g, p, kept, rows)); err != nil {
		return fmt.Errorf("%w: keep fewer tensors, or %s", err, advice)
	}
	return nil
}

// Caches runs a prompt, and reads back the caches that match a pattern.
func Caches(ctx context.Context, m *model.Model, value any, pattern string, s *call.Settings) (*Trace, error) {
	var all []string
	caches := map[string]*graph.Cache{}
	for _, cache := range m.Graph.Caches() {
		all = append(all, cache.Name)
		caches[cache.Name] = cache
	}
	chosen, err := m.Choose(m.Graph, pattern, all, s.Layers)
	if err != nil {
		return nil, err
	}
	p, err := prompt.Read(ctx, m, value, s)
	if err != nil {
		return nil, err
	}
	m.Runner.WarnOfNoDecode(s.Listener)
	run := m.Runner.Begin(p, s.Listener)
	defer run.End()
	if err := run.Finish(ctx, runner.Work{Keep: m.Graph.Outputs[:1], Wants: runner.None}); err != nil {
		return nil, err
	}
	t := New(m, p)
	for _, name := range chosen {
		record, err := run.ReadCache(caches[name])
		if err != nil {
			return nil, err
		}
		t.Records = append(t.Records, record)
	}
	return t, nil
}

// Unembed runs rows of the residual stream through the final norm and the output head.
func Unembed(ctx context.Context, m *model.Model, x *tensor.Tensor, s *call.Settings) (*tensor.Tensor, error) {
	if x == nil {
		return nil, call.ErrNilTensor
	}
	shape, width, logits := x.Shape(), m.Graph.Node(arch.PreFinalNorm).Last(), m.Graph.Node(arch.Logits)
	if len(shape) == 0 || shape[len(shape)-1] != width || x.Len() == 0 {
		return nil, fmt.Errorf("the tensor has shape %v, but the residual stream has rows of %d", shape, width)
	}
	rows := x.Len() / width
	if s.Positions != nil && len(shape) != 2 {
		return nil, fmt.Errorf("the option Positions chooses among rows [tokens, width], "+
			"but the tensor has shape %v", shape)
	}
	positions, err := names.Resolve("position", s.Positions, rows)
	if err != nil {
		return nil, err
	}
	wanted := cmp.Or(len(positions), rows)
	if err := host.CheckMemory(fmt.Sprintf("unembedding %d rows", wanted), int64(4*wanted*logits.Last())); err != nil {
		return nil, fmt.Errorf("%w: give it fewer at a time", err)
	}
	head := m.Runner.From(arch.PreFinalNorm)
	if head.Graph.Node(arch.Logits) == nil {
		return nil, fmt.Errorf("the logits depend on more than a row of %s, as when a module after it uses At: "+
			"use a variant without that", arch.PreFinalNorm)
	}
	values, recorder := x.Floats(), runner.NewRecorder(positions, rows)
	p := runner.Prompt{Length: rows, Supply: func(_ context.Context, from, to int) (map[string][]float32, error) {
		return map[string][]float32{arch.PreFinalNorm: values[from*width : to*width]}, nil
	}}
	work := runner.Work{Keep: []string{arch.Logits}, Wants: recorder.Wants, Observe: recorder.Observe}
	if err := head.Run(ctx, p, work, s.Quiet()); err != nil {
		return nil, err
	}
	shape[len(shape)-1] = logits.Last()
	if positions != nil {
		shape[0] = len(positions)
	}
	return runner.Adopt(recorder.Record(logits, rows).Data, shape...), nil
}
