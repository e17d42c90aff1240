"""The tiny models that generate.py writes. Each has awkward sizes, and settings that change its numbers."""

from dataclasses import dataclass, field
from typing import Any

VOCABULARY = 67
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 18,
    "intermediate_size": 21,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
}
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"


@dataclass
class Case:
    """A config.json, as it is written, and how the checkpoint beside it is stored."""

    architecture: str
    config: dict[str, Any]
    dtype: str = "bfloat16"
    # Whether transformers rewrites config.json in its own spelling. Otherwise it keeps that of released models.
    respelled: bool = False
    # How a tied head is stored: "table", "head", "both", or "differing".
    tied: str = "table"
    stacked_experts: bool = False
    # sentence-transformers modules: a pooling config, then the outputs and activations of dense heads.
    pooling: dict[str, Any] | None = None
    dense: list[tuple[int, str]] = field(default_factory=list)


def sized(model_type: str, **settings: Any) -> dict[str, Any]:
    return {"model_type": model_type, **SIZES, **settings}


GEMMA = {"head_dim": 10, "query_pre_attn_scalar": 7, "sliding_window": 5}
GEMMA4 = {
    "head_dim": 6,
    "global_head_dim": 20,
    "sliding_window": 5,
    "final_logit_softcapping": 3.0,
    "rope_parameters": {
        SLIDING: {"rope_type": "default", "rope_theta": 50.0},
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 900.0},
    },
}
GPT2 = {"model_type": "gpt2", "vocab_size": VOCABULARY, "n_embd": 15, "n_head": 3, "n_layer": 2, "n_positions": 160}
NEOX = {"hidden_size": 24, "num_key_value_heads": None}
QWEN35 = {
    "head_dim": 24,
    "linear_num_key_heads": 3,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 5,
    "linear_value_head_dim": 7,
    "linear_conv_kernel_dim": 4,
    "rms_norm_eps": 0.003,  # keeps the norm of a small head from magnifying rounding errors
    "num_hidden_layers": 3,
}

