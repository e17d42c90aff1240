package arch

import (
	"cmp"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// roles gives, by an op's kind and its tensor's name, the role under which kernel paths know it. A product or a norm
// that is not listed has its name for a role, and any other op its kind.
var roles = map[string]map[string]string{
	"linear": {
		"ffn_gate": "gate_proj", "ffn_up": "up_proj", "ffn_out": "down_proj", "dense_out": "down_proj",
		"attn_gate": "attn_gate_proj", "router_logits": "router",
		"conv_b": "conv_in_proj", "conv_c": "conv_in_proj", "conv_x": "conv_in_proj",
	},
	"norm": {
		"embed_out": "embed_norm", "post_input_norm": "input_norm", "layer_out": "post_ffn_norm",
		"post_attn": "post_attn_norm", "ffn_in": "post_attn_norm", "experts_in": "post_attn_norm",
		"dense_out_norm": "ffn_out_norm", "experts_out_norm": "ffn_out_norm",
		"per_layer_model_norm": "per_layer_norm", "per_layer_out": "per_layer_norm",
	},
	"add": {
		"post_attn": "attn_residual", "attn_sum": "attn_residual",
		"layer_out": "ffn_residual", "ffn_sum": "ffn_residual",
	},
	"activate": {
		"ffn_act": "activation", "expert_act": "activation", "per_layer_act": "activation",
		"attn_out": "attn_gating", "conv_in": "conv_gating", "conv_out": "conv_gating", "layer_out": "layer_scale",
	},
	"rope":     {"q_rope": "rope_q", "k_rope": "rope_k"},
	"convolve": {"conv_core_out": "conv", "linear_conv": "conv"},
	"expert_linear": {
		"expert_gate": "expert_gate_proj", "expert_up": "expert_up_proj", "expert_gate_up": "expert_gate_up_proj",
		"expert_out": "expert_down_proj",
	},
}

// sums gives the role of any other sum, by the stream that it adds to.
var sums = map[string]string{"post_attn": "ffn_residual", "post_ffn": "per_layer_residual"}

func roleOf(n *graph.Node) string {
	listed := roles[n.Op.Kind()][ownName(n)]
	switch op := n.Op.(type) {
	case product:
		if n.Rows == graph.Picked && op.role != "" {
			return op.role
		}
		return cmp.Or(listed, ownName(n), n.Role)
	case graph.Norm:
		return cmp.Or(listed, ownName(n), n.Role)
	case graph.Add:
		return cmp.Or(listed, sums[ownName(n.Inputs[0])], n.Role)
	}
	return cmp.Or(listed, n.Role)
}
