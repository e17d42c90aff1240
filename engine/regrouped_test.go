package engine

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/tensor"
)

// testdata/regrouped.py writes a Qwen 3.5 whose output projection has its heads in llama.cpp's order, two to a block.
const (
	regroupedFile   = "testdata/regrouped.gguf"
	regroupedWeight = "model.layers.0.linear_attn.out_proj.weight"
)

func regroupedReference() map[string]*tensor.Tensor {
	return must(tensor.ReadAll("testdata/regrouped.safetensors"))
}

func TestRegroupedHeadsKeepTransformersOrder(t *testing.T) {
	want := regroupedReference()
	ids := ints(want["tokens"])
	each(t, everyTarget, func(t *testing.T, on target) {
		m := on.load(t, regroupedFile)
		require.Equal(t, want["weight"], must(m.Weight(regroupedWeight)))
		requireNear(t, want["logits"], forced(t.Context(), m, ids, 4), on.tolerance, "logits")
		traced := must(m.Trace(t.Context(), ids, "*.attn_out *.head_out", Positions(-2, -1)))
		for _, name := range []string{"attn_out", "head_out"} {
			requireNear(t, want[name], must(traced.Get("layer.0."+name)), on.tolerance, name)
			if on == onFast {
				continue
			}
			ablated := must(m.With(t.Context(), Patch("layer.0."+name, func(x *tensor.Tensor, _ Site) *tensor.Tensor {
				return x.Put(1, 1, 0)
			})))
			requireNear(t, want["without_head_1"], must(ablated.Logits(t.Context(), ids)), on.tolerance, "patched ", name)
		}
	})
}

func TestRegroupedHeadsTakeAdaptersAndReplacements(t *testing.T) {
	want, folder := regroupedReference(), t.TempDir()
	// This adapter takes away the columns of head 1.
	up := want["weight"].Slice(1, 128, 256).Mul(-1)
	down := make([]float32, 128*768)
	for i := range 128 {
		down[i*768+128+i] = 1
	}
	const module = "base_model.model.model.layers.0.linear_attn.out_proj."
	require.NoError(t, tensor.SaveAll(filepath.Join(folder, "adapter_model.safetensors"), map[string]*tensor.Tensor{
		module + "lora_A.weight": tensor.New(down, 128, 768), module + "lora_B.weight": up,
	}))
	writeFile(t, folder, "adapter_config.json",
		`{"peft_type": "LORA", "r": 128, "lora_alpha": 128, "target_modules": ["out_proj"]}`)

	base := onCPU.load(t, regroupedFile)
	tuned := must(base.With(t.Context(), LoRA(folder)))
	for _, m := range []*Model{tuned, merged(t, base, tuned)} {
		requireNear(t, want["without_head_1"], must(m.Logits(t.Context(), ints(want["tokens"]))), 1e-4)
	}
}

func TestRegroupedHeadsStayPackedAndMapped(t *testing.T) {
	m := onCPU.load(t, regroupedFile)
	const values, blockValues, blockBytes = 4 * 768, 256, 144
	require.Equal(t, 4*(m.Config.Parameters-values)+values/blockValues*blockBytes, m.Config.WeightBytes)
	for _, m := range []*Model{m, must(m.With(t.Context(), Quantize("q8_0"), Quiet()))} {
		readers := 0
		for _, n := range m.model.Graph.Nodes {
			if matrices, _ := n.Op.Weights(); len(matrices) > 0 && matrices[0].Name == regroupedWeight {
				readers++
				require.Equal(t, "Q4_K", strings.ToUpper(matrices[0].Type.String()))
				require.Same(t, &matrices[0].Bytes()[0], &matrices[0].Bytes()[0], "a derived tensor is copied at each read")
			}
		}
		require.Equal(t, 2, readers, "o_proj and head_out")
	}
}
