// Package train fits a few weights by Adam. They stay on the device from the first step to the last.
package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Adam's constants, as PyTorch has them by default.
const (
	defaultRate   = 1e-3
	meanDecay     = 0.9
	varianceDecay = 0.999
	epsilon       = 1e-8
)

// The beginnings of the names under which a session holds each weight, and what goes with it.
const (
	heldWeight   = "weight "
	heldGradient = "gradient " // the sum over the batches of the step under way
	heldMean     = "mean "
	heldVariance = "variance "
)

const (
	ratesInput = "adam: rates"
	sizeName   = "size of the gradients"
)

// Result is the weights after the steps that were completed, and the loss before each of those.
type Result struct {
	Weights map[string]*tensor.Tensor
	Losses  []float32
}

// adam is a training under way.
type adam struct {
	model    *runner.Model // with the session that holds everything
	updater  *runner.Model
	weights  map[string]*weights.Tensor
	names    []string
	settings *call.Settings
	tally    runner.Tally
	losses   []float32
	stuck    []string // the weights that no gradient reaches
}

// errNaN is the fault of a step that leaves the weights as they were.
var errNaN = errors.New("lower the LearningRate, or look for a NaN in the data, or a Log, Sqrt or Div of zero")

// fit calls steps, which gives each step's gradients to the model and then calls step.
// After a stop, or a loss that is NaN, it returns the weights so far, with the error.
func fit(
	ctx context.Context, m *runner.Model, start map[string]*weights.Tensor, total int, s *call.Settings, steps func(a *adam) error,
) (*Result, error) {
	if len(start) == 0 {
		return nil, errors.New("there are no weights to train")
	}
	a := &adam{weights: start, names: slices.Sorted(maps.Keys(start)), settings: s}
	a.tally = runner.Tally{Listener: s.Listener, Progress: runner.Progress{Unit: "steps", Total: int64(total)}}
	var release func()
	a.model, release = m.Holding()
	defer release()
	if err := a.upload(ctx); err != nil {
		return nil, err
	}
	var err error
	if a.updater, err = a.small("update", a.update); err != nil {
		return nil, err
	}
	if err = steps(a); err != nil && ctx.Err() == nil && (!errors.Is(err, errNaN) || a.losses == nil) {
		return nil, err
	}
	trained, failure := a.download(context.WithoutCancel(ctx))
	if failure != nil {
		return nil, failure
	}
	return &Result{Weights: trained, Losses: a.losses}, err
}

// small returns the model of a graph of Single rows.
func (a *adam) small(part string, build func(b *graph.Builder)) (*runner.Model, error) {
	b := graph.NewBuilder(graph.Examples)
	build(b)
	g, err := b.Graph()
	if err != nil {
		return nil, err
	}
	return a.model.On(part, g), nil
}

func runSmall(ctx context.Context, m *runner.Model, inputs map[string][]float32) (kept map[string][]float32, err error) {
	kept = map[string][]float32{}
	p := runner.Prompt{Length: 1, Supply: func(context.Context, int, int) (map[string][]float32, error) {
		return inputs, nil
	}}
	work := runner.Work{Keep: m.Graph.Names(), Observe: func(rows runner.Rows) error {
		kept[rows.Name] = rows.Data
		return nil
	}}
	return kept, m.Run(ctx, p, work, runner.Listener{})
}

func (a *adam) upload(ctx context.Context) error {
	values := map[string][]float32{}
	m, err := a.small("upload", func(b *graph.Builder) {
		for _, name := range a.names {
			b.Hold(heldWeight+name, b.InputOf(graph.Single, name, a.weights[name].Shape...))
			values[name] = a.weights[name].Floats()
		}
	})
	if err == nil {
		_, err = runSmall(ctx, m, values)
	}
	return err
}

func (a *adam) download(ctx context.Context) (map[string]*tensor.Tensor, error) {
	m, err := a.small("download", func(b *graph.Builder) {
		for _, name := range a.names {
			b.Copied(a.held(b, heldWeight, name)).Name = heldWeight + name
		}
	})
	if err != nil {
		return nil, err
	}
	kept, err := runSmall(ctx, m, nil)
	if err != nil {
		return nil, err
	}
	trained := map[string]*tensor.Tensor{}
	for _, name := range a.names {
		trained[name] = runner.Adopt(kept[heldWeight+name], a.weights[name].Shape...)
	}
	return trained, nil
}

func (a *adam) held(b *graph.Builder, prefix, name string) *graph.Node {
	return b.Held(prefix+name, a.weights[name].Shape...)
}

// update is a step, which also empties the gradients. It keeps their size, which shows a NaN.
func (a *adam) update(b *graph.Builder) {
	times := func(x, y *graph.Node) *graph.Node { return b.Map(graph.Times, x, y) }
	blend := func(old, fresh *graph.Node, decay float64) *graph.Node {
		return b.Map(graph.Plus, times(old, b.Number(float32(decay))), times(fresh, b.Number(float32(1-decay))))
	}
	rates := b.InputOf(graph.Single, ratesInput, 2)
	rate, correction, size := b.Slice(rates, 0, 1), b.Slice(rates, 1, 2), b.Number(0)
	for _, name := range a.names {
		g := a.held(b, heldGradient, name)
		mean := blend(a.held(b, heldMean, name), g, meanDecay)
		variance := blend(a.held(b, heldVariance, name), times(g, g), varianceDecay)
		spread := b.Map(graph.Plus, times(b.Map(graph.Sqrt, variance), correction), b.Number(epsilon))
		weight := b.Map(graph.Minus, a.held(b, heldWeight, name), times(rate, b.Map(graph.Over, mean, spread)))
		sums := b.Sum(variance)
		size = b.Map(graph.Plus, size, b.Sum(b.Reshape(sums, sums.Width(0))))
		zeros := b.Stretch(b.Number(0), g)

		b.Hold(heldWeight+name, weight)
		b.Hold(heldMean+name, mean)
		b.Hold(heldVariance+name, variance)
		b.Hold(heldGradient+name, zeros)
	}
	size.Name = sizeName
}

