package cause

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/trace"
)

// pythia is what transformers computes for the real pythia-70m, whose RoPE turns 16 of a head's 64 values.
func pythia(t *testing.T) *trace.Trace {
	recorded, err := trace.Read("../../../../notebooks/data/pythia_trace.safetensors")
	require.NoError(t, err)
	return recorded
}

// mistake makes the tested row, in place, from a copy of the given one.
type mistake func(row Row)

func evidence(t *testing.T, recorded *trace.Trace, name string, tokens int, wrong mistake) Evidence {
	record, err := recorded.Find(name)
	require.NoError(t, err)
	e := Evidence{Name: name, Shape: record.Shape, Given: "A", Tested: "B", Tolerance: 1e-3}
	at := slices.Index(recorded.Names(), name)
	e.Inputs, e.Siblings = recorded.Names()[:at], slices.Delete(recorded.Names(), at, at+1)
	for position := range tokens {
		row := Row{position, record.Row(position), slices.Clone(record.Row(position)), map[string][]float32{}, nil}
		for _, other := range recorded.Records {
			row.Others[other.Name] = other.Row(position)
		}
		wrong(row)
		e.Rows = append(e.Rows, row)
	}
	return e
}

type rope struct {
	span              int
	neighbours        bool
	theta, rate, size float64
	start             int
}

func (r rope) apply(row Row) {
	x := row.Others["layer.0.q_proj"]
	copy(row.Tested, x)
	for head := 0; head < len(x); head += 64 {
		for pair := range r.span / 2 {
			i, j := head+pair, head+pair+r.span/2
			if r.neighbours {
				i, j = head+2*pair, head+2*pair+1
			}
			angle := r.rate * float64(row.Position+r.start) * math.Pow(r.theta, -2*float64(pair)/float64(r.span))
			sin, cos := float32(r.size*math.Sin(angle)), float32(r.size*math.Cos(angle))
			row.Tested[i], row.Tested[j] = x[i]*cos-x[j]*sin, x[j]*cos+x[i]*sin
		}
	}
}

func each(value func(row Row, i int) float32) mistake {
	return func(row Row) {
		for i := range row.Tested {
			row.Tested[i] = value(row, i)
		}
	}
}

func from(source func(i int) int) mistake {
	return each(func(row Row, i int) float32 { return row.Given[source(i)] })
}

func TestUsualMistakesAreNamed(t *testing.T) {
	recorded, shuffled := pythia(t), rand.New(rand.NewPCG(1, 2)).Perm(512)
	const pairing = `the other RoPE pairing: B pairs neighbours, 2i with 2i\+1, and A pairs halves, i with i\+8`
	const whole = "RoPE over another part of the head: B rotates all 64 values of each head, " +
		"and A the first 16 of each head's 64 values"
	for _, test := range []struct {
		stage string
		wrong mistake
		want  string
	}{
		{"q_rope", rope{16, true, 1e4, 1, 1, 0}.apply, pairing + "$"},
		{"q_rope", rope{64, false, 1e4, 1, 1, 0}.apply, whole},
		{"q_rope", rope{64, true, 1e4, 1, 1, 0}.apply, pairing + "; and " + whole},
		{"q_rope", rope{32, false, 1e4, 1, 1, 0}.apply, "RoPE over .* B rotates the first 32"},
		{"q_rope", rope{}.apply, "RoPE is missing: B leaves layer.0.q_proj"},
		{"q_rope", rope{16, false, 5e5, 1, 1, 0}.apply, "RoPE's base: B's theta is 500000, and A's is 10000"},
		{"q_rope", rope{16, false, 1e4, -1, 1, 0}.apply, "RoPE's direction"},
		{"q_rope", rope{16, false, 1e4, 0.25, 1, 0}.apply, "RoPE's scaling: B's angles are A's times 0.25"},
		{"q_rope", rope{16, false, 1e4, 1, 1.2, 0}.apply, "RoPE's scale: .* by 1.2, and A by 1$"},
		{"q_rope", rope{16, false, 1e4, 1, 1, 1}.apply, `RoPE's positions: B's are A's \+1`},
		{"q_rope", each(func(row Row, i int) float32 { return row.Given[i] / 8 }),
			"a constant factor: .* 0.125, .* 1/√64"},
		{"o_proj", each(func(row Row, i int) float32 { return row.Given[i] + 1 }), "a constant term: .* plus 1$"},
		{"o_proj", each(func(row Row, i int) float32 { return row.Given[i] - float32(i%7)/100 }), "a bias is missing"},
		{"attn_out", from(func(i int) int { return i%8*64 + i/8 }),
			`transposed axes: .* \[8, 64\] in A .* \[64, 8\] in B`},
		{"attn_out", from(func(i int) int { return (i + 64) % 512 }),
			`heads in another order: B's are A's attn_out\[1\],`},
		{"attn_out", from(func(i int) int { return shuffled[i] }), "a permuted axis"},
		{"k_proj", from(func(i int) int {
			if at := i % 64; at < 16 {
				return i - at + at%2*8 + at/2
			}
			return i
		}),
			"the order of the other RoPE pairing: in the first 16 .*, B has as neighbours the values that A has 8 apart"},
		{"q_proj", each(func(row Row, i int) float32 { // the first third of a weight that is fused head by head
			return row.Others["layer.0."+"qkv"[i/64%3:][:1]+"_proj"][i/192*64+i%64]
		}), `another tensor's heads: B's are A's q_proj\[0\], k_proj\[0\], v_proj\[0\], q_proj\[1\]`},
	} {
		for _, tokens := range []int{3, 5} {
			found := Find(evidence(t, recorded, "layer.0."+test.stage, tokens, test.wrong))
			if assert.Len(t, found, 1, test.want) {
				assert.Regexp(t, "^"+test.want, found[0])
			}
		}
	}
}

