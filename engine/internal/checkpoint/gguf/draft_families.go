package gguf

import (
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// writer says how a family is told in GGUF's terms. Its adjust is the inverse of the architecture's in families.
type writer struct {
	architecture string
	adjust       func(*Draft)
}

// writers are by the ids of presets.
var writers = map[string]writer{
	"llama":          {"llama", (*Draft).writeLlama},
	"mistral":        {"llama", (*Draft).writeLlama},
	"mixtral":        {"llama", (*Draft).writeLlama},
	"qwen2":          {"qwen2", (*Draft).writeDecoder},
	"qwen3":          {"qwen3", (*Draft).writeDecoder},
	"qwen3_moe":      {"qwen3moe", (*Draft).writeDecoder},
	"qwen3_5":        {"qwen35", (*Draft).writeQwen35},
	"gemma2":         {"gemma2", (*Draft).writeGemma2},
	"gemma3":         {"gemma3", (*Draft).writeGemma3},
	"gemma4":         {"gemma4", (*Draft).writeGemma4},
	"gemma4_unified": {"gemma4", (*Draft).writeGemma4},
	"lfm2":           {"lfm2", (*Draft).writeLFM2},
	"gpt2":           {"gpt2", func(*Draft) {}},
	"bert":           {"bert", (*Draft).writeBERT},
	"gpt_neox":       {"gptneox", (*Draft).writeGPTNeoX},
	"phi3":           {"phi3", (*Draft).writePhi3},
	"olmo2":          {"olmo2", (*Draft).writeDecoder},
	"granite":        {"granite", (*Draft).writeGranite},
}

func (d *Draft) writeDecoder() {
	d.writeRope()
	d.splitExperts()
	for layer := range d.Layers {
		if d.Experts > 0 && d.stored[inLayer(layer, "ffn_gate_inp.weight")] == nil {
			d.fail("its layer %d has no experts, where all must have them", layer)
		}
	}
}

func (d *Draft) writeLlama() {
	d.writeDecoder()
	d.change(func(x *weights.Tensor) *weights.Tensor { return d.regrouped(x, 0, 2, d.HeadSize/2, 1) },
		"attn_q.weight", "attn_q.bias", "attn_k.weight", "attn_k.bias")
}

// writeGemma states what Gemma 2, 3 and 4 share.
func (d *Draft) writeGemma() {
	d.writeRope()
	d.set(".attention.sliding_window", int(d.setting("sliding_window")))
	d.set(".final_logit_softcapping", d.setting("final_logit_softcapping"))
}

// writePeriod states which layers are global. For Gemma 2 and 3, llama.cpp takes only every so many.
func (d *Draft) writePeriod(usual int) {
	period := slices.Index(d.slides(), false) + 1
	if period == 0 {
		period = max(usual, d.Layers+1)
	}
	if period != usual {
		d.set(".attention.sliding_window_pattern", period)
	}
}

func (d *Draft) writeLocalRope() {
	theta, _ := d.ropeParameters(foreign.SlidingAttention)["rope_theta"].(float64)
	d.set(".rope.freq_base_swa", theta)
}

func (d *Draft) writeGemma2() {
	d.writeGemma()
	d.writePeriod(2)
	d.addNormOffset()
	d.set(".attn_logit_softcapping", d.setting("attn_logit_softcapping"))
}

func (d *Draft) writeGemma3() {
	d.writeGemma()
	d.writePeriod(6)
	d.addNormOffset()
	d.writeLocalRope()
}

func (d *Draft) writeGemma4() {
	d.writeGemma()
	d.writeLocalRope()
	slides := d.slides()
	inner, kvHeads := make([]int, d.Layers), make([]int, d.Layers)
	latest := map[bool]int{} // the cache heads of each type of layer, for those that share a cache
	for i := range d.Layers {
		size := d.stored[inLayer(i, "attn_q.weight")].Rows() / d.Heads
		if keys := d.stored[inLayer(i, "attn_k.weight")]; keys != nil {
			latest[slides[i]] = keys.Rows() / size
		}
		inner[i], kvHeads[i] = d.stored[inLayer(i, "ffn_up.weight")].Rows(), latest[slides[i]]
		if !slides[i] {
			d.set(".attention.key_length", size)
			d.set(".attention.value_length", size)
		}
	}
	d.setPerLayer(".feed_forward_length", inner)
	d.setPerLayer(".attention.head_count_kv", kvHeads)
	d.set(".attention.sliding_window_pattern", slides)
	d.set(".attention.key_length_swa", d.HeadSize)
	d.set(".attention.value_length_swa", d.HeadSize)
	d.set(".rope.dimension_count_swa", d.HeadSize)
	d.set(".attention.shared_kv_layers", int(d.setting("num_kv_shared_layers")))
	d.set(".embedding_length_per_layer_input", int(d.setting("hidden_size_per_layer_input")))
}

func (d *Draft) setPerLayer(key string, numbers []int) {
	if slices.Min(numbers) == slices.Max(numbers) {
		d.set(key, numbers[0])
	} else {
		d.set(key, signed(numbers))
	}
}

func (d *Draft) writeLFM2() {
	d.writeRope()
	kvHeads := make([]int, d.Layers)
	for i := range kvHeads {
		if d.stored[inLayer(i, "attn_k.weight")] != nil {
			kvHeads[i] = d.KVHeads
		}
	}
	d.setPerLayer(".attention.head_count_kv", kvHeads)
	d.set(".shortconv.l_cache", int(d.setting("conv_L_cache")))
}

func (d *Draft) writeBERT() {
	d.set(ggml+"token_type_count", d.stored["token_types.weight"].Rows())
}

func (d *Draft) writeGPTNeoX() {
	d.writeRope()
	d.set(".use_parallel_residual", d.Setting("use_parallel_residual") == true)
	d.change(func(x *weights.Tensor) *weights.Tensor { return d.regrouped(x, 0, d.Heads, 3, d.HeadSize) },
		"attn_qkv.weight", "attn_qkv.bias")
	if d.stored["output.weight"] == nil { // llama.cpp does not tie this family's
		d.stored["output.weight"] = d.stored["token_embd.weight"]
	}
}

func (d *Draft) writePhi3() {
	d.writeRope()
	window := int(d.setting("sliding_window"))
	d.set(".attention.sliding_window", window)
	if window > 0 && window < d.Context {
		d.Notices = append(d.Notices, "its sliding window is written, but llama.cpp does not apply Phi-3's")
	}
}

func (d *Draft) writeGranite() {
	d.writeLlama()
	for _, keys := range graniteFactors {
		d.set(keys[0], d.setting(keys[1]))
	}
}

func (d *Draft) writeQwen35() {
	d.writeRope()
	sections := make([]int32, 4)
	listed, _ := d.ropeParameters(foreign.FullAttention)["mrope_section"].([]any)
	for i, share := range listed[:min(len(listed), 3)] {
		pairs, _ := share.(float64)
		sections[i] = int32(pairs)
	}
	d.set(".rope.dimension_sections", sections)
	recurrent := make([]bool, d.Layers)
	for i := range recurrent {
		recurrent[i] = d.stored[inLayer(i, "ssm_a")] != nil
	}
	d.set(".attention.recurrent_layers", recurrent)
	d.set(".full_attention_interval", max(slices.Index(recurrent, false)+1, 1))

	keyHeads, keySize := int(d.setting("linear_num_key_heads")), int(d.setting("linear_key_head_dim"))
	heads, size := int(d.setting("linear_num_value_heads")), int(d.setting("linear_value_head_dim"))
	d.set(".ssm.conv_kernel", int(d.setting("linear_conv_kernel_dim")))
	d.set(".ssm.group_count", keyHeads)
	d.set(".ssm.state_size", keySize)
	d.set(".ssm.time_step_rank", heads)
	d.set(".ssm.inner_size", heads*size)
	d.addNormOffset()
	d.change(func(x *weights.Tensor) *weights.Tensor {
		return x.Mapped("minus exp", func(logRate float32) float32 { return -float32(math.Exp(float64(logRate))) })
	}, "ssm_a")
	if heads == keyHeads {
		return
	}

	dealt := func(skip, size int) func(*weights.Tensor) *weights.Tensor {
		return func(x *weights.Tensor) *weights.Tensor { return d.regrouped(x, skip, keyHeads, heads/keyHeads, size) }
	}
	d.change(dealt(2*keyHeads*keySize, size), "attn_qkv.weight", "ssm_conv1d.weight")
	d.change(dealt(0, size), "attn_gate.weight")
	d.change(dealt(0, 1), "ssm_alpha.weight", "ssm_beta.weight", "ssm_a", "ssm_dt.bias")
	d.change(func(x *weights.Tensor) *weights.Tensor {
		if x.StoredGroups(heads) == keyHeads {
			return x.Stored() // as its GGUF file had it
		}
		ordered := dealt(0, 1)(x.Reshaped(d.Width*heads, size)).Reshaped(x.Shape...)
		if ordered.Type != x.Type { // a block spans heads
			d.Decoded = append(d.Decoded, x.Name)
		}
		return ordered
	}, "ssm_out.weight")
}
