package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/tensor"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

const (
	denseFile      = "testdata/kernels/dense.wgsl"
	rowProductFile = "testdata/kernels/row_product.wgsl"
)

// bound says all about dense.wgsl but for its uniform.
func bound(k *Shader) *Shader {
	return k.Computes("linear").Entry("dense").Grid("groups(N, SIDE)", "groups(T, SIDE)").
		Bind("samples", "x").Bind("filters", "w").Holds("filters", "f16").Bind("offsets", "bias").Bind("result", "y")
}

func described(k *Shader) *Shader {
	return bound(k).Uniform("shape.sizes", "T", "N", "K").Uniform("shape.gain", 1)
}

func TestForeignKernelInALiveModel(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	k, ctx := described(must(ReadKernel(denseFile))), t.Context()
	require.Equal(t, []string{"dense", "linear", string(must(os.ReadFile(denseFile)))}, []string{k.Name, k.Op, k.Source})

	m := onWebGPU(t, "qwen2") // which has a bias in some products
	require.NoError(t, must(m.Check(ctx, k, "layer.0.q_proj", PrefillPhase, PromptTokens(8))).Require())
	require.NoError(t, must(m.Check(ctx, k.Set("SIDE", 4), "layer.0.ffn_up", DecodePhase)).Require())
	require.False(t, must(m.Check(ctx, k.Uniform("shape.gain", 1.01), "layer.0.ffn_up", DecodePhase)).OK)

	v := must(m.With(ctx, Use(k, "layer.*.q_proj layer.*.ffn_up logits")))
	require.NoError(t, must(Compare(ctx, m, v, text, Steps(3))).Require())
	file := filepath.Join(t.TempDir(), "path.json")
	require.NoError(t, must(v.Path()).Save(file))
	saved := must(m.With(ctx, Path(file)))
	requireNear(t, reference(fixture("qwen2"))["logits"], must(saved.Logits(ctx, text)), onFast.tolerance)
	require.Contains(t, must(saved.Plan(ctx, DecodePhase)).String(), "runs the file "+denseFile)
	require.Equal(t, must(m.Generate(ctx, text, MaxTokens(6))).Tokens, must(saved.Generate(ctx, text, MaxTokens(6))).Tokens)
}

// Several decode steps share a submission, but each must see its own KEYS.
func TestForeignUniformsFollowEachDecodeStep(t *testing.T) {
	m, ctx := onWebGPU(t, "llama"), t.Context()
	k := described(must(ReadKernel(denseFile))).Uniform("shape.gain", "select(1, -50, KEYS % 2 == 0)")
	v := must(m.With(ctx, Use(k, "layer.*.ffn_up", DecodePhase)))
	own := must(Kernel(strings.Replace(product, "= sum;", "= select(sum, -50.0 * sum, rows[0].end % 2u == 0u);", 1)))
	want := must(must(m.With(ctx, Use(own, "layer.*.ffn_up", DecodePhase))).Generate(ctx, text, MaxTokens(8), Temperature(0))).Tokens
	require.Equal(t, want, must(v.Generate(ctx, text, MaxTokens(8), Temperature(0))).Tokens)
}

func TestForeignKernelRunsAlone(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	k := described(must(ReadKernel(denseFile)))
	x, w, bias := tensor.Noise(1, 5, 18), tensor.Noise(2, 33, 18), tensor.Noise(3, 33)
	tensors := map[string]*tensor.Tensor{"x": x, "filters": w, "bias": bias, "result": tensor.Full(0, 5, 33)}
	for _, k := range []*Shader{k, k.Set("K", 18), must(Kernel(k.String()))} {
		results := must(k.Run(t.Context(), 5, tensors))
		require.Len(t, results, 1)
		requireNear(t, x.MatMul(w.Transpose(0, 1)).Add(bias), results["result"], 1e-3)
	}
	require.ErrorContains(t, errorOf(k.Run(t.Context(), 4, tensors)), "T = 4, N = 33 and K = 18, but x has the shape [5 18]")
}

func TestForeignKernelSaysWhatIsUnexplained(t *testing.T) {
	m, ctx := onWebGPU(t, "llama"), t.Context()
	bare := must(ReadKernel(denseFile))
	launched, k := bare.Computes("linear").Entry("dense").Grid(1).Uniform("shape", 1, 1, 1, 1, 0, 0, 0, 0), described(bare)
	for message, k := range map[string]*Shader{
		"call Grid":                                      bare,
		"named main, but dense, clear":                   bare.Grid(1),
		"Entry needs a Grid":                             bare.Entry("dense"),
		"line 15: it binds samples, but the op linear":   launched,
		"it binds samples as input, but the op linear":   launched.Bind("samples", "input"),
		"value to shape.sizes.x, shape.sizes.y, shape.s": bound(bare),
		"line 14: nothing gives a value to shape.gain:":  bound(bare).Uniform("shape.sizes", "T", "N", "K"),
		"shape.sizes takes 3 values, not 1":              k.Uniform("shape.sizes", "T"),
		"the nearest are shape.gain":                     k.Uniform("shape.gian", 1),
		"no binding named gain, but shape, samples":      k.Uniform("gain", 1),
		"M has no value":                                 k.Uniform("shape.sizes.x", "M"),
		"(in `bind sample x`)":                           k.Bind("sample", "x"),
		`there is no op "matmul"`:                        k.Computes("matmul"),
		"requires K % 4 == 0, but has K = 30":            k.Needs("K % 4 == 0"),
	} {
		assert.ErrorContains(t, errorOf(m.Check(ctx, k, "layer.0.ffn_up", DecodePhase)), message)
	}
}

