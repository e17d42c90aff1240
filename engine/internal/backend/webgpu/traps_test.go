package webgpu

import (
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func noise(seed uint64, scale float32, shape ...int) *weights.Tensor {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, graph.Shape(shape).Width(0))
	for i := range values {
		values[i] = scale * float32(random.NormFloat64())
	}
	return weights.FromFloats("noise", values, shape...)
}

// toy is a one-layer model. loud, if not negative, is a token whose embedding is far too large for f16.
func toy(t *testing.T, vocabulary, loud int) *graph.Graph {
	const width = 16
	table := noise(1, 1, vocabulary, width).Floats()
	if loud >= 0 {
		table[loud*width] = 3e6
	}
	b := graph.NewBuilder(graph.Tokens)
	x := b.Lookup(graph.Lookup{Table: weights.FromFloats("table", table, vocabulary, width), Scale: 1}).As("embed_out")
	b.Layer(0)
	x = b.Convolve(x, graph.Convolve{Weight: noise(2, 0.5, width, 3), Function: graph.Identity})
	q := b.Linear(b.Norm(x, graph.Norm{Epsilon: 1e-6}), noise(3, 0.3, width, width), nil, 2, 8)
	heads := b.Attention(q, b.Append(q, "k_cache", 0), b.Append(b.Linear(x, noise(4, 0.3, width, width), nil, 2, 8), "v_cache", 0), graph.Attention{Scale: 0.3})
	x = b.Norm(b.Add(x, b.MergeHeads(heads, noise(5, 0.3, width, width), nil, width)), graph.Norm{Epsilon: 1e-6})
	b.Layer(graph.NoLayer)
	b.Linear(b.Pick(x), noise(6, 1, vocabulary, width), noise(7, 1, vocabulary), vocabulary).As("logits")
	g, err := b.Graph()
	require.NoError(t, err)
	return g
}

type player struct {
	*testing.T
	plan     backend.Plan
	session  backend.Session
	warnings []string
}

func newPlayer(t *testing.T, device backend.Device, g *graph.Graph, phase graph.Phase, path *kernelpath.Path) *player {
	program, err := g.Specialise(graph.Request{Phase: phase, Keep: []string{"logits"}})
	require.NoError(t, err)
	if path != nil {
		device = device.(*Device).On(path)
	}
	plan, err := device.Compile(t.Context(), program)
	require.NoError(t, err)
	p := &player{T: t, plan: plan, session: device.NewSession()}
	t.Cleanup(plan.Close)
	t.Cleanup(p.session.Close)
	return p
}

func (p *player) warn(message string) { p.warnings = append(p.warnings, message) }

func (p *player) run(start int, tokens ...int) (logits []float32, err error) {
	batch := &backend.Batch{Start: start, Warn: p.warn, Observe: func(_ *graph.Node, data []float32) error {
		logits = data
		return nil
	}}
	for i, token := range tokens {
		batch.Rows, batch.Picks = append(batch.Rows, backend.Row{Token: token, End: start + i + 1}), append(batch.Picks, i)
	}
	err = p.plan.Run(p.Context(), p.session, batch)
	return logits, err
}

func (p *player) logits(start int, tokens ...int) []float32 {
	logits, err := p.run(start, tokens...)
	require.NoError(p, err)
	return logits
}

func TestReadbackSurvivesConstantCollection(t *testing.T) {
	p := newPlayer(t, open(t), toy(t, 50, -1), graph.Prefill, nil)
	want := p.logits(0, 1, 2, 3)
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			default:
				runtime.GC()
			}
		}
	}()
	for range 200 {
		require.Equal(t, want, p.logits(0, 1, 2, 3))
	}
}

func withBindingLimit(t *testing.T, bytes int) *Device {
	raw, err := gpu.Open(open(t).gpu.Adapter)
	require.NoError(t, err)
	raw.BindingLimit = bytes
	d, err := newDevice(raw, raw.Type)
	require.NoError(t, err)
	return d
}

func TestExpertsPastTheBindingLimitAreSplit(t *testing.T) {
	b := graph.NewBuilder(graph.Tokens)
	x := b.Lookup(graph.Lookup{Table: noise(1, 1, 9, 40), Scale: 1})
	ids := b.TopK(b.Linear(x, noise(2, 1, 5, 40), nil, 5), 2)
	b.ExpertLinear(x, ids, noise(3, 1, 5, 101, 40)).As("logits") // three parts, which end inside experts
	g, err := b.Graph()
	require.NoError(t, err)
	small, tokens := withBindingLimit(t, 32<<10), []int{0, 1, 2, 3, 4, 5, 6, 7, 8}
	want := newPlayer(t, cpu.Open(), g, graph.Prefill, nil).logits(0, tokens...)
	for _, kernel := range alternatives["expert_linear"] {
		path := use(t, pathNamed(t, "exact"), kernelpath.Step{Op: "expert_linear"}, shader.Builtin(kernel))
		assert.InDeltaSlice(t, want, newPlayer(t, small, g, graph.Prefill, path).logits(0, tokens...), 1e-4, kernel)
	}
}

