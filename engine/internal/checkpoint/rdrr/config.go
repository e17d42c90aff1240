package rdrr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
)

// family is what a model type of transformers always does, and a manifest states as settings.
type family struct {
	modelType                      string
	gemma, normOffset, rotatesPart bool
}

// find returns the first by name of the language model's tensors whose name ends so.
func (m *manifest) find(suffix string) (found tensor, ok bool) {
	first := ""
	for name, t := range m.Tensors {
		otherPart := slices.ContainsFunc([]string{"vision", "visual", "audio", "mtp."}, func(part string) bool { return strings.Contains(name, part) })
		if strings.HasSuffix(name, suffix) && !otherPart && (!ok || name < first) {
			first, found, ok = name, t, true
		}
	}
	return found, ok
}

func (m *manifest) has(suffix string) bool {
	_, ok := m.find(suffix)
	return ok
}

// family goes by the tensors, because a manifest does not name its architecture.
func (m *manifest) family() family {
	sandwiched, normsQueries := m.has(".pre_feedforward_layernorm.weight"), m.has(".q_norm.weight")
	switch {
	case m.has(".linear_attn.A_log"):
		return family{modelType: "qwen3_5_text", normOffset: true, rotatesPart: true}
	case m.has(".operator_norm.weight"):
		return family{modelType: "lfm2"}
	case m.has(".layer_scalar"):
		return family{modelType: "gemma4_text", gemma: true, rotatesPart: true}
	case sandwiched && normsQueries:
		return family{modelType: "gemma3_text", gemma: true, normOffset: true}
	case sandwiched:
		return family{modelType: "gemma2", gemma: true, normOffset: true}
	case m.MoEConfig != nil && normsQueries:
		return family{modelType: "qwen3_moe"}
	case m.MoEConfig != nil:
		return family{modelType: "mixtral"}
	case normsQueries:
		return family{modelType: "qwen3"}
	case m.has(".q_proj.bias") && !m.has(".o_proj.bias"):
		return family{modelType: "qwen2"}
	case m.Inference.Attention.SlidingWindow > 0:
		return family{modelType: "mistral"}
	}
	return family{modelType: "llama"}
}

func (m *manifest) describeText(model *foreign.Model) error {
	a, in := m.Architecture, m.Inference
	if in == nil {
		return errors.New("it has no inference block; convert the model again with a later Doppler")
	}
	if min(a.NumLayers, a.HiddenSize, a.IntermediateSize, a.NumAttentionHeads, a.NumKeyValueHeads, a.HeadDim, a.VocabSize, a.MaxSeqLen) < 1 || a.NumLayers > foreign.MaxLayers {
		return fmt.Errorf("its architecture needs positive numLayers (at most %d), hiddenSize, intermediateSize, numAttentionHeads, numKeyValueHeads, headDim, vocabSize and maxSeqLen", foreign.MaxLayers)
	}
	f := m.family()
	if err := m.checkSettings(f); err != nil {
		return err
	}
	model.Config = foreign.Object{
		"model_type": f.modelType, "num_hidden_layers": a.NumLayers, "hidden_size": a.HiddenSize, "intermediate_size": a.IntermediateSize,
		"num_attention_heads": a.NumAttentionHeads, "num_key_value_heads": a.NumKeyValueHeads, "head_dim": a.HeadDim,
		"vocab_size": a.VocabSize, "max_position_embeddings": a.MaxSeqLen, "rms_norm_eps": in.Normalization.RMSNormEps,
		"tie_word_embeddings": in.Output.TieWordEmbeddings || m.ModelType == "embedding", "eos_token_id": m.EndTokens,
		"attention_bias": m.has(".o_proj.bias"), "mlp_bias": m.has(".down_proj.bias"), "layer_pipeline": in.Pipeline,
		"rope_parameters": m.rope(f, false),
	}
	activationKey, activation := "hidden_act", in.FFN.Activation
	if f.gemma {
		activationKey = "hidden_activation"
	}
	model.Config[activationKey] = cmp.Or(map[string]string{"gelu": "gelu_pytorch_tanh", "geglu": "gelu_pytorch_tanh", "swiglu": "silu"}[activation], activation)
	maps.Copy(model.Config, m.familySettings(f))
	if err := m.describeLayers(f, model); err != nil {
		return err
	}
	m.describePooling(model)
	m.warnOfKnownFaults(f, model)
	return nil
}

