package kernelpath

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// imported is in Doppler's form.
const imported = `{
  "id": "theirs", "name": "Theirs", "activationDtype": "f16",
  "decode": {"steps": [
    {"op": "ffn_gate", "kernel": "matmul_gemv.wgsl"},
    {"op": "gate_proj", "kernel": "matmul_f16.wgsl"},
    {"op": "q_proj", "kernel": "kernels/matmul_gemv_subgroup.wgsl", "entry": "main_vec4", "weights": "layer.{L}.self_attn.q_proj"},
    {"op": "attention", "kernel": "attention_decode_online_f16.wgsl", "constants": {"SOFTCAP": 50}},
    {"op": "activation", "kernel": "gelu.wgsl", "constants": {"HAS_GATE": true}}]},
  "prefill": {"steps": [{"op": "q_proj", "kernel": "matmul_f16_tiled.wgsl"}]},
  "postLayer": [
    {"op": "lm_head_prefill", "kernel": "matmul_f16.wgsl"},
    {"op": "lm_head", "kernel": "matmul_gemv_subgroup.wgsl", "entry": "main_multicol", "constants": {"MULTICOL_COLS_PER_WG": 64}}],
  "layerOverrides": [
    {"layers": [2], "steps": [{"op": "q_proj", "kernel": "matmul_16x16"}]},
    {"layers": [2, 3], "steps": [{"op": "q_proj", "kernel": "matmul_direct"}]}]
}`

func parse(t *testing.T, text string) *Path {
	p, err := Parse([]byte(text))
	require.NoError(t, err)
	return p
}

func linear(role string, layer int) *graph.Node {
	return &graph.Node{Op: graph.Linear{}, Role: role, Layer: layer}
}

func TestDopplersRulesOfChoice(t *testing.T) {
	p := parse(t, imported)
	require.Equal(t, []any{weights.F16, weights.F16, "f16"}, []any{p.Activations, p.Cache, p.Weights})
	for _, test := range []struct {
		phase graph.Phase
		node  *graph.Node
		want  string
	}{
		{graph.Decode, linear("q_proj", 0), "matvec_row"},
		{graph.Prefill, linear("q_proj", 0), "matmul_tiled"},
		{graph.Decode, linear("k_proj", 0), Auto},
		{graph.Decode, linear("gate_proj", 0), "matvec_row"},
		{graph.Decode, linear("q_proj", 2), "matmul_16x16"},
		{graph.Prefill, linear("q_proj", 3), "matmul_direct"},
		{graph.Decode, linear("gate_proj", 3), Auto},
		{graph.Prefill, linear("lm_head", graph.NoLayer), "matmul_16x16"},
		{graph.Decode, linear("lm_head", graph.NoLayer), "matvec COLUMNS=1 TEAMS=64"},
	} {
		assert.Equal(t, test.want, p.Choose(test.phase, test.node).Choice(), "%v in %v", test.node, test.phase)
	}
	require.Contains(t, p.Choose(graph.Decode, linear("q_proj", 0)).Note, "workgroup memory in place of subgroups")
}

func TestTheModelsMathematicsWinsWithAWarning(t *testing.T) {
	model := func(softCap float32, function graph.Activation) *graph.Graph {
		return &graph.Graph{Nodes: []*graph.Node{
			{Op: graph.Attention{SoftCap: softCap}, Role: "attention"}, {Op: graph.Activate{Function: function}, Role: "activation"},
			linear("q_proj", 2), linear("q_proj", 3),
		}}
	}
	p := parse(t, imported)
	require.Empty(t, p.Conflicts(model(50, graph.GELUTanh)))
	conflicts := p.Conflicts(model(0, graph.SiLU))
	require.Len(t, conflicts, 2)
	require.Contains(t, conflicts[0], "caps attention scores at 50")
	require.Contains(t, conflicts[1], "the model's is SiLU")
}

func TestTheSamePathWrittenOtherwise(t *testing.T) {
	p := parse(t, imported)
	var keys map[string]any
	require.NoError(t, json.Unmarshal([]byte(imported), &keys))
	keys["comment"], keys["sampling"], keys["kvDtype"], keys["pipeline"] = "unknown", nil, nil, nil
	reordered, err := json.Marshal(keys)
	require.NoError(t, err)
	for _, text := range []string{"\ufeff" + imported, strings.ReplaceAll(imported, "\n", "\r\n"), string(reordered), string(p.JSON())} {
		require.Equal(t, p.Key(), parse(t, text).Key())
	}
}