func TestWeightsPastTheBindingLimitAreSplit(t *testing.T) {
	small := withBindingLimit(t, 32<<10)
	g, tokens := toy(t, 1203, -1), []int{0, 407, 408, 815, 816, 1202} // 77 kB a matrix, so three parts
	want := newPlayer(t, cpu.Open(), g, graph.Prefill, nil).logits(0, tokens...)
	assert.InDeltaSlice(t, want, newPlayer(t, small, g, graph.Prefill, pathNamed(t, "exact")).logits(0, tokens...), 1e-4)
}

func TestOverflowIsRedoneInF32(t *testing.T) {
	g := toy(t, 50, 7)
	for path, culprit := range map[string]string{"f16": "embed_out", "fast": "layer.0.v_cache"} {
		t.Run(path, func(t *testing.T) {
			p, reference := newPlayer(t, open(t), g, graph.Prefill, pathNamed(t, path)), newPlayer(t, cpu.Open(), g, graph.Prefill, nil)
			assert.InDeltaSlice(t, reference.logits(0, 1, 2), p.logits(0, 1, 2), 0.05)
			assert.Empty(t, p.warnings)
			assert.InDeltaSlice(t, reference.logits(2, 3, 7, 4), p.logits(2, 3, 7, 4), 0.05)
			require.NotEmpty(t, p.warnings)
			assert.Contains(t, p.warnings[0], culprit+" overflowed f16")
			assert.InDeltaSlice(t, reference.logits(5, 5), p.logits(5, 5), 0.05)
		})
	}
}

// The overflow comes some tokens into a run, when later steps are in flight and the recurrent state has moved on.
func TestOverflowWhileDecodingAhead(t *testing.T) {
	sampling := backend.Sampling{TopP: 1, Penalty: 4}
	generate := func(g *graph.Graph) []int {
		p, tokens := newPlayer(t, cpu.Open(), g, graph.Decode, nil), []int{1}
		for slot := range 10 {
			token, err := sampling.Sample(p.logits(slot, tokens[slot]), tokens, slot+1)
			require.NoError(t, err)
			tokens = append(tokens, token)
		}
		return tokens
	}
	quiet := generate(toy(t, 50, -1))
	require.Equal(t, 4, slices.Index(quiet, quiet[4]))
	g := toy(t, 50, quiet[4])
	p, got := newPlayer(t, open(t), g, graph.Decode, nil), []int{1}
	require.NoError(t, p.plan.(backend.Decoder).Decode(t.Context(), p.session, &backend.Run{
		Row: backend.Row{Token: 1, End: 1}, Limit: 10, Sampling: sampling, Seen: []int{1}, Warn: p.warn,
		Emit: func(token int) bool {
			got = append(got, token)
			return true
		},
	}))
	assert.Equal(t, generate(g), got)
	assert.Equal(t, []string{"layer.0.v_cache overflowed f16 or is NaN, so the step was redone with an f32 cache"}, p.warnings)
}

func TestALoopThatTheDriverCutsShortIsAnError(t *testing.T) {
	k, err := shader.Parse("long", `//! op add
//! grid T
override N: u32;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) group: vec3<u32>) {
    for (var n = 0u; n < N; n++) {
        var share = 0.0;
        for (var i = 0u; i < 4096u * batch.two; i++) { share = share * 0.5 + 0.5 * residual_at(group.x, n); }
        y_set(group.x, n, x_at(group.x, n) + share);
    }
}`)
	require.NoError(t, err)
	g := toy(t, 50, -1)
	got, err := newPlayer(t, open(t), g, graph.Prefill, use(t, pathNamed(t, "exact"), kernelpath.Step{Op: "add"}, k)).run(0, 1, 2)
	if err != nil {
		t.Log(err)
		assert.False(t, open(t).gpu.Hardware)
		assert.ErrorContains(t, err, "kernel long at layer.0.add ran past the 65,535 loop iterations")
		return
	}
	assert.InDeltaSlice(t, newPlayer(t, cpu.Open(), g, graph.Prefill, nil).logits(0, 1, 2), got, 1e-4)
}

func TestAFreedBufferIsAnErrorAndNoAbort(t *testing.T) {
	d := open(t)
	buffer, err := d.gpu.NewBuffer(256)
	require.NoError(t, err)
	var c gpu.Commands
	c.Read(buffer.Whole())
	buffer.Free()
	assert.ErrorContains(t, d.gpu.Do(&c, func([]byte) error { return nil }), "after it was freed")
}
