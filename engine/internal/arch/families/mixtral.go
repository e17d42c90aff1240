package families

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/nn"
)

// mixtral is a Llama whose feed-forward blocks are mixtures of experts (Jiang et al. 2024): a router scores them all,
// and each token runs only its best few. Qwen3-MoE may keep some layers dense, and leave the shares unnormalised.
func mixtral(b *nn.Builder) nn.Value {
	c := b.Config()
	rotation, types := c.Rotation(c.HeadSize), llamaLayerTypes(c)
	var dense []int
	c.Decode("mlp_only_layers", &dense)

	x := b.Embed("embed_tokens", "lm_head", 1) // [W]
	x = b.Layers(x, func(index int, x nn.Value) nn.Value {
		h := rmsNorm(b, x, "input_layernorm").As("post_input_norm")
		h = llamaAttention(b, h, rotation, nn.Attention{Window: window(c, types[index])}).As("o_proj")
		x = x.Add(h).As("post_attn")

		h = rmsNorm(b, x, "post_attention_layernorm").As("ffn_in")
		if slices.Contains(dense, index) || (index+1)%c.Count("decoder_sparse_step") != 0 {
			return x.Add(gatedFFN(b, h, c.Inner, c.Flag("mlp_bias")).As("ffn_out"))
		}
		return x.Add(mixture(b, h).As("ffn_out"))
	})
	return b.Unembed(rmsNorm(b, x, "norm"))
}

// mixture sums the outputs of the K best of E experts, each times its share.
func mixture(b *nn.Builder, x nn.Value) nn.Value {
	c, block := b.Config(), "mlp"
	if b.Has("block_sparse_moe.gate.weight") {
		block = "block_sparse_moe"
	}
	experts, inner := c.Count("num_experts"), c.Inner
	if c.Has("moe_intermediate_size") {
		inner = c.Count("moe_intermediate_size")
	}
	logits := x.Router(block+".gate", false, experts).As("router_logits") // [E]
	ids := logits.TopK(c.Count("num_experts_per_tok")).As("expert_ids")   // [K]
	shares := logits.Softmax().Gather(ids)
	if c.Flag("norm_topk_prob") {
		shares = logits.Gather(ids).Softmax()
	}
	return shares.As("expert_weights").MatMul(chosenExperts(b, x, ids, block+".experts", experts, inner))
}
