package engine

import (
	"context"
	"fmt"
	"image"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/arch/vae"
	"github.com/dopplernb/dopplernb/engine/internal/device"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func vaeFixture(name ...string) string {
	return filepath.Join("internal/arch/vae/testdata", filepath.Join(name...))
}

// diffusers returns what diffusers gave for a fixture.
func diffusers(name string) map[string]*tensor.Tensor {
	return must(tensor.ReadAll(vaeFixture(name, "expected.safetensors")))
}

func loadVAE(t *testing.T, backend, source string, options ...Option) *VAE {
	t.Helper()
	need(t, errorOf(FindDevice(backend)))
	v, err := LoadVAE(t.Context(), source, append([]Option{Backend(backend)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, v.Close()) })
	return v
}

// requireClose goes by the largest value, and is ten times as strict as the 1e-3 that the engine promises.
func requireClose(t *testing.T, want, got *tensor.Tensor) {
	t.Helper()
	require.Equal(t, want.Shape(), got.Shape())
	require.LessOrEqual(t, got.Sub(want).Abs().Max().Item(), 1e-4*want.Abs().Max().Item())
}

func TestVAEsMatchDiffusers(t *testing.T) {
	for _, backend := range []string{device.CPU, device.XLA, device.WebGPU} {
		for _, name := range []string{"kl_sd", "kl_flux", "kl_means", "dc_sana", "dc_shuffle", "dc_plain", "tiny"} {
			if backend != device.CPU && !fullSize() && !slices.Contains([]string{"kl_sd", "dc_sana", "tiny"}, name) {
				continue // compiling takes seconds for each
			}
			t.Run(backend+"/"+name, func(t *testing.T) {
				v, want := loadVAE(t, backend, vaeFixture(name)), diffusers(name)
				requireClose(t, want[vae.DecoderOutput], must(v.Decode(t.Context(), want[vae.DecoderInput])).Tensor())
				requireClose(t, want[vae.EncoderOutput], must(v.Encode(t.Context(), must(picture.FromTensor(want[vae.EncoderInput])))))
			})
		}
	}
}

func TestAVAEsNamesAreDiffusersModules(t *testing.T) {
	for _, name := range []string{"kl_sd", "dc_sana", "dc_shuffle", "tiny"} {
		v, want, checked := loadVAE(t, device.CPU, vaeFixture(name)), diffusers(name), 0
		for _, trace := range []*Trace{
			must(v.Trace(t.Context(), want[vae.DecoderInput], "decoder.*")),
			must(v.Trace(t.Context(), must(picture.FromTensor(want[vae.EncoderInput])), "encoder.*")),
		} {
			for _, module := range trace.Names() {
				if summary := want[module]; summary != nil && summary.Len() == 5 {
					x := must(trace.Get(module))
					got := []float32{float32(x.Mean().Item()), x.At(0, 0, 0), x.At(-1, 0, -1), x.At(1, -1, 0), float32(x.Abs().Max().Item())}
					assert.InDeltaSlice(t, summary.Floats(), got, 1e-4*float64(got[4]), "%s: %s", name, module)
					checked++
				}
			}
		}
		assert.Greater(t, checked, len(v.Names())/2, name)
	}
}

func TestTilesMatchDiffusers(t *testing.T) {
	v, want := loadVAE(t, device.CPU, vaeFixture("kl_sd")), diffusers("kl_sd")
	var done []int64
	tiled := must(v.Decode(t.Context(), want["tiled.input"], Tiles(16), OnProgress(func(p Progress) { done = append(done, p.Done) })))
	requireClose(t, want["tiled.output"], tiled.Tensor())
	assert.True(t, slices.IsSorted(done))
	assert.EqualValues(t, 22*30, done[len(done)-1])
	assert.Equal(t, []int{4, 11, 15}, must(v.Encode(t.Context(), tiled, Tiles(9))).Shape())
}

func TestEncodeRepeatsTheEdgeOfAnOddPicture(t *testing.T) {
	v, odd := loadVAE(t, device.CPU, vaeFixture("kl_flux")), tensor.Noise(1, 3, 7, 6)
	padded := odd.Take(1, []int{0, 1, 2, 3, 4, 5, 6, 6}).Take(2, []int{0, 1, 2, 3, 4, 5, 5, 5})
	requireClose(t, must(v.Encode(t.Context(), must(picture.FromTensor(padded)))), must(v.Encode(t.Context(), must(picture.FromTensor(odd)))))
}

func TestAVAECanBePatchedAndCompared(t *testing.T) {
	const site = "decoder.up_blocks.0.resnets.1"
	for _, backend := range []string{device.CPU, device.WebGPU} {
		t.Run(backend, func(t *testing.T) {
			ctx, v, latents := t.Context(), loadVAE(t, backend, vaeFixture("kl_sd")), diffusers("kl_sd")[vae.DecoderInput]
			vector := tensor.Noise(2, 16)
			patched := must(v.With(ctx, Patch(site, func(x *tensor.Tensor, at Site) *tensor.Tensor {
				assert.Equal(t, site, at.Name)
				return x.Add(vector.Reshape(16, 1, 1))
			})))
			requireClose(t, must(must(v.With(ctx, Add(site, vector))).Decode(ctx, latents)).Tensor(), must(patched.Decode(ctx, latents)).Tensor())

			c := must(Compare(ctx, must(v.With(ctx, Backend(device.CPU))), patched, latents, Keep("decoder.up_blocks.*.resnets.0 "+site)))
			assert.Equal(t, site, c.First)
			for _, d := range c.Tensors {
				assert.Equal(t, d.Name != site && d.Name != vae.DecoderOutput, d.OK, d.Name)
				assert.Equal(t, d.Name == site, d.Alone > 1e-4, d.Name)
			}
		})
	}
}

func TestAVAEsTraceCanBeSavedAndCompared(t *testing.T) {
	ctx, v, want := t.Context(), loadVAE(t, device.CPU, vaeFixture("dc_sana")), diffusers("dc_sana")
	photo, file := must(picture.FromTensor(want[vae.EncoderInput])), filepath.Join(t.TempDir(), "trace.safetensors")
	require.NoError(t, must(v.Trace(ctx, photo, "*")).Save(file))
	trace := must(ReadTrace(file))
	requireClose(t, want[vae.EncoderOutput], must(trace.Get(vae.DecoderInput)))
	require.NoError(t, must(Compare(ctx, trace, v, photo)).Require())

	assert.Equal(t, []int{0, 1, 2}, must(trace.Positions(vae.DecoderOutput)), "its channels")
	require.NoError(t, must(Compare(ctx, trace, must(v.Trace(ctx, photo, "decoder.*")), nil)).Require())

	blind := must(v.With(ctx, Patch("encoder.conv_in", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(0) })))
	assert.Equal(t, "encoder.conv_in", must(Compare(ctx, trace, blind, nil)).First, "the trace holds its picture")

	const weight = "decoder.up_blocks.0.1.conv1.weight"
	changed := must(v.With(ctx, SetWeight(weight, must(v.Weight(weight)).Transpose(2, 3))))
	assert.Equal(t, "decoder.up_blocks.0.1.conv1", must(Compare(ctx, changed, trace, nil)).First)
}

