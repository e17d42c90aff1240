package contract

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Behaviour tests what package backend promises besides the values of ops. Nothing else may use the device meanwhile.
func Behaviour(t *testing.T, device backend.Device, options Options) {
	model := newCase(Case{Name: "behaviour"}, awkwardModel.build).Graph()
	for _, test := range []struct {
		name string
		run  func(*bench)
	}{
		{"memory", testMemory}, {"limits", testLimits}, {"steps", testSteps}, {"interruptions", testInterruptions},
		{"nested", testNested}, {"concurrent", testConcurrent}, {"other_model", testOtherModel}, {"decoder", testDecoder},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := device.Allocated()
			t.Cleanup(func() { assert.Equal(t, before, device.Allocated(), "bytes allocated once all is closed") })
			test.run(&bench{T: t, device: device, options: options, graph: model})
		})
	}
}

// bench is a test of one device with one model.
type bench struct {
	*testing.T
	device  backend.Device
	options Options
	graph   *graph.Graph
}

// compiled is a plan that is closed when the test ends, or before.
type compiled struct {
	backend.Plan
	program *graph.Program
	close   func()
}

func (b *bench) compile(request graph.Request) compiled {
	request.Keep = append(request.Keep, "logits")
	program, err := b.graph.Specialise(request)
	require.NoError(b, err)
	plan, err := b.device.Compile(b.Context(), program)
	require.NoError(b, err)
	c := compiled{plan, program, sync.OnceFunc(plan.Close)}
	b.Cleanup(c.close)
	return c
}

func (b *bench) session() backend.Session {
	session := b.device.NewSession()
	b.Cleanup(session.Close)
	return session
}

// batch gives the same tokens for the same slots.
func (c compiled) batch(start, rows int) *backend.Batch {
	return feed{start: start, rows: rows, picks: []int{rows - 1}}.batch(c.program, source("tokens", start))
}

// logits runs a batch, and returns the last tensor that it keeps.
func (c compiled) logits(ctx context.Context, session backend.Session, batch *backend.Batch) (logits []float32, err error) {
	batch.Observe = func(_ *graph.Node, data []float32) error {
		logits = data
		return nil
	}
	if batch.Edit == nil {
		batch.Edit = func(*graph.Node, []float32) error { return nil }
	}
	err = c.Run(ctx, session, batch)
	return logits, err
}

func (b *bench) logits(plan compiled, session backend.Session, batch *backend.Batch) []float32 {
	logits, err := plan.logits(b.Context(), session, batch)
	require.NoError(b, err)
	require.NotEmpty(b, logits)
	return logits
}

func testMemory(b *bench) {
	start := b.device.Allocated()
	session := b.device.NewSession()
	require.Equal(b, start, b.device.Allocated(), "a new session allocates nothing")
	b.graph = newCase(Case{Name: "memory"}, alignedModel.build).Graph()
	first := b.compile(graph.Request{})
	one := b.device.Allocated() - start
	require.GreaterOrEqual(b, one, int64(2*alignedModel.size*alignedModel.width), "a plan holds its weights")
	second := b.compile(graph.Request{Keep: []string{"final_norm"}})
	require.Less(b, b.device.Allocated()-start-one, one/4, "a second plan shares them")

	want := b.logits(first, session, first.batch(0, 40))
	first.close()
	require.InDeltaSlice(b, want, b.logits(second, session, second.batch(0, 40)), halfActivations, "shared weights outlive the first plan")
	warm := b.device.Allocated()
	for range 3 {
		b.logits(second, session, second.batch(0, 40))
	}
	require.Equal(b, warm, b.device.Allocated(), "repeating a batch allocates nothing")
	session.Close()
	require.Less(b, b.device.Allocated(), warm, "a session holds its caches")
}

func testLimits(b *bench) {
	plan := b.compile(graph.Request{Keep: []string{"layer.0.attn_probs"}})
	shallow, _ := plan.Limits(1)
	require.GreaterOrEqual(b, shallow, graph.MaxRows)
	rows, picks := plan.Limits(1 << 30)
	require.Positive(b, rows)
	require.Positive(b, picks)
	require.Less(b, rows, graph.MaxRows, "the probabilities of a very deep cache do not fit")
}