// planned notes which weights a program has no gradient for.
func (a *adam) planned(program *graph.Program, _ []backend.Step) {
	if a.losses != nil {
		return
	}
	a.stuck = slices.DeleteFunc(slices.Clone(a.names), func(name string) bool {
		return program.Has(func(n *graph.Node) bool {
			op, ok := n.Op.(graph.Hold)
			return ok && op.Name == heldGradient+name
		})
	})
}

// reportStuck refuses a training that could change nothing, and warns of one that leaves some weights alone.
func (a *adam) reportStuck() error {
	const causes = "since none goes through a comparison, TopK or Detach, or to what the loss does not follow from"
	if len(a.stuck) == len(a.names) {
		return errors.New("no gradient reaches any weight, " + causes)
	}
	if len(a.stuck) > 0 {
		a.settings.Warn(fmt.Sprintf("%s will not change: no gradient gets there, %s",
			strings.Join(a.stuck, ", "), causes))
	}
	return nil
}

// step takes one, given the loss of which the session has the gradients.
func (a *adam) step(ctx context.Context, loss float64) error {
	count := len(a.losses) + 1
	if count == 1 {
		if err := a.reportStuck(); err != nil {
			return err
		}
	}
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return fmt.Errorf("the loss is %v at step %d: %w", loss, count, errNaN)
	}
	rates := []float32{
		float32(call.First(defaultRate, a.settings.LearningRate) / (1 - math.Pow(meanDecay, float64(count)))),
		float32(1 / math.Sqrt(1-math.Pow(varianceDecay, float64(count)))),
	}
	// A stop comes between steps, so that all weights are of the same one.
	kept, err := runSmall(context.WithoutCancel(ctx), a.updater, map[string][]float32{ratesInput: rates})
	if err != nil {
		return err
	}
	if size := kept[sizeName][0]; !(size <= math.MaxFloat32) {
		return fmt.Errorf("a gradient is NaN or too large at step %d: lower the LearningRate, or look for a Sqrt of zero",
			count)
	}
	a.losses = append(a.losses, float32(loss))
	a.tally.Task = fmt.Sprintf("loss %.4g", loss)
	a.tally.Add(1)
	return ctx.Err()
}

// accumulate returns the extension that adds a batch's gradients to those of the step. derive adds derivatives.
func accumulate(
	key string, derive func(b *graph.Builder, named map[string]*graph.Node, request gradient.Request) []*graph.Node,
) *graph.Extension {
	return &graph.Extension{Key: key, Build: func(b *graph.Builder, named map[string]*graph.Node, patches map[*graph.Node]string) {
		targets := slices.DeleteFunc(slices.Clone(b.Nodes()), func(n *graph.Node) bool {
			return !graph.Is[graph.Held](n)
		})
		sums := map[string]*graph.Node{}
		for i, derivative := range derive(b, named, gradient.Request{Targets: targets, Patches: patches, OrNil: true}) {
			if derivative == nil {
				continue
			}
			name := heldGradient + strings.TrimPrefix(targets[i].Op.(graph.Held).Name, heldWeight)
			if sums[name] == nil {
				sums[name] = b.Held(name, targets[i].Shape...)
			}
			sums[name] = b.Map(graph.Plus, sums[name], derivative)
		}
		for _, name := range slices.Sorted(maps.Keys(sums)) {
			b.Hold(name, sums[name])
		}
	}}
}

// finder gives the tensor that stands for a weight which is trained, or nil, and says whether that is its transpose.
type finder func(b *graph.Builder, w *weights.Tensor) (held *graph.Node, transposed bool)

// trainable returns a graph in which some weights are held ones.
func trainable(g *graph.Graph, find finder) *graph.Graph {
	b := graph.NewBuilder(g.Rows)
	return g.Rewrite(func(_, n *graph.Node) *graph.Node {
		b.Layer(n.Layer)
		switch op := n.Op.(type) {
		case graph.Constant:
			if held, _ := find(b, op.Value); held != nil {
				return held
			}
		case graph.Linear:
			if held, transposed := find(b, op.Weight); held != nil {
				x := n.Inputs[0]
				n.Op, n.Inputs = graph.Reshape{}, []*graph.Node{b.Multiply(b.Reshape(x, x.Width(0)), held, !transposed)}
				n.Inputs[0].Aside, n.Inputs[0].Inputs[0].Aside = n.Aside, n.Aside
			}
		}
		return n
	})
}

// ofModule finds a module's weights.
func ofModule(given map[string]*weights.Tensor) finder {
	return func(b *graph.Builder, w *weights.Tensor) (*graph.Node, bool) {
		own := given[w.Name]
		if own == nil || own != w && own.Transposed() != w {
			return nil, false
		}
		return b.Held(heldWeight+w.Name, own.Shape...), own != w
	}
}