// checkSettings refuses a manifest that asks for what its family does not compute.
func (m *manifest) checkSettings(f family) error {
	in, headSize := m.Inference, float64(m.Architecture.HeadDim)
	if scalar := in.Attention.QueryPreAttnScalar; scalar != headSize && math.Abs(scalar-math.Sqrt(headSize)) < 1e-3 {
		return fmt.Errorf("inference.attention.queryPreAttnScalar is %v, the square root of headDim. Scores are divided by its "+
			"root, so it should be %v: an old converter wrote this; convert the model again", scalar, headSize)
	}
	gemma4, scale := f.modelType == "gemma4_text", in.Output.EmbeddingScale
	scalar := headSize
	if gemma4 {
		scalar = 1
	}
	for _, setting := range []struct {
		key  string
		fits bool
	}{
		{"attention.queryPreAttnScalar", in.Attention.QueryPreAttnScalar == scalar || f.gemma && !gemma4},
		{"attention.attnLogitSoftcapping", in.Attention.AttnLogitSoftcapping == 0 || f.modelType == "gemma2"},
		{"attention.causal", isOn(in.Attention.Causal) || f.modelType == "gemma3_text"},
		{"attention.valueNorm", in.Attention.ValueNorm == gemma4},
		{"normalization.rmsNormWeightOffset", in.Normalization.RMSNormWeightOffset == f.normOffset},
		{"ffn.activation", in.FFN.Activation != "" && (f.modelType != "lfm2" || in.FFN.Activation == "silu")},
		{"ffn.gatedActivation", isOn(in.FFN.GatedActivation)},
		{"ffn.swigluLimit", in.FFN.SwiGLULimit == 0},
		{"rope.ropeInterleaved", !in.RoPE.RopeInterleaved},
		{"rope.ropeFrequencyBaseDim", in.RoPE.RopeFrequencyBaseDim == 0 || in.RoPE.RopeFrequencyBaseDim == cmp.Or(m.Architecture.GlobalHeadDim, m.Architecture.HeadDim)},
		{"rope.ropeLocalFrequencyBaseDim", in.RoPE.RopeLocalFrequencyBaseDim == 0 || in.RoPE.RopeLocalFrequencyBaseDim == m.Architecture.HeadDim},
		{"output.finalLogitSoftcapping", in.Output.FinalLogitSoftcapping == 0 || f.gemma},
		{"output.scaleEmbeddings", in.Output.ScaleEmbeddings == f.gemma},
		{"output.embeddingScale", scale == 0 || scale == 1 && !f.gemma},
		{"output.logitInputScale", cmp.Or(in.Output.LogitInputScale, 1) == 1},
		{"layerPattern.residualBranchScale", cmp.Or(in.LayerPattern.ResidualBranchScale, 1) == 1},
	} {
		if !setting.fits {
			return fmt.Errorf("its tensors are those of a %s model, but inference.%s is not as that model has it; "+
				"it is another architecture, which is not supported, or the manifest is wrong", f.modelType, setting.key)
		}
	}
	if m.MoEConfig != nil && cmp.Or(m.MoEConfig.ExpertFormat, "mixtral") != "mixtral" {
		return fmt.Errorf("moeConfig.expertFormat is %q, and only mixtral is supported", m.MoEConfig.ExpertFormat)
	}
	return nil
}

func isOn(setting *bool) bool { return setting == nil || *setting }

