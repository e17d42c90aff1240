package bindings

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/kernel/extension"
)

const product = `//! op linear
//! grid N, T
override K: u32;
override N: u32;
override GAIN: f32 = 1.0;
@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3<u32>) {
    var sum = bias_at(0u, id.x);
    for (var k = 0u; k < K; k++) { sum += w_at(id.x, k) * x_at(id.y, k); }
    y_set(id.y, id.x, GAIN * sum);
}`

// onWebGPU returns a notebook in which %%wgsl has put product into the variable mine.
func onWebGPU(t *testing.T) *notebook {
	if _, err := engine.FindDevice("webgpu"); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	n := newNotebook(t, "webgpu")
	n.output("%%wgsl  mine \n" + product)
	return n
}

func TestMagicPointsAtTheFaultAndKeepsTheOldKernel(t *testing.T) {
	n := onWebGPU(t)
	var fault *extension.LineError
	require.ErrorAs(t, wgslMagic.Run("mine", strings.Replace(product, "GAIN * sum", "GAIN * total", 1)), &fault)
	assert.Equal(t, [2]int{9, 30}, [2]int{fault.Line, fault.Column})
	assert.Contains(t, fault.Message, "total")
	for _, name := range []string{"", "two names", "func"} {
		assert.ErrorContains(t, wgslMagic.Run(name, product), "`%%wgsl k`")
	}
	require.ErrorAs(t, wgslMagic.Run("mine", strings.Replace(product, "grid N, T", "grid N, ROWS", 1)), &fault)
	assert.Equal(t, 2, fault.Line)
	_, err := n.run("%%wgsl mine\nnot a kernel")
	require.ErrorContains(t, err, "kernel mine: the header needs")
	assert.Contains(t, n.output(`fmt.Print(mine.Contract)`), "// Kernel mine,")
	assert.Equal(t, "mine\n"+product, n.output(`fmt.Print(mine.Name, "\n", mine.Source)`))
}

func TestAForeignKernelInCells(t *testing.T) {
	n := onWebGPU(t)
	n.output(`theirs := doppler.ReadKernel("../engine/testdata/kernels/dense.wgsl").Computes("linear").
		Bind("samples", "x").Bind("filters", "w").Holds("filters", "f16").Bind("offsets", "bias").Bind("result", "y").
		Uniform("shape.sizes", "T", "N", "K").Uniform("shape.gain", 1).Entry("dense").Grid("groups(N, SIDE)", "groups(T, SIDE)")`)
	assert.Contains(t, n.output(`m.Check(theirs, "layer.1.ffn_up", doppler.DecodePhase)`), "dense is right")
}

func TestKernelsAndPathsInCells(t *testing.T) {
	n := onWebGPU(t)
	n.output(`name, wrong := "layer.1.ffn_up", mine.Set("GAIN", 1.1)
		edited := doppler.ReadPath("exact").Set("id", "edited").Use(mine, "up_proj", []int{1}, doppler.DecodePhase)
		edited.Save(folder + "/path.json")`)
	for source, want := range map[string]string{
		`doppler.Compare(m, m.With(doppler.Use(wrong, name)), prompt).First`:                   `^layer.1.ffn_up$`,
		`m.With(doppler.Path(edited)).Logits(prompt).RelativeError(expected["logits"]) < 1e-4`: `^true$`,
		`m.With(doppler.Path(folder + "/path.json")).Plan(doppler.DecodePhase)`:                `\n1 +ffn_up +mine`,
		`doppler.ReadPath("exact").Diff(edited)`:                                               `decode up_proj .* mine`,
		`edited.Diff(edited)`:                                                                  `The paths are the same`,
		`edited`:                                                                               `(?s)Kernel path edited.*\nup_proj +decode +1 +mine`,
		`doppler.Paths()`:                                                                      `\nexact +Everything in f32`,
		`m.KernelAt(name, doppler.DecodePhase)`:                                                `@compute`,
		`m.Check(mine, name, doppler.DecodePhase)`:                                             `mine is right`,
		`doppler.Try(m.Check(wrong, name, doppler.DecodePhase).Require).Error()`:               `mine is wrong`,
		`doppler.Try(func() { m.With(doppler.Use(nil, name)) }).Error()`:                       `the kernel is nil`,
	} {
		assert.Regexp(t, want, n.output(source), source)
	}
}
