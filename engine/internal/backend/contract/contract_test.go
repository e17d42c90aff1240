package contract

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// faulty is the cpu backend with a fault planted in what it compiles, in the batches that it runs, or in its sessions.
type faulty struct {
	backend.Device
	node      func(n *graph.Node, phase graph.Phase)
	batch     func(batch *backend.Batch)
	noRestore bool
}

type faultyPlan struct {
	backend.Plan
	batch func(batch *backend.Batch)
}

type faultySession struct {
	backend.Session
	noRestore bool
}

func (f faulty) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	for _, n := range program.Nodes {
		if f.node != nil {
			f.node(n, program.Phase)
		}
	}
	plan, err := f.Device.Compile(ctx, program)
	return faultyPlan{plan, f.batch}, err
}

func (f faulty) NewSession() backend.Session {
	return faultySession{f.Device.NewSession(), f.noRestore}
}

func (p faultyPlan) Run(ctx context.Context, session backend.Session, batch *backend.Batch) error {
	if p.batch != nil {
		p.batch(batch)
	}
	return p.Plan.Run(ctx, session.(faultySession).Session, batch)
}

func (s faultySession) Restore() error {
	if s.noRestore {
		return nil
	}
	return s.Session.Restore()
}

// inOp plants a fault in every op of one type.
func inOp[T graph.Op](change func(op *T)) faulty {
	return faulty{node: func(n *graph.Node, _ graph.Phase) {
		if op, ok := n.Op.(T); ok {
			change(&op)
			n.Op = op
		}
	}}
}

func inRows(change func(row *backend.Row)) faulty {
	return faulty{batch: func(batch *backend.Batch) {
		for i := range batch.Rows {
			change(&batch.Rows[i])
		}
	}}
}

func inResults(change func(data []float32)) faulty {
	return faulty{batch: func(batch *backend.Batch) {
		observe := batch.Observe
		batch.Observe = func(n *graph.Node, data []float32) error {
			change(data)
			return observe(n, data)
		}
	}}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	cases := Cases()
	for _, test := range []struct {
		name, cases string
		fault       faulty
	}{
		{"one weight dropped", "linear/bf16_37x2304", inOp(func(op *graph.Linear) {
			values := op.Weight.Floats()
			values[len(values)-1] = 0
			op.Weight = weights.FromFloats("", values, op.Weight.Shape...)
		})},
		{"f32 weights narrowed to f16", "linear/f32_130x37", inOp(func(op *graph.Linear) { op.Weight = op.Weight.As(weights.F16) })},
		{"bias dropped", "model/awkward", inOp(func(op *graph.Linear) { op.Bias = nil })},
		{"wrong epsilon", "norm/rms_37", inOp(func(op *graph.Norm) { op.Epsilon = 1e-6 })},
		{"mean kept", "norm/centred*", inOp(func(op *graph.Norm) { op.Centre = false })},
		{"the other GELU", "activate/each*", inOp(func(op *graph.Activate) {
			if op.Function == graph.GELU {
				op.Function = graph.GELUTanh
			}
		})},
		{"frequencies off by their last bit", "rope/far*", inOp(func(op *graph.RoPE) {
			op.Frequencies = tabulate(len(op.Frequencies), func(i int) float32 { return math.Nextafter32(op.Frequencies[i], 0) })
		})},
		{"one axis for all pairs", "rope/three*", inOp(func(op *graph.RoPE) { op.Axes = nil })},
		{"window one slot short", "attention/ring_2*", inOp(func(op *graph.Attention) { op.Window-- })},
		{"a strided window one pixel off", "picture/conv_bf16*stride2_pad0*", inOp(func(op *graph.Conv2D) { op.Pad = 1 })},
		{"wrong epsilon in a group norm", "picture/group_norm_6*", inOp(func(op *graph.GroupNorm) { op.Epsilon = 1e-5 })},
		{"cap ignored", "attention/capped*", inOp(func(op *graph.Attention) { op.SoftCap = 0 })},
		{"scale wrong in decode only", "attention/deep_*", faulty{node: func(n *graph.Node, phase graph.Phase) {
			if op, ok := n.Op.(graph.Attention); ok && phase == graph.Decode {
				op.Scale *= 1.01
				n.Op = op
			}
		}}},
		{"packed sequences see each other", "attention/packed*", inRows(func(row *backend.Row) { row.First = 0 })},
		{"the first slot of a deep cache is missed", "attention/deep_*", inRows(func(row *backend.Row) { row.First = row.End / 1025 })},
		{"restore does nothing", "attention/ring_restored*", faulty{noRestore: true}},
		{"picks are sorted", "pick/*", faulty{batch: func(batch *backend.Batch) { batch.Picks = slices.Sorted(slices.Values(batch.Picks)) }}},
		{"force ignored", "model/forced", faulty{batch: func(batch *backend.Batch) { batch.Force = false }}},
		{"edits lost", "edit/*", faulty{batch: func(batch *backend.Batch) {
			edit := batch.Edit
			batch.Edit = func(n *graph.Node, data []float32) error { return edit(n, slices.Clone(data)) }
		}}},
		{"nothing observed", "add/*", faulty{batch: func(batch *backend.Batch) { batch.Observe = nil }}},
		{"one NaN", "add/*", inResults(func(data []float32) { data[len(data)-1] = float32(math.NaN()) })},
		{"a finite mask", "attention/probabilities_kept*", inResults(func(data []float32) {
			for i := range data {
				data[i] = max(data[i], -math.MaxFloat32)
			}
		})},
	} {
		t.Run(test.name, func(t *testing.T) {
			named := Named(cases, test.cases)
			require.Len(t, named, 1)
			require.NoError(t, named[0].Check(t.Context(), faulty{Device: cpu.Open()}, Options{}))
			test.fault.Device = cpu.Open()
			require.Error(t, named[0].Check(t.Context(), test.fault, Options{}))
		})
	}
}