func testSteps(b *bench) {
	for phase, rows := range []int{graph.Prefill: 40, graph.Decode: 1} {
		plan := b.compile(graph.Request{Phase: graph.Phase(phase), Keep: []string{"layer.1.ffn_gate"}})
		steps := plan.Steps(rows, 1)
		var covered []*graph.Node
		for _, step := range steps {
			require.NotEmpty(b, step.Kernel)
			covered = append(covered, step.Nodes...)
		}
		for _, n := range plan.program.Nodes {
			require.True(b, slices.Contains(covered, n), "no step computes %s", n)
		}
		batch, times := plan.batch(0, rows), make([]int, len(steps))
		var total time.Duration
		batch.Timed = func(step int, elapsed time.Duration) {
			assert.GreaterOrEqual(b, elapsed, time.Duration(0))
			times[step]++
			total += elapsed
		}
		require.Equal(b, b.logits(plan, b.session(), plan.batch(0, rows)), b.logits(plan, b.session(), batch), "timing changes no value")
		require.Equal(b, slices.Repeat([]int{1}, len(steps)), times, "each step is timed once")
		require.Positive(b, total)
	}
}

// testInterruptions ends a batch in every way, after which the slots before it must still be good.
func testInterruptions(b *bench) {
	plan, session := b.compile(graph.Request{Changes: []graph.Change{{Name: "layer.0.layer_out"}}}), b.session()
	b.logits(plan, session, plan.batch(0, 40))
	want, failure := b.logits(plan, session, plan.batch(40, 3)), errors.New("the callback failed")
	interrupt := func(ctx context.Context, edit func() error) error {
		batch := plan.batch(40, 40)
		batch.Edit = func(*graph.Node, []float32) error { return edit() }
		_, err := plan.logits(ctx, session, batch)
		return err
	}
	goesOn := func(after string) {
		require.Equal(b, want, b.logits(plan, session, plan.batch(40, 3)), "after %s", after)
	}

	require.ErrorIs(b, interrupt(b.Context(), func() error { return failure }), failure)
	goesOn("an error in Edit")
	require.PanicsWithValue(b, failure, func() { _ = interrupt(b.Context(), func() error { panic(failure) }) })
	goesOn("a panic")
	batch := plan.batch(40, 40)
	batch.Edit = func(*graph.Node, []float32) error { return nil }
	batch.Observe = func(*graph.Node, []float32) error { return failure }
	require.ErrorIs(b, plan.Run(b.Context(), session, batch), failure)
	goesOn("an error in Observe")

	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	require.ErrorIs(b, interrupt(ctx, func() error { cancel(); return nil }), context.Canceled)
	goesOn("a cancellation")
	require.ErrorIs(b, interrupt(ctx, func() error { return failure }), context.Canceled)
	goesOn("a batch that was cancelled before it began")
	_, err := b.device.Compile(ctx, plan.program)
	require.ErrorIs(b, err, context.Canceled)
}

func testNested(b *bench) {
	plan, outer, inner := b.compile(graph.Request{Changes: []graph.Change{{Name: "layer.0.ffn_up"}}}), b.session(), b.session()
	wantOuter, wantInner := b.logits(plan, outer, plan.batch(0, 40)), b.logits(plan, inner, plan.batch(0, 3))
	batch := plan.batch(0, 40)
	var gotInner []float32
	batch.Edit = func(*graph.Node, []float32) error {
		gotInner = b.logits(plan, inner, plan.batch(0, 3))
		return nil
	}
	require.Equal(b, wantOuter, b.logits(plan, outer, batch))
	require.Equal(b, wantInner, gotInner)
}

func testConcurrent(b *bench) {
	plan := b.compile(graph.Request{})
	var tasks []func()
	for _, rows := range []int{3, 40, 37} {
		session := b.session()
		want := b.logits(plan, session, plan.batch(0, rows))
		tasks = append(tasks, func() {
			for range 4 {
				got, err := plan.logits(b.Context(), session, plan.batch(0, rows))
				assert.NoError(b, err)
				assert.Equal(b, want, got)
			}
		})
	}
	var group sync.WaitGroup
	for _, task := range tasks {
		group.Go(task)
	}
	group.Wait()
}

// testOtherModel gives a session to a model whose caches have the same names, and other shapes.
func testOtherModel(b *bench) {
	first, session := b.compile(graph.Request{}), b.session()
	b.logits(first, session, first.batch(0, 40))
	b.graph = newCase(Case{Name: "other"}, gemmaModel.build).Graph()
	second, fresh := b.compile(graph.Request{}), b.session()
	for _, start := range []int{0, 3} {
		require.Equal(b, b.logits(second, fresh, second.batch(start, 3)), b.logits(second, session, second.batch(start, 3)))
	}
}