func TestForeignFilesAsPeopleSaveThem(t *testing.T) {
	need(t, errorOf(FindDevice(device.WebGPU)))
	folder, source := t.TempDir(), string(must(os.ReadFile(denseFile)))
	read := func(content string) (*Shader, error) {
		writeFile(t, folder, "K.WGSL", content)
		return ReadKernel(filepath.Join(folder, "K.WGSL"))
	}
	k := described(must(read("\ufeff// caf\xe9\r\n" + strings.ReplaceAll(source, "\n", "\r\n"))))
	tensors := map[string]*tensor.Tensor{"x": list(1, 2), "w": tensor.New([]float32{3, 4}, 1, 2), "bias": list(5), "y": list(0)}
	assert.Equal(t, []float32{16}, must(k.Run(t.Context(), 1, tensors))["y"].Floats())
	assert.Equal(t, "K", must(read(product)).Name)
	for content, message := range map[string]string{
		"":                          "no function to launch",
		"\xff\xfe/\x00/\x00":        "UTF-16",
		"\x00\x01\x02":              "not text",
		"<!DOCTYPE html>":           "a web page",
		strings.Repeat("a", 2<<20):  "a kernel may have 1048576",
		source + "fn f() { wrong; ": "kernel K, line 47",
	} {
		assert.ErrorContains(t, errorOf(read(content)), message)
	}
	assert.ErrorIs(t, errorOf(ReadKernel(filepath.Join(folder, "none.wgsl"))), os.ErrNotExist)
}

func TestForeignProductIsKnownByItsInterface(t *testing.T) {
	linked := onBothRuntimes(t)
	m, ctx := onWebGPU(t, "llama"), t.Context()
	folder := t.TempDir()
	writeFile(t, folder, "matmul_gemv.wgsl", string(must(os.ReadFile(rowProductFile))))
	path := must(must(ReadPath("online")).KernelsFrom(folder))
	k, err := ReadKernel(rowProductFile)
	if linked {
		require.ErrorContains(t, err, "kernel row_product, line 11: it uses f16")
		require.ErrorContains(t, errorOf(must(m.With(ctx, Path(path))).Plan(ctx, DecodePhase)), "current WebGPU runtime")
		return
	}
	require.NoError(t, err)
	require.NoError(t, must(m.Check(ctx, k, "layer.0.ffn_up", DecodePhase)).Require())
	require.ErrorContains(t, errorOf(m.Check(ctx, k, "layer.0.ffn_up", PrefillPhase)), "DecodePhase only")
	spoilt := must(Kernel(strings.Replace(k.Source, "other = 1u", "other = 2u", 1)))
	require.False(t, must(m.Check(ctx, spoilt, "layer.0.ffn_up", DecodePhase)).OK)

	v := must(m.With(ctx, Path(path)))
	require.Contains(t, must(v.Plan(ctx, DecodePhase)).String(), "runs the file "+filepath.Join(folder, "matmul_gemv.wgsl"))
	require.NoError(t, must(Compare(ctx, m, v, text, Steps(2))).Require())
}

// DOPPLERNB_DOPPLER_KERNELS names a folder of Doppler's own files, which are not ours to keep.
func TestForeignProductsOfDopplers(t *testing.T) {
	folder := os.Getenv("DOPPLERNB_DOPPLER_KERNELS")
	if folder == "" {
		t.Skip("DOPPLERNB_DOPPLER_KERNELS is not set")
	}
	if !gputest.OnCurrent(t) {
		return
	}
	source := fixture("llama")
	if fullSize() {
		source = download(t, smolLM2)
	}
	m, ctx := onFast.load(t, source), t.Context()
	for name, phase := range map[string]Phase{
		"matmul_f32": PrefillPhase, "matmul_f16w_f32a": PrefillPhase, "matmul_f16w_f32a_tiled": PrefillPhase,
		"matmul_f16_tiled": PrefillPhase, "matmul_gemv": DecodePhase, "matmul_gemv_f16a": DecodePhase,
	} {
		t.Run(name, func(t *testing.T) {
			k := must(ReadKernel(filepath.Join(folder, name+".wgsl")))
			c := must(m.Check(ctx, k, "layer.1.k_proj", phase, PromptTokens(8)))
			require.NoError(t, c.Require())
			t.Log(c.Tolerance, c.Cases)
			require.NoError(t, must(Compare(ctx, m, must(m.With(ctx, Use(k, "layer.1.k_proj", phase))), text, Steps(1))).Require())

			copied := t.TempDir()
			writeFile(t, copied, "spoilt.wgsl", strings.ReplaceAll(k.Source, "u.alpha", "(u.alpha * 1.005)"))
			spoilt := must(ReadKernel(filepath.Join(copied, "spoilt.wgsl")))
			require.False(t, must(m.Check(ctx, spoilt, "layer.1.k_proj", phase, PromptTokens(8))).OK)
		})
	}
	for _, id := range []string{"plain", "online"} {
		v := must(m.With(ctx, Path(must(must(ReadPath(id)).KernelsFrom(folder)))))
		require.NoError(t, must(Compare(ctx, m, v, text, Steps(1))).Require(), id)
	}
}