func TestAStepForNoLayersIsSavedAsOne(t *testing.T) {
	for _, decode := range []string{
		`{"steps": [{"op": "q_proj", "layers": [], "kernel": "matvec_row"}]}`,
		`{"layers": [], "steps": [{"op": "q_proj", "kernel": "matvec_row"}]}`,
	} {
		p := parse(t, `{"id": "a", "activationDtype": "f32", "decode": `+decode+`}`)
		assert.Nil(t, p.Choose(graph.Decode, linear("q_proj", 0)), decode)
		assert.Nil(t, parse(t, string(p.JSON())).Choose(graph.Decode, linear("q_proj", 0)), decode)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, test := range [][3]string{
		{`"op": "q_proj", "kernel": "matmul_f16_tiled`, `"op": "q_prj", "kernel": "matmul_f16_tiled`, `no op "q_prj"; did you mean q_proj`},
		{"matmul_f16_tiled.wgsl", "matmul_f16_tild.wgsl", "did you mean matmul_f16_tiled.wgsl"},
		{"main_vec4", "main_vec8", `no entry "main_vec8"`},
		{"MULTICOL_COLS_PER_WG", "LANE", `no constant "LANE"; did you mean LANES`},
		{`"SOFTCAP": 50`, `"SOFTCAP": "50"`, "not a number"},
		{"gelu.wgsl", "rope.wgsl", "does not fit there"},
		{`"f16",`, `"bf16",`, `not "bf16"`},
		{`"id": "theirs"`, `"id": null`, `needs an "id"`},
		{`"id": "theirs"`, `"id": "theirs", "formatVersion": 2`, "format version 2"},
		{`"layers": [2],`, ``, `needs "layers"`},
		{`"layers": [2],`, `"layers": [2, null],`, `layerOverrides[0].layers[1] is null`},
		{`"layers": [2],`, `"layers": [-1],`, `cannot count back`},
		{`"layers": [2],`, `"layers": [2], "layers": [1],`, `two values for "layers"`},
		{`"op": "ffn_gate",`, `"op": "ffn_gate", "layer": 1,`, `decode.steps[0] has the unknown field "layer", and no "layers"`},
		{`"op": "ffn_gate",`, `"op": "ffn_gate", "phases": ["decode"],`, `"phases", and no "phase"`},
		{`"constants": {"SOFTCAP"`, `"constant": {"SOFTCAP"`, `"constant", and no "constants"`},
		{`"layerOverrides"`, `"layer_override"`, `"layer_override", and no "layerOverrides"`},
		{`"prefill": {"steps"`, `"prefill": {"step"`, `"step", and no "steps"`},
		{`"id": "theirs"`, `"id": "theirs", "kv_dtype": "f32"`, `"kv_dtype", and no "kvDtype"`},
	} {
		_, err := Parse([]byte(strings.Replace(imported, test[0], test[1], 1)))
		assert.ErrorContains(t, err, test[2])
	}
}

func TestWhatAPathStatesToNoEffectGetsAWarning(t *testing.T) {
	p := parse(t, `{"id": "a", "activationDtype": "f32", "outputDtype": "f32", "comment": "", "decode": {"steps": [
		{"op": "q_proj", "kernel": "matvec", "layers": [1, 7], "only": "decode", "weights": "w", "input": "x", "output": "y"}]}}`)
	warnings := p.Conflicts(&graph.Graph{Nodes: []*graph.Node{linear("q_proj", 1)}})
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], `decode.steps[0] has the unknown field "only"`)
	assert.Contains(t, warnings[1], "the layers [7]")
}

func TestEveryEntryOfTheRegistryResolves(t *testing.T) {
	entries, err := Registry()
	require.NoError(t, err)
	seen := map[string]bool{}
	for _, entry := range entries {
		require.False(t, seen[entry.ID], entry.ID)
		require.True(t, entry.AliasOf == "" || seen[entry.AliasOf], "%s comes before its target, so it may be part of a cycle", entry.ID)
		seen[entry.ID] = true
		_, err := Named(entry.ID)
		require.NoError(t, err)
	}
}

func TestManifestsGivePaths(t *testing.T) {
	for name, block := range map[string]string{
		"v0": `{"execution": {"steps": [{"op": "cast"}, {"op": "q_proj", "phase": "decode", "layers": [1], "kernel": "matmul_gemv.wgsl"}]}}`,
		"v1": `{"execution": {"kernels": {"a": {"kernel": "matmul_gemv.wgsl"}}, "decode": [{"layers": [1], "steps": [["q_proj", "a"]]}]}}`,
	} {
		p, err := FromManifest([]byte(block))
		require.NoError(t, err)
		require.Equal(t, "matvec_row", p.Choose(graph.Decode, linear("q_proj", 1)).Choice(), name)
		require.Nil(t, p.Choose(graph.Decode, linear("q_proj", 0)), name)
		require.Nil(t, p.Choose(graph.Prefill, linear("q_proj", 1)), name)
	}
	p, err := FromManifest([]byte(`{"defaultKernelPath": "gemma2-f16-f16a"}`))
	require.NoError(t, err)
	require.Equal(t, "f16", p.ID)
	_, err = FromManifest([]byte(`{"execution": {"decode": [["q_proj", "a"]]}}`))
	require.ErrorContains(t, err, "does not list")
	_, err = FromManifest([]byte(`{"execution": {"decode": [{"layers": [null], "steps": []}]}}`))
	require.ErrorContains(t, err, "layers[0] is null")
	_, err = FromManifest([]byte(`{"execution": {"steps": [{"op": "q_proj", "layers": 1, "kernel": "auto"}]}}`))
	require.ErrorContains(t, err, `neither a list nor "all"`)
}

// Doppler's manifests are not ours to commit, so this is an extra for a checkout that has them beside it.
func TestDopplersManifestsGivePaths(t *testing.T) {
	files, _ := filepath.Glob("../../../../shared/data/rdrr/manifests/*.json")
	if files == nil {
		t.Skip("Doppler's manifests are absent")
	}
	for _, file := range files {
		var manifest struct {
			ModelType string
			Inference json.RawMessage
		}
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &manifest))
		if manifest.ModelType != "diffusion" {
			_, err := FromManifest(manifest.Inference)
			assert.NoError(t, err, file)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(imported))
	f.Add([]byte(`{"id": "a", "activationDtype": "f32", "decode": {"steps": [{"tensor": "*", "kernel": "k", "constants": {"A": 1}}]},
		"kernels": {"k": "//! op add\n//! grid N / A\noverride A = 2;\n@compute fn main() {}"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := Parse(data); err == nil {
			require.Empty(t, Diff(p, parse(t, string(p.JSON()))))
		}
	})
}