CASES = {
    "llama": Case(
        "LlamaForCausalLM",
        sized("llama", hidden_size=30, num_attention_heads=5, rope_theta=500.0, tie_word_embeddings=True),
    ),
    "llama3": Case(
        "LlamaForCausalLM",
        sized(
            "llama",
            head_dim=14,
            rms_norm_eps=0.01,
            rope_theta=500.0,
            rope_scaling={
                "rope_type": "llama3",
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 64,
            },
            tie_word_embeddings=True,
        ),
        dtype="float16",
        respelled=True,
        tied="head",
    ),
    "llama_linear": Case(
        "LlamaForCausalLM",
        sized(
            "llama",
            num_key_value_heads=None,
            rope_scaling={"type": "linear", "factor": 2.5},
            attention_bias=True,
            mlp_bias=True,
            hidden_act="relu",
            tie_word_embeddings=True,
        ),
        dtype="float32",
        tied="differing",
    ),
    "mistral": Case(
        "MistralForCausalLM",
        sized("mistral", num_attention_heads=6, num_key_value_heads=2, head_dim=6, sliding_window=5),
    ),
    "qwen2": Case(
        "Qwen2ForCausalLM",
        sized(
            "qwen2",
            hidden_size=30,
            rope_theta=100.0,
            rope_scaling={"type": "yarn", "factor": 16.0, "original_max_position_embeddings": 128},
            use_sliding_window=True,
            sliding_window=7,
            max_window_layers=1,
        ),
    ),
    "qwen3": Case(
        "Qwen3ForCausalLM",
        sized("qwen3", head_dim=16, rope_theta=1e6, sliding_window=3, max_window_layers=0, tie_word_embeddings=True),
        tied="both",
    ),
    "qwen3_yarn": Case(
        "Qwen3ForCausalLM",
        sized(
            "qwen3",
            head_dim=14,
            attention_bias=True,
            rope_parameters={
                "rope_type": "yarn",
                "rope_theta": 200.0,
                "factor": 32.0,
                "original_max_position_embeddings": 64,
                "beta_fast": 6.0,
                "beta_slow": 0.5,
                "mscale": 1.5,
                "mscale_all_dim": 0.5,
                "truncate": False,
            },
        ),
        respelled=True,
    ),
    "gpt2": Case("GPT2LMHeadModel", GPT2, dtype="float32"),
    "gpt2_scaled": Case(
        "GPT2LMHeadModel",
        {**GPT2, "n_inner": 21, "scale_attn_by_inverse_layer_idx": True, "scale_attn_weights": False},
        respelled=True,
    ),
    "gemma2": Case(
        "Gemma2ForCausalLM", sized("gemma2", **GEMMA, attn_logit_softcapping=2.0, final_logit_softcapping=3.0)
    ),
    "gemma3": Case(
        "Gemma3ForCausalLM",
        sized(
            "gemma3_text",
            **GEMMA,
            num_hidden_layers=3,
            sliding_window_pattern=3,
            rope_theta=900.0,
            rope_local_base_freq=50.0,
            rope_scaling={"rope_type": "linear", "factor": 8.0},
        ),
    ),
    "gemma3_multimodal": Case(
        "Gemma3ForConditionalGeneration",
        {
            "model_type": "gemma3",
            "text_config": sized(
                "gemma3_text", **GEMMA, layer_types=[FULL, SLIDING], rope_scaling={"rope_type": "linear", "factor": 8.0}
            ),
            "vision_config": {
                "model_type": "siglip_vision_model",
                "hidden_size": 4,
                "intermediate_size": 4,
                "num_hidden_layers": 1,
                "num_attention_heads": 1,
                "image_size": 4,
                "patch_size": 2,
                "vision_use_head": False,
            },
            "mm_tokens_per_image": 4,
        },
        respelled=True,
    ),
    "gemma4": Case(
        "Gemma4ForConditionalGeneration",
        {
            "model_type": "gemma4",
            "text_config": sized(
                "gemma4_text",
                **GEMMA4,
                num_hidden_layers=5,
                layer_types=[SLIDING, FULL, SLIDING, SLIDING, FULL],
                num_kv_shared_layers=2,
                use_double_wide_mlp=True,
                hidden_size_per_layer_input=7,
                vocab_size_per_layer_input=VOCABULARY,
            ),
        },
    ),
    "gemma4_experts": Case(
        "Gemma4ForCausalLM",
        sized(
            "gemma4_text",
            **GEMMA4,
            num_attention_heads=6,
            num_key_value_heads=3,
            num_global_key_value_heads=2,
            attention_k_eq_v=True,
            layer_types=[SLIDING, FULL],
            hidden_size_per_layer_input=0,
            enable_moe_block=True,
            num_experts=5,
            top_k_experts=2,
            moe_intermediate_size=7,
        ),
        respelled=True,
    ),
    "gemma4_unified": Case(
        "Gemma4UnifiedForConditionalGeneration",
        {"model_type": "gemma4_unified", "text_config": sized("gemma4_unified_text", **GEMMA4, attention_k_eq_v=True)},
    ),
    "lfm2": Case(
        "Lfm2ForCausalLM",
        sized("lfm2", num_hidden_layers=3, full_attn_idxs=[1], block_ff_dim=29, block_multiple_of=7, conv_bias=True),
    ),
    "qwen3_5": Case(
        "Qwen3_5ForConditionalGeneration",
        {
            "model_type": "qwen3_5",
            "tie_word_embeddings": True,
            "text_config": sized(
                "qwen3_5_text",
                **QWEN35,
                layer_types=[LINEAR, FULL, LINEAR],
                attn_output_gate=True,
                tie_word_embeddings=True,
                rope_parameters={
                    "rope_type": "default",
                    "rope_theta": 100.0,
                    "partial_rotary_factor": 0.5,
                    "mrope_interleaved": True,
                    "mrope_section": [3, 2, 1],
                },
            ),
            "vision_config": {
                "depth": 1,
                "hidden_size": 4,
                "intermediate_size": 4,
                "num_heads": 1,
                "out_hidden_size": 18,
                "patch_size": 2,
                "num_position_embeddings": 4,
            },
        },
    ),
    "mixtral": Case("MixtralForCausalLM", sized("mixtral", intermediate_size=11, num_local_experts=5)),
    "qwen3_moe": Case(
        "Qwen3MoeForCausalLM",
        sized(
            "qwen3_moe",
            head_dim=10,
            num_experts=7,
            num_experts_per_tok=3,
            moe_intermediate_size=9,
            mlp_only_layers=[0],
        ),
    ),
    "qwen3_moe_stacked": Case(
        "Qwen3MoeForCausalLM",
        sized(
            "qwen3_moe",
            num_experts=7,
            num_experts_per_tok=3,
            moe_intermediate_size=9,
            decoder_sparse_step=2,
            norm_topk_prob=True,
        ),
        respelled=True,
        stacked_experts=True,
    ),
    "gpt_neox": Case(
        "GPTNeoXForCausalLM", sized("gpt_neox", **NEOX, rotary_pct=0.5, rotary_emb_base=300), dtype="float16"
    ),
    "gpt_neox_serial": Case(
        "GPTNeoXForCausalLM",
        sized("gpt_neox", **NEOX, use_parallel_residual=False, attention_bias=False, hidden_act="gelu_fast"),
        respelled=True,
    ),
    "phi3": Case("Phi3ForCausalLM", sized("phi3", rope_theta=400.0, sliding_window=6)),
    "phi3_long": Case(
        "Phi3ForCausalLM",
        sized(
            "phi3",
            hidden_size=24,
            partial_rotary_factor=0.75,
            rope_theta=90.0,
            original_max_position_embeddings=30,
            rope_scaling={"type": "longrope", "short_factor": [1.0, 1.3, 1.9], "long_factor": [1.5, 4.0, 11.0]},
            tie_word_embeddings=True,
        ),
    ),
    "olmo2": Case("Olmo2ForCausalLM", sized("olmo2", hidden_size=24, num_attention_heads=4, num_key_value_heads=2)),
    "granite": Case(
        "GraniteForCausalLM",
        sized(
            "granite",
            embedding_multiplier=3.0,
            attention_multiplier=0.2,
            residual_multiplier=0.6,
            logits_scaling=2.5,
            tie_word_embeddings=True,
        ),
    ),
    "bert": Case(
        "BertModel",
        sized("bert", hidden_size=15, num_key_value_heads=None, max_position_embeddings=64),
        dtype="float32",
        pooling={"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False},
    ),
    "embeddinggemma": Case(
        "Gemma3TextModel",
        sized(
            "gemma3_text", **{**GEMMA, "sliding_window": 8}, sliding_window_pattern=2, use_bidirectional_attention=True
        ),
        pooling={"pooling_mode": "mean"},
        dense=[(25, "torch.nn.modules.activation.Tanh"), (11, "torch.nn.modules.linear.Identity")],
    ),
    "qwen3_embedding": Case("Qwen3Model", sized("qwen3", head_dim=10), pooling={"pooling_mode_lasttoken": True}),
}

# PEFT's settings for each adapter. The part of a name before the hyphen is the model that it adapts.
ADAPTERS: dict[str, dict[str, Any]] = {
    "llama-all": {"r": 3, "lora_alpha": 5, "target_modules": "all-linear"},
    "qwen3_5-stabilised": {
        "r": 2,
        "lora_alpha": 1,
        "use_rslora": True,
        "target_modules": ["q_proj", "in_proj_qkv", "out_proj", "down_proj"],
        "rank_pattern": {"down_proj": 5},
        "alpha_pattern": {"layers.2.mlp.down_proj": 3, "down_proj": 2},
    },
    "gpt2-fused": {"r": 2, "lora_alpha": 3, "target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True},
}
