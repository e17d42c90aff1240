"""Writes, for a released model of each family, its config and the tensors that transformers saves for it.

The configs are typed in, not downloaded. Models with experts are cut to two layers, and a pooler or tower that
is not run is left out. A # in a name stands for each of the entry's layers, and a second one for each expert.
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

SLIDING, FULL = "sliding_attention", "full_attention"


def sizes(layers: int, width: int, inner: int, heads: int, cache_heads: int, vocabulary: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": cache_heads,
        "vocab_size": vocabulary,
    }


def model(architecture: str, model_type: str, **settings: Any) -> dict[str, Any]:
    return {"architectures": [architecture], "model_type": model_type, **settings}


GEMMA3 = {"head_dim": 256, "sliding_window": 512, "rope_theta": 1e6, "rope_local_base_freq": 1e4}
GEMMA4 = {"model_type": "gemma4_text", "head_dim": 256, "global_head_dim": 512, "final_logit_softcapping": 30.0}
QWEN3 = {"head_dim": 128, "rope_theta": 1e6}

MODELS = {
    "minilm-l6": model("BertModel", "bert", **sizes(6, 384, 1536, 12, 12, 30522)),
    "gemma-2-2b": model("Gemma2ForCausalLM", "gemma2", **sizes(26, 2304, 9216, 8, 4, 256000), head_dim=256),
    "gemma-3-270m": model("Gemma3ForCausalLM", "gemma3_text", **sizes(18, 640, 2048, 4, 1, 262144), **GEMMA3),
    "embeddinggemma-300m": model(
        "Gemma3TextModel",
        "gemma3_text",
        **sizes(24, 768, 1152, 3, 1, 262144),
        **GEMMA3,
        use_bidirectional_attention=True,
    ),
    "gemma-4-e2b": model(
        "Gemma4ForConditionalGeneration",
        "gemma4",
        text_config={
            **GEMMA4,
            **sizes(35, 1536, 6144, 8, 1, 262144),
            "layer_types": ([SLIDING] * 4 + [FULL]) * 7,
            "sliding_window": 512,
            "num_kv_shared_layers": 20,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 256,
        },
    ),
    "gemma-4-26b-a4b": model(
        "Gemma4ForConditionalGeneration",
        "gemma4",
        text_config={
            **GEMMA4,
            **sizes(2, 2816, 2112, 16, 8, 262144),
            "layer_types": [SLIDING, FULL],
            "sliding_window": 1024,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 2,
            "hidden_size_per_layer_input": 0,
            "enable_moe_block": True,
            "num_experts": 128,
            "top_k_experts": 8,
            "moe_intermediate_size": 704,
        },
    ),
    "lfm2-350m": model(
        "Lfm2ForCausalLM",
        "lfm2",
        **sizes(16, 1024, 6656, 16, 8, 65536),
        block_ff_dim=6656,
        full_attn_idxs=[2, 5, 8, 10, 12, 14],
    ),
    "qwen2.5-0.5b": model(
        "Qwen2ForCausalLM", "qwen2", **sizes(24, 896, 4864, 14, 2, 151936), rope_theta=1e6, tie_word_embeddings=True
    ),
    "qwen3-embedding-0.6b": model("Qwen3Model", "qwen3", **sizes(28, 1024, 3072, 16, 8, 151669), **QWEN3),
    "qwen3.5-0.8b": model(
        "Qwen3_5ForConditionalGeneration",
        "qwen3_5",
        tie_word_embeddings=True,
        text_config={
            "model_type": "qwen3_5_text",
            **sizes(24, 1024, 3584, 8, 2, 248320),
            "head_dim": 256,
            "linear_num_key_heads": 16,
            "linear_num_value_heads": 16,
            "tie_word_embeddings": True,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e7,
                "partial_rotary_factor": 0.25,
                "mrope_interleaved": True,
                "mrope_section": [11, 11, 10],
            },
        },
    ),
    "qwen3-vl-2b": model(
        "Qwen3VLForConditionalGeneration",
        "qwen3_vl",
        tie_word_embeddings=True,
        text_config={
            "model_type": "qwen3_vl_text",
            **sizes(28, 2048, 6144, 16, 8, 151936),
            "rope_theta": 5e6,
            "rope_scaling": {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [24, 20, 20]},
        },
        vision_config={
            "depth": 24,
            "hidden_size": 1024,
            "intermediate_size": 4096,
            "out_hidden_size": 2048,
            "deepstack_visual_indexes": [5, 11, 17],
        },
    ),
    "qwen3-30b-a3b": model(
        "Qwen3MoeForCausalLM",
        "qwen3_moe",
        **sizes(2, 2048, 6144, 32, 4, 151936),
        **QWEN3,
        num_experts=128,
        num_experts_per_tok=8,
        moe_intermediate_size=768,
        norm_topk_prob=True,
    ),
    "mixtral-8x7b": model("MixtralForCausalLM", "mixtral", **sizes(2, 4096, 14336, 32, 8, 32000), num_local_experts=8),
}


def tensors(config: dict[str, Any]) -> list[dict[str, Any]]:
    settings = transformers.CONFIG_MAPPING[config["model_type"]].from_dict(json.loads(json.dumps(config)))
    with torch.device("meta"):
        built = getattr(transformers, config["architectures"][0])(settings)
    numbers = defaultdict(list)
    for name, tensor in revert_weight_conversion(built, built.state_dict()).items():
        ignored = "pooler" in name or ("visual" in name and config["model_type"] != "qwen3_vl")
        if not ignored and not (name == "lm_head.weight" and settings.tie_word_embeddings):
            found = [int(number) for number in re.findall(r"\.(\d+)\.", name)]
            numbers[re.sub(r"\.\d+\.", ".#.", name), tuple(tensor.shape)].append(found)
    return [
        {
            "name": name,
            "shape": shape,
            "layers": sorted({each[0] for each in found if each}),
            "experts": len({each[1] for each in found if len(each) > 1}),
        }
        for (name, shape), found in sorted(numbers.items())
    ]


def main() -> None:
    for name, config in MODELS.items():
        lines = ",\n".join(json.dumps(entry) for entry in tensors(config))
        text = f'{{"config": {json.dumps(config)},\n"tensors": [\n{lines}\n]}}\n'
        (Path(__file__).parent / f"{name}.json").write_text(text)


if __name__ == "__main__":
    main()
