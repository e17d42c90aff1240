package webgpu

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The sweeps behind presets/platforms. Each prints the platform's time for one launch, and the best few tunings':
//
//	go test ./engine/internal/backend/webgpu -run '^$' -bench Tune -benchtime 1x

// sweep is a kernel at one shape. Its graph repeats the op on enough distinct weights or caches to overflow the GPU's cache.
type sweep struct {
	op, kernel string
	rows, keys int
	copies     int
	bytes      int     // that one launch has to read
	flops      float64 // in one launch
	build      func(b *graph.Builder, x *graph.Node)
	input      []int
	space      map[string][]int
}

// coldBytes is several times the largest GPU cache.
const coldBytes = 200 << 20

func randomMatrices(format weights.Type, rows, columns int) func() *weights.Tensor {
	data := make([]byte, rows*format.RowBytes(columns))
	for i := range min(len(data), 1<<16) {
		data[i] = byte(0x38 + rand.IntN(4)) // in every format, of a size that f16 holds
	}
	for filled := 1 << 16; filled < len(data); filled *= 2 {
		copy(data[filled:], data[:filled])
	}
	return func() *weights.Tensor { return weights.FromBytes("w", format, data, rows, columns) }
}

func productSweep(kernel string, format weights.Type, rows, k int, outputs []int, space map[string][]int) sweep {
	total := 0
	for _, n := range outputs {
		total += n
	}
	s := sweep{kernel: kernel, rows: rows, keys: rows, bytes: total * format.RowBytes(k), flops: 2 * float64(rows*k*total), input: []int{k}, space: space}
	s.copies = max(2, min(coldBytes/s.bytes, int(2e11/s.flops), 64))
	s.op = []string{"linear", "ffn_gate_up", "qkv_proj"}[len(outputs)-1]
	roles := [][]string{{"linear"}, {"gate_proj", "up_proj"}, {"q_proj", "k_proj", "v_proj"}}[len(outputs)-1]
	var matrices []func() *weights.Tensor
	for _, n := range outputs {
		matrices = append(matrices, randomMatrices(format, n, k))
	}
	s.build = func(b *graph.Builder, x *graph.Node) {
		if rows == 1 && total > k {
			x = b.Norm(x, graph.Norm{Weight: weights.FromFloats("norm", make([]float32, k), k), Epsilon: 1e-6})
		}
		var results []*graph.Node
		for i, n := range outputs {
			results = append(results, b.Linear(x, matrices[i](), nil, n).For(roles[i]))
		}
		if len(results) == 2 {
			b.Gated(results[0], results[1], graph.SiLU).For("activation")
		}
	}
	return s
}

func attentionSweep(kernel string, rows, keys, heads, cacheHeads, size int, space map[string][]int) sweep {
	rope := graph.RoPE{Frequencies: make([]float32, size/2), Scale: 1}
	return sweep{
		op: "attention", kernel: kernel, rows: rows, keys: keys, copies: 28, input: []int{heads, size}, space: space,
		bytes: 4 * keys * cacheHeads * size, flops: 4 * float64(rows*(keys-rows/2)*heads*size),
		build: func(b *graph.Builder, q *graph.Node) {
			k, v := b.Input("k", cacheHeads, size), b.Input("v", cacheHeads, size)
			if rows == 1 {
				norm := graph.Norm{Weight: weights.FromFloats("norm", make([]float32, size), size), Epsilon: 1e-6}
				q, k = b.RoPE(b.Norm(q, norm), rope), b.RoPE(b.Norm(k, norm), rope)
			}
			b.Attention(q, b.Append(k, "k_cache", 0), b.Append(v, "v_cache", 0), graph.Attention{Scale: 1}).As("attn_out")
		},
	}
}