// rope returns the rope_parameters of the global layers, or of the local ones.
func (m *manifest) rope(f family, local bool) foreign.Object {
	r := m.Inference.RoPE
	if local && r.RopeLocalTheta != 0 {
		r.RopeTheta, r.RopeScalingType, r.RopeScalingFactor = r.RopeLocalTheta, r.RopeLocalScalingType, r.RopeLocalScalingFactor
		r.YarnBetaFast, r.YarnBetaSlow, r.YarnOriginalMaxPos = r.RopeLocalYarnBetaFast, r.RopeLocalYarnBetaSlow, r.RopeLocalYarnOriginalMaxPos
		r.PartialRotaryFactor, r.RopeFrequencyBaseDim = r.RopeLocalPartialRotaryFactor, r.RopeLocalFrequencyBaseDim
	}
	rope := foreign.Object{
		"rope_type": cmp.Or(r.RopeScalingType, "default"), "rope_theta": r.RopeTheta,
		"beta_fast": r.YarnBetaFast, "beta_slow": r.YarnBetaSlow, "original_max_position_embeddings": r.YarnOriginalMaxPos,
	}
	if r.RopeScalingType != "" {
		rope["factor"] = r.RopeScalingFactor
	}
	if f.rotatesPart {
		rope["partial_rotary_factor"] = cmp.Or(r.PartialRotaryFactor, 1)
		if r.RopeFrequencyBaseDim != 0 && r.RopeScalingType == "" { // the frequencies are those of the whole head
			rope["rope_type"] = "proportional"
		}
		if r.MropeSection != nil {
			rope["mrope_section"] = r.MropeSection
		}
	}
	maps.DeleteFunc(rope, func(key string, value any) bool { return key != "rope_theta" && value == 0.0 })
	return rope
}

func (m *manifest) familySettings(f family) foreign.Object {
	a, in := m.Architecture, m.Inference
	settings := foreign.Object{}
	if f.gemma {
		settings["query_pre_attn_scalar"], settings["final_logit_softcapping"] = in.Attention.QueryPreAttnScalar, in.Output.FinalLogitSoftcapping
		settings["rope_parameters"] = foreign.Object{foreign.FullAttention: m.rope(f, false), foreign.SlidingAttention: m.rope(f, true)}
	}
	if m.MoEConfig != nil {
		settings["num_experts"], settings["num_experts_per_tok"], settings["norm_topk_prob"] = m.MoEConfig.NumExperts, m.MoEConfig.NumExpertsPerToken, true
		settings["top_k_experts"], settings["enable_moe_block"] = m.MoEConfig.NumExpertsPerToken, true
		if down, ok := m.find(".experts.0.down_proj.weight"); ok {
			settings["moe_intermediate_size"] = down.columns()
		} else if down, ok := m.find(".experts.down_proj"); ok {
			settings["moe_intermediate_size"] = down.columns()
		}
	}
	switch f.modelType {
	case "gemma2":
		settings["attn_logit_softcapping"], settings["rope_parameters"] = in.Attention.AttnLogitSoftcapping, m.rope(f, false)
	case "gemma3_text":
		settings["use_bidirectional_attention"] = !isOn(in.Attention.Causal)
	case "gemma4_text":
		maps.Copy(settings, foreign.Object{
			"global_head_dim": cmp.Or(a.GlobalHeadDim, a.HeadDim), "num_global_key_value_heads": cmp.Or(a.NumGlobalKeyValueHeads, a.NumKeyValueHeads),
			"attention_k_eq_v": a.NumGlobalKeyValueHeads != 0, "num_kv_shared_layers": a.NumKVSharedLayers, "use_double_wide_mlp": in.FFN.UseDoubleWideMLP,
			"hidden_size_per_layer_input": a.HiddenSizePerLayerInput, "vocab_size_per_layer_input": cmp.Or(a.VocabSizePerLayerInput, a.VocabSize),
		})
	case "lfm2":
		filter, _ := m.find(".conv.conv.weight")
		maps.Copy(settings, foreign.Object{
			"norm_eps": in.Normalization.RMSNormEps, "block_auto_adjust_ff_dim": false,
			"conv_L_cache": filter.columns(), "conv_bias": m.has(".conv.conv.bias"),
		})
	case "qwen3_5_text":
		maps.Copy(settings, foreign.Object{
			"linear_num_key_heads": a.LinearNumKeyHeads, "linear_key_head_dim": a.LinearKeyHeadDim, "linear_conv_kernel_dim": a.LinearConvKernelDim,
			"linear_num_value_heads": a.LinearNumValueHeads, "linear_value_head_dim": a.LinearValueHeadDim,
		})
	}
	return settings
}

