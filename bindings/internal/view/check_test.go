package view

import (
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

func TestASlightFaultShowsBesideAGrossOne(t *testing.T) {
	cells := make([]float32, 64*128)
	cells[3], cells[len(cells)-1] = 1e6, 2e-3
	fault := &engine.KernelFault{
		Tensor: "<b>logits", Rows: 512, Columns: 262144, Tolerance: 1e-3, Column: 7000, Got: 2, Want: 1,
		Map: tensor.New(cells, 64, 128), RowsPerCell: 8, ColumnsPerCell: 2048,
	}
	check := &engine.KernelCheck{Cases: []engine.KernelCase{{}}, Fault: fault, Batches: []int{3, 512}, Keys: 9, Time: 1, Baseline: 1}
	page := figure.Bundle(KernelCheck(check)).Data["text/javascript"]
	assert.Contains(t, page, "row 0, column 7000: got 2, wanted 1")
	assert.Contains(t, page, "batches of 3, 512 rows, with up to 9 tokens")
	assert.NotContains(t, page, "<b>")

	name := filepath.Join(t.TempDir(), "map.png")
	require.NoError(t, KernelFault(fault).Save(name))
	file, err := os.Open(name)
	require.NoError(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	require.NoError(t, err)
	pixels := map[color.Color]int{}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			pixels[color.RGBAModel.Convert(picture.At(x, y))]++
		}
	}
	const swatch = 20 * 20
	assert.GreaterOrEqual(t, pixels[color.RGBA{0xf5, 0x9e, 0x6b, 0xff}]-swatch, 6*6, "the slight fault's cell")
}

func TestAComparisonListsWhatWentUnchecked(t *testing.T) {
	page := figure.Bundle(Comparison(&engine.Comparison{
		First: "logits", Unchecked: []string{"layer.7.q_proj", "logits"}, Notes: []string{"not checked: 2"}, KL: math.NaN(),
		Tensors: []engine.Difference{{Name: "embed_out", OK: true, Tolerance: 1e-3}},
	}, nil)).Data["text/javascript"]
	for _, text := range []string{"2 tensors not checked", "layer.7.q_proj", "with Keep.", "Not checked: 2."} {
		assert.Contains(t, page, text)
	}
}

func TestAFailedCheckShowsTheAdviceOfItsText(t *testing.T) {
	page := func(size string) any {
		return figure.Bundle(KernelCheck(&engine.KernelCheck{
			Cases: []engine.KernelCase{{OK: true}, {Size: size}}, Time: 1, Baseline: 1,
			Fault: &engine.KernelFault{
				Size: size, Rows: 1, Columns: 1, Tolerance: 1e-3, Map: tensor.Full(1, 1, 1), RowsPerCell: 1, ColumnsPerCell: 1,
			},
		})).Data["text/javascript"]
	}
	assert.Contains(t, page("[7] → [5]"), "only for some sizes")
	many := page("[8] → [8], 13 prompts at once")
	assert.Contains(t, many, "for one sequence")
	assert.NotContains(t, many, "only for some sizes")
}
