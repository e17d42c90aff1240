package webgpu

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/contract"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// banded is a device that keeps its pictures in bands of that many bytes.
type banded struct {
	backend.Device
	bytes int
}

func (b banded) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	compiled, err := b.Device.Compile(ctx, program)
	if err == nil {
		compiled.(*plan).bandBytes = b.bytes
	}
	return compiled, err
}

func TestPicturesInBandsAndPieces(t *testing.T) {
	d := open(t)
	t.Run("four lines a band", func(t *testing.T) {
		contract.Run(t, banded{d, 1}, contract.Named(cases(), "picture/*"), optionsFor(pathNamed(t, "fast")))
	})
	t.Run("f16", func(t *testing.T) {
		contract.Run(t, banded{d.On(pathNamed(t, "f16")), 1}, some(d, "picture/*", "picture/conv_f32_3to20* picture/resampling"), optionsFor(pathNamed(t, "f16")))
	})
	t.Run("weights in parts", func(t *testing.T) {
		defer func(limit int) { d.gpu.BindingLimit = limit }(d.gpu.BindingLimit)
		d.gpu.BindingLimit = 128 << 10
		contract.Run(t, d, contract.Named(cases(), "picture/conv_f16_136to70*"), optionsFor(pathNamed(t, "fast")))
	})
	t.Run("the smallest pieces", func(t *testing.T) {
		defer func(work float64) { d.platform.WorkPerSubmit = work }(d.platform.WorkPerSubmit)
		d.platform.WorkPerSubmit = 1
		contract.Run(t, banded{d, 64 << 10}, contract.Named(cases(), "picture/*"), optionsFor(pathNamed(t, "fast")))
	})
}

// A software driver's tuning keeps library/tiles.wgsl out of workgroup memory, which a real GPU's does not.
func TestPicturesOnTheHardwarePlatform(t *testing.T) {
	twin, err := newDevice(open(t).gpu, "discrete-gpu")
	require.NoError(t, err)
	chosen := contract.Named(cases(), "picture/conv_f16_136to70* picture/decoder")
	check(t, twin, chosen, inFloats(t), "conv2d_winograd", "conv2d_tiled", "picture_attention")
}

// The enlarged picture is a little larger than a binding of a software driver.
func TestAPictureMayPassTheBindingLimit(t *testing.T) {
	const height, width, zoom = 33, 32, 64
	d, b := open(t), graph.NewBuilder(graph.Pixels)
	b.Rechannel(b.Upsample(b.Picture("x", 1, 8), zoom), 1).As("y")
	g, err := b.Graph()
	require.NoError(t, err)
	program, err := g.Specialise(graph.Request{Keep: []string{"y"}})
	require.NoError(t, err)
	compiled, err := d.Compile(t.Context(), program)
	require.NoError(t, err)
	defer compiled.Close()
	session := d.NewSession()
	defer session.Close()

	x, want := make([]float32, height*width*8), make([]float32, height*width*zoom*zoom)
	for i := range x {
		x[i] = float32(i / 8)
	}
	for i := range want {
		want[i] = float32(i/(width*zoom)/zoom*width + i%(width*zoom)/zoom)
	}
	var got []float32
	var done []float64
	require.NoError(t, compiled.Run(t.Context(), session, &backend.Batch{
		Height: height, Width: width, Inputs: map[string][]float32{"x": x},
		Observe:  func(_ *graph.Node, data []float32) error { got = data; return nil },
		Progress: func(share float64) { done = append(done, share) },
	}))
	assert.True(t, slices.Equal(want, got), "each pixel is the one that it was enlarged from")
	assert.True(t, slices.IsSorted(done))
	if !d.gpu.Hardware {
		assert.NotEmpty(t, done)
	}
}
