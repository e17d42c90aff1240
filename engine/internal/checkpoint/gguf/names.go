package gguf

import "maps"

// naming maps GGUF's names to Hugging Face's. A key is a whole name, or a module's name without .weight or .bias.
type naming struct {
	prefix, layers string
	head           string            // the output head's module, if it is not lm_head
	outer, inner   map[string]string // outside the layers, and within one
}

// with returns n with more or other names.
func (n naming) with(outer, inner map[string]string) naming {
	n.outer, n.inner = maps.Clone(n.outer), maps.Clone(n.inner)
	maps.Copy(n.outer, outer)
	maps.Copy(n.inner, inner)
	return n
}

var llamaNames = naming{
	prefix: "model.", layers: "layers.",
	outer: map[string]string{"token_embd": "embed_tokens", "output_norm": "norm"},
	inner: map[string]string{
		"attn_norm":            "input_layernorm",
		"attn_q":               "self_attn.q_proj",
		"attn_k":               "self_attn.k_proj",
		"attn_v":               "self_attn.v_proj",
		"attn_q_norm":          "self_attn.q_norm",
		"attn_k_norm":          "self_attn.k_norm",
		"attn_output":          "self_attn.o_proj",
		"ffn_norm":             "post_attention_layernorm",
		"ffn_gate":             "mlp.gate_proj",
		"ffn_up":               "mlp.up_proj",
		"ffn_down":             "mlp.down_proj",
		"ffn_gate_inp":         "mlp.gate",
		"ffn_gate_exps.weight": "mlp.experts.gate_proj",
		"ffn_up_exps.weight":   "mlp.experts.up_proj",
		"ffn_down_exps.weight": "mlp.experts.down_proj",

		"ffn_gate_up_exps.weight": "mlp.experts.gate_up_proj",
	},
}

var gemmaNames = llamaNames.with(nil, map[string]string{
	"post_attention_norm": "post_attention_layernorm",
	"ffn_norm":            "pre_feedforward_layernorm",
	"post_ffw_norm":       "post_feedforward_layernorm",
})

var gemma4Names = gemmaNames.with(map[string]string{
	"per_layer_token_embd": "embed_tokens_per_layer",
	"per_layer_model_proj": "per_layer_model_projection",
	"per_layer_proj_norm":  "per_layer_projection_norm",
}, map[string]string{
	"inp_gate":                  "per_layer_input_gate",
	"proj":                      "per_layer_projection",
	"post_norm":                 "post_per_layer_input_norm",
	"layer_output_scale.weight": "layer_scalar",
	"pre_ffw_norm_2":            "pre_feedforward_layernorm_2",
	"post_ffw_norm_1":           "post_feedforward_layernorm_1",
	"post_ffw_norm_2":           "post_feedforward_layernorm_2",
	"ffn_gate_inp":              "router.proj",
	"ffn_gate_inp.scale":        "router.scale",
	"ffn_down_exps.scale":       "router.per_expert_scale",
	"ffn_gate_exps.weight":      "experts.gate_proj",
	"ffn_up_exps.weight":        "experts.up_proj",
	"ffn_gate_up_exps.weight":   "experts.gate_up_proj",
	"ffn_down_exps.weight":      "experts.down_proj",
})

var lfm2Names = llamaNames.with(map[string]string{
	"token_embd_norm": "embedding_norm",
	"output_norm":     "embedding_norm",
}, map[string]string{
	"attn_norm":          "operator_norm",
	"attn_q_norm":        "self_attn.q_layernorm",
	"attn_k_norm":        "self_attn.k_layernorm",
	"attn_output":        "self_attn.out_proj",
	"shortconv.conv":     "conv.conv",
	"shortconv.in_proj":  "conv.in_proj",
	"shortconv.out_proj": "conv.out_proj",
	"ffn_norm":           "ffn_norm",
	"ffn_gate":           "feed_forward.w1",
	"ffn_down":           "feed_forward.w2",
	"ffn_up":             "feed_forward.w3",
})

var qwen35Names = llamaNames.with(nil, map[string]string{
	"post_attention_norm": "post_attention_layernorm",
	"attn_qkv":            "linear_attn.in_proj_qkv",
	"attn_gate":           "linear_attn.in_proj_z",
	"ssm_alpha":           "linear_attn.in_proj_a",
	"ssm_beta":            "linear_attn.in_proj_b",
	"ssm_conv1d":          "linear_attn.conv1d",
	"ssm_a":               "linear_attn.A_log",
	"ssm_dt.bias":         "linear_attn.dt_bias",
	"ssm_norm":            "linear_attn.norm",
	"ssm_out":             "linear_attn.out_proj",
})

var gpt2Names = naming{
	layers: "h.",
	outer:  map[string]string{"token_embd": "wte", "position_embd": "wpe", "output_norm": "ln_f"},
	inner: map[string]string{
		"attn_norm":   "ln_1",
		"attn_qkv":    "attn.c_attn",
		"attn_output": "attn.c_proj",
		"ffn_norm":    "ln_2",
		"ffn_up":      "mlp.c_fc",
		"ffn_down":    "mlp.c_proj",
	},
}

var bertNames = naming{
	layers: "encoder.layer.",
	outer: map[string]string{
		"token_embd":      "embeddings.word_embeddings",
		"token_types":     "embeddings.token_type_embeddings",
		"position_embd":   "embeddings.position_embeddings",
		"token_embd_norm": "embeddings.LayerNorm",
	},
	inner: map[string]string{
		"attn_q":            "attention.self.query",
		"attn_k":            "attention.self.key",
		"attn_v":            "attention.self.value",
		"attn_output":       "attention.output.dense",
		"attn_output_norm":  "attention.output.LayerNorm",
		"ffn_up":            "intermediate.dense",
		"ffn_down":          "output.dense",
		"layer_output_norm": "output.LayerNorm",
	},
}

var gptNeoXNames = naming{
	prefix: "gpt_neox.", layers: "layers.", head: "embed_out",
	outer: map[string]string{"token_embd": "embed_in", "output_norm": "final_layer_norm"},
	inner: map[string]string{
		"attn_norm":   "input_layernorm",
		"attn_qkv":    "attention.query_key_value",
		"attn_output": "attention.dense",
		"ffn_norm":    "post_attention_layernorm",
		"ffn_up":      "mlp.dense_h_to_4h",
		"ffn_down":    "mlp.dense_4h_to_h",
	},
}

var phi3Names = llamaNames.with(nil, map[string]string{"attn_qkv": "self_attn.qkv_proj", "ffn_up": "mlp.gate_up_proj"})

var olmo2Names = llamaNames.with(nil, map[string]string{
	"post_attention_norm": "post_attention_layernorm",
	"post_ffw_norm":       "post_feedforward_layernorm",
})
