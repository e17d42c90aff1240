package module

import (
	"context"
	"fmt"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
	"github.com/dopplernb/dopplernb/engine/internal/names"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// OutputName is that of the result of a module that runs alone.
const OutputName = "output"

// Alone returns the module's graph for rows of a shape that know nothing of each other.
func (m *Module) Alone(shape graph.Shape) (*graph.Graph, error) {
	b := graph.NewBuilder(graph.Examples)
	x := b.InputOf(graph.Examples, InputName, shape...)
	built, err := m.Build(graph.Examples, false, x, "")
	if err != nil {
		return nil, err
	}
	nodes, output := built.On(x)
	b.Adopt(nodes)
	b.Output(b.Alias(b.Copied(output), OutputName))
	return b.Graph()
}

// Runner returns a model with no graph yet, on a device. closePool frees all that it then compiles.
func Runner(choice device.Choice, listener runner.Listener) (m *runner.Model, closePool func(), err error) {
	opened, err := choice.Open()
	if err != nil {
		return nil, nil, err
	}
	if notice := choice.Notice(opened); notice != "" {
		listener.Warn(notice)
	}
	pool := runner.NewPool(opened, func() {})
	return &runner.Model{Pool: pool, Device: device.OnPath(opened, choice.Path)}, pool.Close, nil
}

// Apply runs the module on the rows of x, and returns its tensor of a name. A vector is one row.
func (m *Module) Apply(
	ctx context.Context, x *tensor.Tensor, name string, choice device.Choice, listener runner.Listener,
) (*tensor.Tensor, error) {
	shape := graph.Shape(x.Shape()).Padded(2)
	if x.Len() == 0 {
		return nil, fmt.Errorf("the tensor has shape %v, and so no rows", x.Shape())
	}
	g, err := m.Alone(shape[1:])
	if err != nil {
		return nil, err
	}
	matched, err := names.Match(name, g.Names())
	if err != nil {
		return nil, err
	}
	if len(matched) > 1 {
		return nil, fmt.Errorf("the result is one tensor, but Keep matches %v", matched)
	}
	n := g.Node(matched[0])
	if err := host.CheckMore("the result", 4*int64(shape[0])*int64(n.Width(0))); err != nil {
		return nil, err
	}
	on, closePool, err := Runner(choice, listener)
	if err != nil {
		return nil, err
	}
	defer closePool()

	values, width := adopt.Values(x), shape[1:].Width(0)
	p := runner.Prompt{Length: shape[0], Job: runner.Progress{Task: "applying", Unit: "rows"}}
	p.Supply = func(_ context.Context, from, to int) (map[string][]float32, error) {
		return map[string][]float32{InputName: values[from*width : to*width]}, nil
	}
	recorder := runner.NewRecorder(nil, shape[0])
	if err := on.On("", g).Run(ctx, p, runner.Work{Keep: matched, Observe: recorder.Observe}, listener); err != nil {
		return nil, err
	}
	leading := shape[:1]
	if len(x.Shape()) < 2 {
		leading = nil
	}
	return runner.Adopt(recorder.Record(n, shape[0]).Data, slices.Concat(leading, n.Shape)...), nil
}
