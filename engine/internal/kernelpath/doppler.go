package kernelpath

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

// twin is our kernel for one or more of Doppler's.
type twin struct {
	kernel    string
	files     []string // without .wgsl
	entries   []string
	subgroups bool   // Doppler's needs subgroups, which ours does without
	weights   string // the weights' form that it implies: "packed" or "f32"
	activates []int  // the activation that its name implies
}

var (
	mainEntry = []string{"main"}
	twins     = []twin{
		{kernel: "lookup", files: []string{"gather", "gather_f16"}, entries: mainEntry},
		{kernel: "lookup", files: []string{"gather_split8_f16_vec4_f32_out"}, entries: []string{"gather_vec4_f32_out"}},
		{kernel: "norm", files: []string{"rmsnorm", "rmsnorm_f16", "layernorm"}, entries: mainEntry},
		{kernel: "rope", files: []string{"rope", "rope_f16"}, entries: mainEntry},
		{kernel: "add", files: []string{"residual", "residual_f16"}, entries: mainEntry},
		{kernel: "activate", files: []string{"gelu", "gelu_f16"}, entries: mainEntry, activates: []int{1}},
		{kernel: "activate", files: []string{"silu", "silu_f16"}, entries: mainEntry, activates: []int{0}},
		{kernel: "activate", files: []string{"sample", "sample_f16"}, entries: []string{"apply_softcap"}},
		{kernel: "sample", files: []string{"sample", "sample_f16"}, entries: []string{"sample_single_pass"}},
		{kernel: "matmul_16x16", files: []string{"matmul_f32"}, entries: mainEntry, weights: "f32"},
		{kernel: "matmul_16x16", files: []string{"matmul_f16", "matmul_f16w_f32a"}, entries: mainEntry},
		{kernel: "matmul_tiled", files: []string{"matmul_f16_tiled", "matmul_f16w_f32a_tiled"}, entries: mainEntry},
		{kernel: "matvec_row", files: []string{"matmul_gemv", "matmul_gemv_f16a"}, entries: mainEntry},
		{kernel: "matvec_row", files: []string{"matmul_gemv_subgroup", "matmul_gemv_subgroup_f16a"}, entries: []string{"main_vec4"}, subgroups: true},
		{kernel: "matvec", files: []string{"matmul_gemv_subgroup", "matmul_gemv_subgroup_f16a"}, entries: []string{"main_multicol"}, subgroups: true},
		{kernel: "matvec", files: []string{"fused_matmul_q4"}, entries: []string{"main_multicol"}, subgroups: true, weights: "packed"},
		{kernel: "matmul_tiled", files: []string{"fused_matmul_q4_batched"}, entries: []string{"main_batched"}, subgroups: true, weights: "packed"},
		{kernel: "matmul_tiled", files: []string{"fused_matmul_q4_batched_multicol_shared"}, entries: mainEntry, weights: "packed"},
		{kernel: "matvec_gated", files: []string{"fused_ffn_q4k", "fused_ffn_f16"}, entries: []string{"main", "main_batched"}, subgroups: true},
		{kernel: "attention_small", files: []string{"attention_small", "attention_small_f16", "attention_small_f16kv"}, entries: mainEntry},
		{kernel: "attention_streaming", files: []string{"attention_streaming_f16", "attention_streaming_f16kv"}, entries: mainEntry},
		{kernel: "attention_chunked", files: []string{"attention_decode_chunked_f16", "attention_decode_chunked_f16kv"}, entries: mainEntry},
		{kernel: "attention_tiled", files: []string{"attention_head256_f16kv", "attention_head512_f16kv"}, entries: mainEntry},
		{
			kernel: "attention_online", entries: mainEntry, subgroups: true,
			files: []string{"attention_decode_online_f16", "attention_decode_online_f16kv", "attention_decode_online_head256_f16kv"},
		},
	}
)

// productFiles gives Doppler's files for each of our plain products, by the types that they bind.
var productFiles = map[string]struct{ floats, halfWeights, halves string }{
	"matmul_16x16": {"matmul_f32.wgsl", "matmul_f16w_f32a.wgsl", "matmul_f16.wgsl"},
	"matmul_tiled": {"", "matmul_f16w_f32a_tiled.wgsl", "matmul_f16_tiled.wgsl"},
	"matvec_row":   {"", "matmul_gemv.wgsl", "matmul_gemv_f16a.wgsl"},
}

// isProduct reports whether Doppler's files for the twin are of the kind that can run here. It accepts nil.
func (t *twin) isProduct() bool {
	return t != nil && !t.subgroups && t.weights != "packed" && shader.Builtin(t.kernel).Op == "linear"
}

// dopplerFiles lists the kernel files of Doppler's that have a twin.
func dopplerFiles() []string {
	var files []string
	for _, t := range twins {
		for _, file := range t.files {
			files = append(files, file+".wgsl")
		}
	}
	return files
}

// findTwin returns nil if the file is none of Doppler's.
func findTwin(file, entry string) (*twin, error) {
	var entries []string
	for i, t := range twins {
		if slices.Contains(t.files, strings.TrimSuffix(file, ".wgsl")) {
			if slices.Contains(t.entries, entry) {
				return &twins[i], nil
			}
			entries = append(entries, t.entries...)
		}
	}
	if entries != nil {
		return nil, fmt.Errorf("%s has no entry %q: it has %s", file, entry, strings.Join(entries, ", "))
	}
	return nil, nil
}

// adopt fills a rule from a step that names one of Doppler's kernels. Constants that state mathematics become claims,
// those that set the tiling become ours, and the rest are left for the caller to check.
func (t *twin) adopt(rule *Rule, file string, constants map[string]float64) error {
	rule.Note = "stands for Doppler's " + file
	if t.subgroups {
		rule.Note += "; workgroup memory in place of subgroups"
	}
	rule.Constants, rule.claims = maps.Clone(constants), map[string]float64{}
	for _, activation := range t.activates {
		rule.claims["ACTIVATION"] = float64(activation)
	}
	for _, name := range []string{"ACTIVATION", "SOFTCAP", "HAS_GATE"} {
		if value, ok := constants[name]; ok {
			rule.claims[name] = value
			delete(rule.Constants, name)
		}
	}
	if activation := rule.claims["ACTIVATION"]; activation != 0 && activation != 1 {
		return fmt.Errorf("ACTIVATION is 0 for SiLU or 1 for GELU, not %g", activation)
	}
	if t.kernel == "matvec" {
		for theirs, ours := range map[string]string{"MULTICOL_COLS_PER_WG": "TEAMS", "MULTICOL_THREADS_PER_COL": "LANES"} {
			if value, ok := constants[theirs]; ok {
				rule.Constants[ours], rule.Constants["COLUMNS"] = value, 1
				delete(rule.Constants, theirs)
			}
		}
	}
	return nil
}
