package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/adopt"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/threads"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/gradient"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/module"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Source is one pass over some data. It shows take tensors [rows, ...], until that fails.
type Source func(ctx context.Context, take func(*tensor.Tensor) error) error

const (
	defaultRows = 256
	// shuffleBytes is how much of a stream is held, to be shuffled.
	shuffleBytes = 256 << 20
	seedInput    = "training: seed"
)

var errEnough = errors.New("all steps have been taken")

func shuffler(s *call.Settings) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(call.First(0, s.Seed)), 0))
}

// OnRows trains a module whose output, for each row of the data, is its loss. With no Steps it makes one pass.
// count is the number of rows in a pass, or zero if that is not known.
func OnRows(ctx context.Context, m *module.Module, data Source, count int, s *call.Settings) (*Result, error) {
	size, total := cmp.Or(s.BatchSize, defaultRows), call.First(0, s.Steps)
	if s.Steps == nil {
		total = (count + size - 1) / size
	}
	on, closePool, err := module.Runner(s.Choice, s.Listener)
	if err != nil {
		return nil, err
	}
	defer closePool()
	return fit(ctx, on, m.Weights, total, s, func(a *adam) error {
		r := &rows{adam: a, module: m, size: size, random: shuffler(s)}
		for {
			if s.Steps != nil && len(a.losses) == *s.Steps {
				return nil
			}
			before := len(a.losses)
			err := data(ctx, func(x *tensor.Tensor) error { return r.take(ctx, x) })
			if err == nil {
				err = r.drain(ctx, 0)
			}
			switch {
			case errors.Is(err, errEnough):
				return nil
			case err == nil && len(a.losses) == before:
				return fmt.Errorf("the data has no rows for step %d: an iterator is started again for each pass",
					before+1)
			case err != nil || s.Steps == nil:
				return err
			}
		}
	})
}

// rows feeds a training from a buffer, which it shuffles whenever it is full.
type rows struct {
	*adam
	module *module.Module
	size   int
	random *rand.Rand

	shape  graph.Shape
	loss   *runner.Model
	buffer [][]float32
	joined []float32 // a batch's rows, in memory that every step uses again
}

func (r *rows) take(ctx context.Context, x *tensor.Tensor) error {
	if x == nil {
		return call.ErrNilTensor
	}
	shape := graph.Shape(x.Shape())
	if len(shape) < 2 || r.shape != nil && !slices.Equal(shape[1:], r.shape) || shape[1:].Width(0) == 0 {
		return fmt.Errorf("the data has shape %v, but must be [rows, ...], with rows of one shape", shape)
	}
	if r.shape == nil {
		if err := r.build(shape[1:]); err != nil {
			return err
		}
	}
	width := r.shape.Width(0)
	r.buffer = slices.AppendSeq(r.buffer, slices.Chunk(adopt.Values(x), width))
	if most := max(2*r.size, shuffleBytes/4/width); len(r.buffer) >= most {
		return r.drain(ctx, most/2)
	}
	return nil
}

func (r *rows) build(shape graph.Shape) error {
	g, err := r.module.Alone(shape)
	if err != nil {
		return err
	}
	if output := g.Node(module.OutputName); output.Width(0) != 1 {
		return fmt.Errorf("a module that is trained returns its loss, one value for each row, but this one returns %v",
			output.Shape)
	}
	r.shape, r.loss = shape, r.model.On("loss", trainable(g, ofModule(r.module.Weights)))
	return nil
}

// drain takes steps until no more than some rows are left.
func (r *rows) drain(ctx context.Context, leave int) error {
	r.random.Shuffle(len(r.buffer), func(i, j int) { r.buffer[i], r.buffer[j] = r.buffer[j], r.buffer[i] })
	for len(r.buffer) > leave {
		count := min(r.size, len(r.buffer))
		if err := r.learn(ctx, r.buffer[:count]); err != nil {
			return err
		}
		if r.buffer = r.buffer[count:]; r.settings.Steps != nil && len(r.losses) == *r.settings.Steps {
			return errEnough
		}
	}
	for i, row := range r.buffer { // a row that stays must not keep all of its tensor alive
		r.buffer[i] = slices.Clone(row)
	}
	return nil
}

// join lays rows end to end. The result lasts until the next call.
func (r *rows) join(ctx context.Context, batch [][]float32) []float32 {
	const rowsInATurn = 256
	width := r.shape.Width(0)
	r.joined = slices.Grow(r.joined[:0], len(batch)*width)[:len(batch)*width]
	threads.Shared().Each(ctx, (len(batch)+rowsInATurn-1)/rowsInATurn, func(_, turn int) {
		for i := turn * rowsInATurn; i < min(len(batch), (turn+1)*rowsInATurn); i++ {
			copy(r.joined[i*width:], batch[i])
		}
	})
	return r.joined
}

func (r *rows) learn(ctx context.Context, batch [][]float32) error {
	p := runner.Prompt{Length: len(batch), Supply: func(_ context.Context, from, to int) (map[string][]float32, error) {
		return map[string][]float32{
			module.InputName: r.join(ctx, batch[from:to]),
			seedInput:        slices.Repeat([]float32{1 / float32(len(batch))}, to-from),
		}, nil
	}}
	var sum float64
	work := runner.Work{Keep: []string{module.OutputName}, Observe: func(rows runner.Rows) error {
		for _, loss := range rows.Data {
			sum += float64(loss)
		}
		return nil
	}}
	work.Planned = r.planned
	work.Derivatives = accumulate("loss", func(b *graph.Builder, named map[string]*graph.Node, request gradient.Request) []*graph.Node {
		output := named[module.OutputName]
		request.Output, request.Seed = output, b.InputOf(output.Rows, seedInput, output.Shape...)
		return gradient.Of(b, request)
	})
	if err := r.loss.Run(ctx, p, work, r.settings.Quiet()); err != nil {
		return err
	}
	return r.step(ctx, sum/float64(len(batch)))
}