func TestAVAETakesKernelsAndIsProfiled(t *testing.T) {
	const site = "decoder.mid_block.resnets.0.conv1"
	ctx, v, latents := t.Context(), loadVAE(t, device.WebGPU, vaeFixture("kl_sd")), diffusers("kl_sd")[vae.DecoderInput]
	v = must(v.With(ctx, inFloats()))
	kernel := must(v.KernelAt(ctx, site))
	require.Equal(t, "conv2d_winograd", kernel.Name)
	kernel.Source = strings.Replace(kernel.Source, "8.0 * far_odd", "7.0 * far_odd", 1)
	c := must(Compare(ctx, v, must(v.With(ctx, Use(kernel.Named("broken"), site))), latents, Keep(site)))
	assert.Equal(t, []string{site, "broken"}, []string{c.First, c.Kernel})
	assert.ErrorContains(t, errorOf(Compare(ctx, v, must(v.With(ctx, Use(kernel, "encoder.mid_block.resnets.0.conv1"))), latents, Keep(site))), "never ran")

	steps := must(v.Profile(ctx, latents)).Steps
	step := steps[slices.IndexFunc(steps, func(s StepTime) bool { return s.Name == site })]
	assert.Equal(t, "group_norm+activate+conv2d", step.Op)
	assert.InEpsilon(t, 2*5*7*9*16*16, step.FLOPs, 0.01)
	assert.Positive(t, step.Time)
}

// Stable Diffusion XL's VAE overflows f16, and gives a black picture where nothing notices.
func TestAVAEThatOverflowsF16IsRedone(t *testing.T) {
	const weight = "decoder.conv_in.weight"
	ctx, v, latents := t.Context(), loadVAE(t, device.CPU, vaeFixture("kl_means")), diffusers("kl_means")[vae.DecoderInput]
	need(t, errorOf(FindDevice(device.WebGPU)))
	v = must(v.With(ctx, SetWeight(weight, must(v.Weight(weight)).Mul(1e5))))
	var warnings []string
	got := must(must(v.With(ctx, Backend(device.WebGPU), Path("f16"))).Decode(ctx, latents, OnWarning(func(w string) { warnings = append(warnings, w) })))
	requireClose(t, must(v.Decode(ctx, latents)).Tensor(), got.Tensor())
	assert.Contains(t, fmt.Sprint(warnings), "decoder.conv_in overflowed f16")
}