func (s sweep) program(tb testing.TB) *graph.Program {
	builder := graph.NewBuilder(graph.Tokens)
	x := builder.Input("x", s.input...)
	for i := range s.copies {
		builder.Layer(i)
		s.build(builder, x)
	}
	g, err := builder.Graph()
	require.NoError(tb, err)
	program := &graph.Program{Nodes: slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool {
		return slices.Contains([]string{"scores", "softmax", "mix"}, n.Op.Kind())
	})}
	if s.rows == 1 {
		program.Phase = graph.Decode
	}
	return program
}

func combinations(space map[string][]int) []map[string]any {
	all := []map[string]any{{}}
	for name, values := range space {
		var next []map[string]any
		for _, partial := range all {
			for _, value := range values {
				next = append(next, maps.Clone(partial))
				next[len(next)-1][name] = float64(value)
			}
		}
		all = next
	}
	return all
}

// trial is one tuning, ready to be timed.
type trial struct {
	commands      gpu.Commands
	before, after int
	tuning        map[string]float64
	best          time.Duration
}

// prepare returns nil if the tuning's grid is too large.
func (s sweep) prepare(b *testing.B, session *session, sched *schedule) *trial {
	batch := &backend.Batch{Start: s.keys - s.rows}
	for slot := batch.Start; slot < s.keys; slot++ {
		batch.Rows = append(batch.Rows, backend.Row{End: slot + 1})
	}
	require.NoError(b, session.record(sched.plan.program, &backend.Batch{Rows: batch.Rows}))
	r := &run{queue: queue{session: session, schedule: sched}, batch: batch, extent: extentOf(batch)}
	_, err := session.reserve(slot{kernel: "scratch shares"}, 1<<20) // so that no later trial replaces it
	require.NoError(b, err)
	groups, grids, err := r.ready(b.Context())
	if err != nil {
		return nil
	}
	t := &trial{best: time.Hour}
	t.before = t.commands.Stamp()
	for _, l := range sched.launches {
		if l.pipeline.Kernel.Name == s.kernel {
			t.commands.Launch(groups[l.index], grids.of(l))
			t.tuning = l.pipeline.tuning
		}
	}
	t.after = t.commands.Stamp()
	return t
}

// race times the trials in turn, with the device never idle: an idle GPU drops its clock to a fraction.
func race(b *testing.B, session *session, trials []*trial) {
	clock := session.device.gpu.Clock()
	q := &queue{session: session}
	for start, round := time.Now(), 0; round < 3 || time.Since(start) < 600*time.Millisecond; round++ {
		for _, t := range trials {
			commands := t.commands
			require.NoError(b, q.submit(&commands, func(data, _ []byte) error {
				t.best = min(t.best, clock.Between(data, t.before, t.after))
				return nil
			}))
			require.NoError(b, q.land(3))
		}
	}
	require.NoError(b, q.land(0))
}

func (s sweep) run(b *testing.B) {
	d, program := open(b), s.program(b)
	var plans []*plan
	var pipelines []*pipeline
	for i, constants := range append([]map[string]any{nil}, combinations(s.space)...) {
		p := &plan{device: d, program: program, schedules: map[size]*schedule{}, weights: map[weightPart]gpu.Range{}}
		p.path = use(b, pathNamed(b, "fast"), kernelpath.Step{Op: s.op, Constants: constants}, shader.Builtin(s.kernel))
		sched, err := p.newSchedule(p.sizeOf(s.rows, 1))
		if i == 0 {
			require.NoError(b, err, "the platform's own tuning")
		}
		if err != nil {
			continue
		}
		value := func(name string) float64 {
			return shader.Number(cmp.Or(sched.launches[len(sched.launches)-1].pipeline.Values[name], shader.Of(1)))
		}
		threads := max(value("THREADS"), value("LANES")*value("TEAMS"), value("SIDE_T")*value("SIDE_N")*value("SLICES"))
		if sched.launches[len(sched.launches)-1].pipeline.WorkgroupBytes <= d.gpu.WorkgroupBytes && threads <= 1024 && threads >= 32 {
			plans, pipelines = append(plans, p), append(pipelines, sched.pipelines...)
		}
	}
	require.NoError(b, d.compile(pipelines))
	defer d.release(pipelines)
	session := d.NewSession().(*session)
	defer session.Close()
	var trials []*trial
	for _, p := range plans {
		defer p.Close() //nolint:gocritic // all are timed together
		sched, err := p.schedule(b.Context(), p.sizeOf(s.rows, 1))
		require.NoError(b, err)
		if t := s.prepare(b, session, sched); t != nil {
			trials = append(trials, t)
		}
	}
	race(b, session, trials)
	slices.SortFunc(trials[1:], func(x, y *trial) int { return cmp.Compare(x.best, y.best) })
	for _, t := range trials[:min(5, len(trials))] {
		seconds := t.best.Seconds() / float64(s.copies)
		fmt.Printf("  %8.2f µs %5.0f GB/s %5.1f TFLOP/s %v\n", seconds*1e6, float64(s.bytes)/seconds/1e9, s.flops/seconds/1e12, t.tuning)
	}
}