func TestOtherFaultsGetNoSuggestion(t *testing.T) {
	recorded, random := pythia(t), rand.New(rand.NewPCG(3, 4))
	for _, name := range []string{"layer.0.post_input_norm", "layer.0.q_rope", "layer.0.ffn_act", "layer.2.layer_out"} {
		for _, size := range []float32{0.003, 0.05, 1} {
			noise := func() float32 { return size * float32(random.NormFloat64()) }
			spot, gains := random.IntN(512), make([]float32, 2048)
			for i := range gains {
				gains[i] = 1 + noise()
			}
			for kind, wrong := range map[string]mistake{
				"noise":             each(func(row Row, i int) float32 { return row.Given[i] + noise() }),
				"unrelated values":  each(func(Row, int) float32 { return noise() }),
				"a gain by channel": each(func(row Row, i int) float32 { return row.Given[i] * gains[i] }),
				"a gain by token": each(func(row Row, i int) float32 {
					return row.Given[i] * (1 + size*float32(row.Position))
				}),
				"a noisy factor": each(func(row Row, i int) float32 { return row.Given[i] * (2 + 0.1 + noise()*3) }),
				"a curve": each(func(row Row, i int) float32 {
					return row.Given[i] * (1 + size*row.Given[i])
				}),
				"one value": func(row Row) { row.Tested[spot] += size },
				"the largest value": func(row Row) {
					row.Tested[slices.Index(row.Given, slices.Max(row.Given))] *= 1 + size
				},
				"a lost tail": func(row Row) { clear(row.Tested[spot:]) },
				"a NaN":       func(row Row) { row.Tested[spot] = float32(math.NaN()) },
				"a shuffle by token": func(row Row) {
					random.Shuffle(512, func(i, j int) { row.Tested[i], row.Tested[j] = row.Tested[j], row.Tested[i] })
				},
			} {
				for _, tokens := range []int{2, 5} {
					found := Find(evidence(t, recorded, name, tokens, wrong))
					assert.Empty(t, found, "%s of %v in %s", kind, size, name)
				}
			}
		}
	}
}

func TestACauseHasToExplainEverything(t *testing.T) {
	recorded := pythia(t)
	e := evidence(t, recorded, "layer.0.q_rope", 5, rope{64, false, 1e4, 1, 1, 0}.apply)
	e.Rows[4].Tested[100] += 0.1
	assert.Empty(t, Find(e), "a second fault")

	ramp := each(func(row Row, i int) float32 { return row.Given[i] * float32(i) })
	e = evidence(t, recorded, "layer.0.o_proj", 1, ramp)
	assert.Empty(t, Find(e), "at one token, any fault is a bias")
	e.Rows = slices.Repeat(e.Rows, 4)
	assert.Empty(t, Find(e), "and at one that is repeated")
}