func (m *manifest) describeLayers(f family, model *foreign.Model) error {
	pattern, window := m.Inference.LayerPattern, m.Inference.Attention.SlidingWindow
	sliding := func(is func(layer int) bool) []string {
		return foreign.LayerTypes(m.Architecture.NumLayers, foreign.SlidingAttention, is)
	}
	// Local layers without a window still rotate in their own way, so they get a window that hides nothing.
	model.Config["sliding_window"] = cmp.Or(window, 2*m.Architecture.MaxSeqLen)
	switch parity := slices.Index([]string{"even", "odd"}, pattern.GlobalPattern); {
	case pattern.Type == "uniform" && window == 0 && f.modelType == "gemma3_text":
		model.Config["sliding_window_pattern"] = 1 // unlike a list, this lets the user mend a wrong manifest
	case pattern.Type == "uniform":
		model.Config["layer_types"] = sliding(func(int) bool { return window > 0 })
	case pattern.Type == "alternating" && parity >= 0:
		model.Config["layer_types"] = sliding(func(i int) bool { return i%2 != parity })
	case pattern.Type == "every_n" && pattern.Period > 0:
		model.Config["layer_types"] = sliding(func(i int) bool { return (i-pattern.Offset)%pattern.Period != 0 })
	case pattern.Type == "custom" && pattern.LayerTypes != nil:
		model.Config["layer_types"] = pattern.LayerTypes
	default:
		return fmt.Errorf("inference.layerPattern has type %q; it must be uniform, alternating with a globalPattern of even or odd, "+
			"every_n with a period, or custom with layerTypes", pattern.Type)
	}
	return nil
}

func (m *manifest) describePooling(model *foreign.Model) {
	p := m.Inference.Output.EmbeddingPostprocessor
	if p == nil && m.ModelType == "embedding" {
		p = &postprocessor{PoolingMode: "mean", Normalize: "l2"}
		before := len(m.Tensors)
		maps.DeleteFunc(m.Tensors, func(name string, _ tensor) bool { return strings.HasPrefix(name, "embedding_postprocessor.") })
		if len(m.Tensors) < before {
			model.Warn("its manifest has no embeddingPostprocessor, so its dense heads go unused and its embeddings are not those of the released model")
		}
	}
	if p == nil {
		return
	}
	dense := []foreign.Object{}
	for _, projection := range p.Projections {
		dense = append(dense, foreign.Object{"weight": projection.WeightTensor, "bias": projection.BiasTensor, "activation": projection.Activation})
	}
	mode := p.PoolingMode
	if mode == "last" {
		mode = "lasttoken"
	}
	model.Config["pooling"] = foreign.Object{"mode": mode, "include_prompt": isOn(p.IncludePrompt), "normalize": p.Normalize != "", "dense": dense}
}

// warnOfKnownFaults knows the mistakes of Doppler's presets, which its converter copies into manifests.
func (m *manifest) warnOfKnownFaults(f family, model *foreign.Model) {
	const gemma3Period = 6
	in := m.Inference
	switch {
	case f.modelType != "gemma3_text" || in.Attention.SlidingWindow != 0 || m.Architecture.NumLayers < gemma3Period:
	case isOn(in.Attention.Causal):
		advice := `Config("sliding_window", 512)`
		if m.Architecture.NumAttentionHeads > 4 { // 4B and larger
			advice = `Config("sliding_window", 1024), Config("rope_scaling", map[string]any{"rope_type": "linear", "factor": 8})`
		}
		model.Warn(`this Gemma 3 manifest is known to be wrong: it has no sliding window and no local RoPE base. It runs as written; `+
			`for the released model add %s, Config("sliding_window_pattern", 6), Config("rope_local_base_freq", 10000)`, advice)
	default:
		model.Warn("this EmbeddingGemma manifest has no sliding window, unlike the released model. It runs as written")
	}
	if !f.rotatesPart && (in.Attention.AttentionOutputGate || cmp.Or(in.RoPE.PartialRotaryFactor, 1) != 1) {
		model.Warn("its manifest asks for an attention gate or a partial rotation, which a %s model does not have; both are ignored, "+
			"and its ropeTheta of %v may be wrong too", f.modelType, in.RoPE.RopeTheta)
	}
}