func BenchmarkTune(b *testing.B) {
	run := func(name string, s func() sweep) {
		b.Run(name, func(b *testing.B) {
			fmt.Println(b.Name())
			s().run(b)
		})
	}
	type space = map[string][]int
	for _, format := range []weights.Type{weights.BF16, weights.Q4K, weights.Q6K} {
		for _, shape := range [][]int{
			{2048, 1024}, {3072, 1024}, {1024, 151936}, {1024, 3072, 3072}, {1024, 2048, 1024, 1024}, // Qwen3-0.6B
			{4096, 4096}, {14336, 4096}, {4096, 14336, 14336}, {4096, 4096, 1024, 1024}, // Llama-3-8B
		} {
			kernel := []string{"matvec", "matvec_gated", "matvec_qkv"}[len(shape)-2]
			tunings := space{"LANES": {8, 16, 32, 64, 128, 256}, "TEAMS": {1, 2, 4, 8, 16}, "COLUMNS": {1, 2, 4}}
			run(fmt.Sprintf("%s/%v/%v", kernel, format, shape), func() sweep { return productSweep(kernel, format, 1, shape[0], shape[1:], tunings) })
		}
	}
	for _, format := range weights.Types()[weights.BF16+1:] {
		for _, kernel := range []string{"matvec_gated", "matvec_gated_packed"} {
			tunings := space{"LANES": {32, 64, 128}, "TEAMS": {1, 2, 4}, "COLUMNS": {2, 4, 8}}
			run(fmt.Sprintf("formats/%v/%s", format, kernel), func() sweep {
				return productSweep(kernel, format, 1, 4096, []int{14336, 14336}, tunings)
			})
		}
	}
	for _, rows := range []int{32, 160, 512} {
		for _, shape := range [][]int{{3072, 1024}, {1024, 3072, 3072}, {1024, 2048, 1024, 1024}, {4096, 4096}, {4096, 14336, 14336}} {
			kernel := []string{"matmul_tiled", "matmul_gated", "matmul_qkv"}[len(shape)-2]
			tunings := space{"SIDE_T": {8, 16}, "SIDE_N": {8, 16}, "PER_T": {4, 8}, "SLICES": {1, 2, 4}, "DEPTH": {16, 32, 64}}
			run(fmt.Sprintf("%s/%d/%v", kernel, rows, shape), func() sweep { return productSweep(kernel, weights.BF16, rows, shape[0], shape[1:], tunings) })
		}
	}
	for _, keys := range []int{64, 200, 4096} {
		run(fmt.Sprintf("attention_online/%d", keys), func() sweep {
			return attentionSweep("attention_online", 1, keys, 16, 8, 128, space{"TEAMS": {8, 16, 32, 64}, "SHARE_KEYS": {64, 128, 256, 512}})
		})
	}
	run("attention_tiled/512", func() sweep {
		return attentionSweep("attention_tiled", 512, 512, 16, 8, 128, space{"TEAMS": {4, 8, 16}, "LANES": {16, 32}, "PER_K": {2, 4}, "DEPTH": {16, 32}})
	})
}
