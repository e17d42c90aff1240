package arch

import "github.com/dopplernb/dopplernb/engine/internal/graph"

// bert is the encoder of Devlin et al. 2018. Every token sees the whole text, and each norm follows its residual sum.
func bert(b *builder) {
	if b.pipeline != nil {
		fail("a layer pipeline rearranges pre-norm layers, and %s norms after each block", b.Name)
	}
	b.Bidirectional()
	b.readDimensions()

	tokens, _ := b.embed("embeddings.word_embeddings.weight", 1)
	segments := b.store.get("embeddings.token_type_embeddings.weight", Small, b.config.count("type_vocab_size"), b.Width)
	x := b.AddVector(tokens.As("token_embed"), segments.RowRange(0, 1).Reshaped(b.Width)) // a lone text is all of the first segment
	x = b.Add(x, b.positions("embeddings.position_embeddings.weight", b.ContextLength))
	x = b.normed(x, b.layerNorm("embeddings.LayerNorm", b.Width), site{"embed_out", "embed_norm"})

	x = b.eachLayer(x, func(x *graph.Node) *graph.Node {
		a := b.attention()
		a.q = a.loadInput("attention.self.query", "q_proj", b.Heads, true)
		a.k = a.loadInput("attention.self.key", "k_proj", b.Heads, true)
		a.v = a.loadInput("attention.self.value", "v_proj", b.Heads, true)
		a.loadOutput("attention.output.dense", true)
		ffn := b.biasedFFN("intermediate.dense", "output.dense")

		x = b.Add(x, a.apply(b.Alias(x, "post_input_norm"))).As("attn_sum").For("attn_residual")
		x = b.normed(x, b.layerNorm("attention.output.LayerNorm", b.Width), site{"post_attn", "post_attn_norm"})
		x = b.Add(x, ffn(b.Alias(x, "ffn_in"), x)).As("ffn_sum").For("ffn_residual")
		return b.Norm(x, *b.layerNorm("output.LayerNorm", b.Width)).For("post_ffn_norm")
	})
	b.finish(b.Alias(b.Alias(x, PreFinalNorm), FinalNorm), nil, 0) // the last layer has already normed it
}
