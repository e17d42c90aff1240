package arch

// gpt2 is the decoder of Radford et al. 2019: learned positions, layer norms, and a bias on every product.
func gpt2(b *builder) {
	c := b.config
	b.readDimensions()
	b.adapters.inOut = true

	tokens, head := b.embed("wte.weight", 1)
	x := b.Add(tokens.As("token_embed"), b.positions("wpe.weight", b.ContextLength)).As("embed_out")
	x = b.decoderLayers(x, func(index int) layer {
		a := b.attention()
		qkv := b.conv1D("attn.c_attn", "qkv_proj", 3*b.Width, b.Width).split("q_proj", "k_proj", "v_proj")
		a.q, a.k, a.v, a.o = qkv[0], qkv[1], qkv[2], b.conv1D("attn.c_proj", "o_proj", b.Width, b.Width)
		if !c.flag("scale_attn_weights") {
			a.Scale = 1
		}
		if c.flag("scale_attn_by_inverse_layer_idx") {
			a.Scale /= float32(index + 1)
		}
		return layer{
			inputNorm: b.layerNorm("ln_1", b.Width),
			mixer:     a.apply,
			ffnNorm:   b.layerNorm("ln_2", b.Width),
			ffn:       b.plainFFN(b.conv1D("mlp.c_fc", "up_proj", b.Inner, b.Width), b.conv1D("mlp.c_proj", "down_proj", b.Width, b.Inner)),
		}
	})
	b.unembed(x, b.layerNorm("ln_f", b.Width), head, 0)
}

// conv1D loads one of GPT-2's linear modules, which transformers stores as [in, out], and GGUF as [out, in].
func (b *builder) conv1D(module, role string, out, in int) projection {
	switch b.config.text("linear_layout") {
	case "out_in":
		return b.projection(module, role, out, in, true)
	case "in_out":
	default:
		b.config.refuse("linear_layout", "in_out or out_in")
	}
	weight := b.store.getTransposed(module+".weight", out, in)
	return b.adapt(module, projection{role: role, weight: weight, bias: b.store.get(module+".bias", Small, out)})
}
