package families

import "github.com/dopplernb/dopplernb/engine/nn"

// rmsNorm is an RMS norm with a learned scale.
func rmsNorm(b *nn.Builder, x nn.Value, module string) nn.Value {
	return x.RMSNorm(b.Config().Number("rms_norm_eps")).Mul(b.Weight(module+".weight", x.Size()))
}

// offsetNorm is an RMS norm that multiplies by one plus its weight.
func offsetNorm(b *nn.Builder, x nn.Value, module string) nn.Value {
	return x.RMSNorm(b.Config().Number("rms_norm_eps")).Mul(b.Weight(module+".weight", x.Size()).Add(1))
}

// layerNorm is a norm that takes the mean away, with a learned scale and bias.
func layerNorm(b *nn.Builder, x nn.Value, module string) nn.Value {
	scale, bias := module+".weight", module+".bias"
	if b.Has(module + ".gamma") { // checkpoints that came from TensorFlow
		scale, bias = module+".gamma", module+".beta"
	}
	return x.LayerNorm(b.Config().Number("layer_norm_eps")).Mul(b.Weight(scale, x.Size())).Add(b.Weight(bias, x.Size()))
}

// gatedFFN is down(activation(gate(x)) × up(x)), of Shazeer 2020.
func gatedFFN(b *nn.Builder, x nn.Value, inner int, biased bool) nn.Value {
	gate := x.Linear("mlp.gate_proj", biased, inner).As("ffn_gate")
	up := x.Linear("mlp.up_proj", biased, inner).As("ffn_up")
	return gate.Activate(b.Config().Activation).Mul(up).As("ffn_act").Linear("mlp.down_proj", biased, x.Size())
}

// plainFFN is down(activation(up(x))), with biases.
func plainFFN(b *nn.Builder, x nn.Value, up, down string) nn.Value {
	c := b.Config()
	return x.Linear(up, true, c.Inner).As("ffn_up").Activate(c.Activation).As("ffn_act").Linear(down, true, c.Width)
}

// chosenExperts runs x [W] through the K gated blocks that ids chooses, and gives [K, W].
func chosenExperts(b *nn.Builder, x, ids nn.Value, block string, experts, inner int) nn.Value {
	gateName, upName, downName := "gate_proj", "up_proj", "down_proj"
	if b.Has(block + ".0.w1.weight") {
		gateName, upName, downName = "w1", "w3", "w2"
	}
	var gate, up nn.Value // [K, inner]
	if b.Has(block + ".gate_up_proj") {
		both := x.ExpertLinear(ids, block+".*.gate_up_proj", experts, 2*inner).As("expert_gate_up")
		gate, up = both.Slice(0, inner), both.Slice(inner, 2*inner)
	} else {
		gate = x.ExpertLinear(ids, block+".*."+gateName, experts, inner)
		up = x.ExpertLinear(ids, block+".*."+upName, experts, inner)
	}
	hidden := gate.As("expert_gate").Activate(b.Config().Activation).Mul(up.As("expert_up")).As("expert_act")
	return hidden.ExpertLinear(ids, block+".*."+downName, experts, x.Size()).As("expert_out")
}

// allButEvery picks all layers but the last of each period, whose length a key of the config gives.
func allButEvery(c *nn.Config, key string) func(index int) bool {
	return func(index int) bool { return (index+1)%c.Count(key) != 0 }
}

// window is the number of tokens that a layer of some type sees, or zero for all.
func window(c *nn.Config, layerType string) int {
	if layerType == "sliding_attention" {
		return c.Count("sliding_window")
	}
	return 0
}