func TestTheDemoVAEKeepsAPhotograph(t *testing.T) {
	v, photo := loadVAE(t, device.CPU, "demo"), must(picture.Read("../notebooks/data/astronaut.jpg")).Crop(96, 0, 256, 192)
	assert.Less(t, v.Config.WeightBytes, int64(3e6))
	assert.Greater(t, must(v.Decode(t.Context(), must(v.Encode(t.Context(), photo)))).PSNR(photo), 30.0)
}

func TestADecodeCanBeStopped(t *testing.T) {
	for _, backend := range []string{device.CPU, device.WebGPU} {
		v, latents := loadVAE(t, backend, vaeFixture("kl_sd")), tensor.Noise(1, 4, 40, 40)
		ctx, stop := context.WithCancel(t.Context())
		_, err := v.Decode(ctx, latents, Tiles(32), OnProgress(func(Progress) { stop() }))
		stop()
		require.ErrorIs(t, err, context.Canceled)
		want := diffusers("kl_sd")
		requireClose(t, want[vae.DecoderOutput], must(v.Decode(t.Context(), want[vae.DecoderInput])).Tensor())
	}
}

func TestAVAERefusesBadInput(t *testing.T) {
	ctx, v, latents := t.Context(), loadVAE(t, device.CPU, vaeFixture("kl_sd")), tensor.Noise(1, 4, 3, 2)
	load := func(options ...Option) error {
		return errorOf(LoadVAE(ctx, vaeFixture("kl_sd"), append(options, Backend(device.CPU))...))
	}
	blowUp := must(v.With(ctx, Patch("decoder.conv_in", func(x *tensor.Tensor, _ Site) *tensor.Tensor { return x.Mul(math.NaN()) })))
	for message, err := range map[string]error{
		"16 channels, but":                   errorOf(v.Decode(ctx, tensor.Noise(1, 16, 3, 2))),
		"a batch of 2":                       errorOf(v.Decode(ctx, tensor.Noise(1, 2, 4, 3, 2))),
		"takes [4, height, width]":           errorOf(v.Decode(ctx, tensor.Noise(1, 4, 3))),
		"latents have NaN at [2, 0, 0]":      errorOf(v.Decode(ctx, latents.Put(0, 2, math.NaN()))),
		"decoder.output has NaN":             errorOf(blowUp.Decode(ctx, latents)),
		"is empty":                           errorOf(v.Decode(ctx, tensor.Noise(1, 4, 0, 2))),
		"tensor is nil":                      errorOf(v.Decode(ctx, nil)),
		"past the limit of 8192 × 8192":      errorOf(v.Encode(ctx, image.Rect(0, 0, 8193, 8192))),
		"takes a picture or a tensor":        errorOf(v.Trace(ctx, "text", "*")),
		"Layers does not apply to":           errorOf(Compare(ctx, v, v, latents, Layers(0))),
		"Steps(2) is not possible":           errorOf(Compare(ctx, v, v, latents, Steps(2))),
		"Layers does not apply to VAE.Trace": errorOf(v.Trace(ctx, latents, "*", Layers(0))),
		"only with another, or with a trace": errorOf(Compare(ctx, v, onCPU.load(t, fixture("llama")), latents)),
		"give both the same input":           errorOf(Compare(ctx, must(v.Trace(ctx, latents, "*")), v, latents.Transpose(1, 2))),
		"give a picture":                     errorOf(v.Trace(ctx, latents, "encoder.conv_in")),
		"the nearest are decoder.conv_in":    errorOf(v.Trace(ctx, latents, "decoder.convin")),
		"Quantize does not apply to LoadVAE": load(Quantize("q8_0")),
		"Tiles does not apply to Load":       load(Tiles(64)),
		`unknown field "patch_size"`:         load(Config("patch_size", 2)),
		`act_fn has "mish"`:                  load(Config("act_fn", "mish")),
		"lacks the tensor encoder.down_blocks.0.resnets.1.norm1.weight": load(Config("layers_per_block", 2)),
		"with this config does not use: decoder.mid_block.attentions":   load(Config("mid_block_add_attention", false)),
		"has shape [8 16 3 3], but the confi":                           load(Config("latent_channels", 2)),
		"do not divide into 3 groups":                                   load(Config("norm_num_groups", 3)),
		"opened by LoadVAE":                                             errorOf(Load(ctx, vaeFixture("kl_sd"), Backend(device.CPU))),
		"open it with Load":                                             errorOf(LoadVAE(ctx, fixture(fixtureNames(t, "models")[0]), Backend(device.CPU))),
	} {
		assert.ErrorContains(t, err, message)
	}
}