func TestAHalfCacheLoosensOnlyWhatReadsIt(t *testing.T) {
	drift := inResults(func(data []float32) {
		for i := range data {
			data[i] *= 1.001
		}
	})
	drift.Device = cpu.Open()
	attention, norm := Named(Cases(), "attention/capped*")[0], Named(Cases(), "norm/rms_37")[0]
	require.Error(t, attention.Check(t.Context(), drift, Options{}))
	require.NoError(t, attention.Check(t.Context(), drift, Options{HalfCache: true}))
	require.Error(t, norm.Check(t.Context(), drift, Options{HalfCache: true}))
	require.NoError(t, norm.Check(t.Context(), drift, Options{HalfActivations: true}))
}

// sampling gives a device's plans the plainest Decoder, so that the test of Decoders is itself run without a GPU.
type sampling struct{ backend.Device }

type samplingPlan struct{ backend.Plan }

func (s sampling) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	plan, err := s.Device.Compile(ctx, program)
	return samplingPlan{plan}, err
}

func (p samplingPlan) Decode(ctx context.Context, session backend.Session, run *backend.Run) error {
	row, seen := run.Row, slices.Clone(run.Seen)
	for slot := run.Start; slot < run.Start+run.Limit; slot++ {
		batch := &backend.Batch{Start: slot, Rows: []backend.Row{row}, Picks: []int{0}}
		batch.Observe = func(_ *graph.Node, logits []float32) (err error) {
			row.Token, err = run.Sampling.Sample(logits, seen, slot+1)
			return err
		}
		if err := p.Run(ctx, session, batch); err != nil || !run.Emit(row.Token) {
			return err
		}
		row, seen = textRow(row.Token, slot+1), append(seen, row.Token)
	}
	return nil
}

func TestBehaviourOfADecoder(t *testing.T) { Behaviour(t, sampling{cpu.Open()}, Options{}) }

// TestEveryOpHasACase reads package graph's source, so that a new op cannot be left out.
func TestEveryOpHasACase(t *testing.T) {
	files, err := filepath.Glob("../../graph/*.go")
	require.NoError(t, err)
	covered, declared := map[string]bool{"alias": true, "either": true, "by_phase": true}, map[string]bool{}
	covered["round_factor"] = true // only cpu has it, and tests it
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`Kind\(\) string\s+\{\s*return "(\w+)"`).FindAllSubmatch(source, -1) {
			declared[string(match[1])] = true
		}
	}
	for _, c := range Cases() {
		for _, kind := range c.Kinds() {
			covered[kind] = true
		}
	}
	require.Equal(t, declared, covered)
}
