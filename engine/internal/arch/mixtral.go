package arch

import (
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// mixtral is a Llama whose feed-forward blocks are mixtures of experts (Jiang et al. 2024): a router scores them all,
// and each token runs only its best few. Qwen3-MoE may keep some layers dense, and leave the shares unnormalised.
func mixtral(b *builder) {
	c := b.config
	b.Experts, b.ExpertsPerToken = c.count("num_experts"), c.count("num_experts_per_tok")
	var dense []int
	c.decode("mlp_only_layers", &dense)

	llamaWith(b, llamaChanges{route: func(l *layer) {
		l.routes = !slices.Contains(dense, b.index) && (b.index+1)%c.count("decoder_sparse_step") == 0
		if !l.routes {
			return
		}
		block := "mlp."
		if b.store.has("block_sparse_moe.gate.weight") {
			block = "block_sparse_moe."
		}
		m := b.mixture(block+"gate", block+"experts.", c.countOr("moe_intermediate_size", b.Inner))
		m.Normalise = c.flag("norm_topk_prob")
		l.ffn = func(x, _ *graph.Node) *graph.Node { return m.apply(x, x).As("ffn_out") }
	}})
}
