package contract

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// window is the shape of a convolution.
type window struct {
	format                    weights.Type
	out                       int
	size, stride, pad, groups int
}

// conv2D adds a convolution, which has a bias unless it has groups.
func (m *maker) conv2D(x *graph.Node, w window) *graph.Node {
	weight := m.matrix(w.format, w.out, w.size*w.size*x.Width(0)/w.groups)
	return m.Conv2D(x, graph.Conv2D{Weight: weight, Bias: m.bias(w.groups == 1, w.out), Size: w.size, Stride: w.stride, Pad: w.pad, Groups: w.groups}, w.out)
}

func (m *maker) groupNorm(x *graph.Node, groups int) *graph.Node {
	return m.GroupNorm(x, graph.GroupNorm{Weight: m.vector(1, x.Width(0)), Bias: m.vector(0, x.Width(0)), Groups: groups, Epsilon: 1e-6})
}

// pictureCase plays odd grids, the second of which is smaller than a window and finds stale values in scratch memory.
func pictureCase(c Case, build func(m *maker)) *Case {
	c.Name, c.rows, c.stateless = "picture/"+c.Name, graph.Pixels, true
	if c.script == nil {
		c.script = []action{feed{height: 13, width: 21}, feed{height: 2, width: 1}}
	}
	return newCase(c, build)
}

// decoder is a VAE's decoder in small: a residual block, attention, and a doubling.
func decoder(format weights.Type, channels, groups int) func(m *maker) {
	return func(m *maker) {
		conv := func(x *graph.Node, out int) *graph.Node { return m.conv2D(x, window{format, out, 3, 1, 1, 1}) }
		x := conv(m.Picture("latents", 1, 4), channels).As("conv_in")
		normed := m.groupNorm(x, groups).As("norm")
		x = m.Add(x, conv(m.Activate(normed, graph.SiLU).As("act"), channels).As("conv")).As("block")
		project := func() *graph.Node { return m.linear(x, format, true, channels) }
		x = m.Add(x, m.PictureAttention(project(), project(), project(), float32(1/math.Sqrt(float64(channels)))).As("attention"))
		x = conv(m.Upsample(x, 2).As("upsampled"), channels/2).As("doubled")
		conv(m.Activate(m.groupNorm(x, groups), graph.SiLU), 3).As("out")
	}
}

func convolutionCases(full bool) []*Case {
	type convolution struct {
		in int
		window
	}
	convolutions := []convolution{
		{3, window{weights.F32, 20, 3, 1, 1, 1}}, {136, window{weights.F16, 70, 3, 1, 1, 1}}, {40, window{weights.BF16, 3, 3, 1, 1, 1}},
		{20, window{weights.F16, 136, 1, 1, 0, 1}}, {6, window{weights.F32, 6, 5, 1, 2, 1}},
		{20, window{weights.BF16, 40, 3, 2, 0, 1}}, {6, window{weights.F16, 20, 3, 2, 1, 1}},
		{16, window{weights.F32, 20, 3, 2, 0, 1}}, {24, window{weights.F16, 40, 1, 1, 0, 1}},
		{20, window{weights.F16, 20, 5, 1, 2, 20}}, {40, window{weights.F32, 40, 1, 1, 0, 5}}, {16, window{weights.BF16, 6, 3, 1, 1, 2}},
	}
	if full {
		convolutions = append(convolutions, convolution{512, window{weights.F16, 256, 3, 1, 1, 1}}, convolution{128, window{weights.F32, 128, 3, 2, 0, 1}})
	}
	var cases []*Case
	for _, c := range convolutions {
		name := fmt.Sprintf("conv_%v_%dto%d_size%d_stride%d_pad%d_groups%d", c.format, c.in, c.out, c.size, c.stride, c.pad, c.groups)
		cases = append(cases, pictureCase(Case{Name: name}, func(m *maker) { m.conv2D(m.Picture("x", c.stride, c.in), c.window).As("out") }))
	}
	return cases
}

func pictureCases(full bool) []*Case {
	offCentre := func(random *rand.Rand, _ int) float64 { return 100 + random.NormFloat64() }
	large, small := []action{feed{height: 37, width: 61}, feed{height: 1, width: 3}}, []action{feed{height: 9, width: 5}}
	cases := append(convolutionCases(full),
		pictureCase(Case{Name: "group_norm_6_and_136", input: spread(0.002)}, func(m *maker) {
			m.groupNorm(m.Picture("narrow", 1, 6), 2).As("out_narrow")
			m.groupNorm(m.Picture("wide", 1, 136), 34).As("out_wide")
		}),
		pictureCase(Case{Name: "group_norm_off_centre_20", input: offCentre, script: large}, func(m *maker) { m.groupNorm(m.Picture("x", 1, 20), 2).As("out") }),
		pictureCase(Case{Name: "resampling"}, func(m *maker) {
			x := m.Picture("x", 2, 36)
			m.Upsample(x, 2).As("out_upsampled")
			m.Unshuffle(m.Shuffle(x, 3).As("out_shuffled"), 2).As("out_unshuffled")
			m.Rechannel(m.Rechannel(x, 6).As("out_fewer"), 24).As("out_more")
		}),
		pictureCase(Case{Name: "attention_20", script: large}, func(m *maker) {
			m.PictureAttention(m.Picture("q", 1, 20), m.Picture("k", 1, 20), m.Picture("v", 1, 20), 0.3).As("out")
		}),
		pictureCase(Case{Name: "linear_attention_3x6_and_2x32"}, func(m *maker) {
			m.LinearAttention(m.Picture("narrow", 1, 3*3*6), 6, 1e-15).As("out_narrow")
			m.LinearAttention(m.Picture("wide", 1, 2*3*32), 32, 0.5).As("out_wide")
		}),
		pictureCase(Case{Name: "row_ops"}, func(m *maker) {
			x := m.linear(m.layerNorm(m.Picture("x", 2, 20)), weights.F16, true, 40)
			m.AddVector(m.Gated(m.Slice(x, 20, 40), m.Slice(x, 0, 20), graph.SiLU), m.vector(0, 20)).As("out")
		}),
		pictureCase(Case{Name: "decoder"}, decoder(weights.F16, 40, 4)),
		pictureCase(Case{Name: "decoder_inner", keep: "*", script: small}, decoder(weights.BF16, 136, 4)),
		pictureCase(Case{Name: "decoder_changed", keep: "block out", force: "block", edits: []string{"act", "upsampled"}, script: small}, decoder(weights.F32, 12, 3)),
	)
	if full {
		cases = append(cases, pictureCase(Case{Name: "decoder_128", script: []action{feed{height: 32, width: 40}}}, decoder(weights.F16, 128, 32)))
	}
	return cases
}
