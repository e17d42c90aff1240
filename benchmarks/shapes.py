"""The dimensions of released models, for checkpoints with random weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

# GGUF's name for each architecture, with its model_type and its class in transformers.
Architecture = Literal["llama", "qwen3", "gemma3", "lfm2", "qwen35"]
TRANSFORMERS_NAMES = {
    "llama": ("llama", "LlamaForCausalLM"),
    "qwen3": ("qwen3", "Qwen3ForCausalLM"),
    "gemma3": ("gemma3_text", "Gemma3ForCausalLM"),
    "lfm2": ("lfm2", "Lfm2ForCausalLM"),
    "qwen35": ("qwen3_5_text", "Qwen3_5ForCausalLM"),
}

GEMMA_WINDOW, GEMMA_LOCAL_THETA = 512, 1e4
LFM2_ATTENTION_LAYERS, LFM2_TAPS = (2, 5, 8, 10, 12, 14), 3
QWEN35_LINEAR_HEADS, QWEN35_LINEAR_HEAD_SIZE, QWEN35_TAPS = 16, 128, 4
QWEN35_ROTATED_SHARE, QWEN35_ROPE_SECTIONS = 0.25, [11, 11, 10]

Dimensions = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Shape:
    architecture: Architecture
    layers: int
    width: int
    inner: int
    heads: int
    cache_heads: int
    head_size: int
    vocabulary: int
    context: int
    rope_theta: float
    norm_epsilon: float
    tied: bool = True

    def shrunken(self) -> "Shape":
        """Returns a model with each kind of layer, small enough to try these scripts on a software driver."""
        return replace(self, layers=6, width=256, inner=512, heads=4, cache_heads=1, head_size=64, vocabulary=1024)

    def layer_type(self, index: int) -> str:
        if self.architecture == "gemma3" and (index + 1) % 6:
            return "sliding_attention"
        if self.architecture == "qwen35" and (index + 1) % 4:
            return "linear_attention"
        if self.architecture == "lfm2" and index not in LFM2_ATTENTION_LAYERS:
            return "conv"
        return "full_attention"

    def adds_one(self, name: str) -> bool:
        """Says whether a weight is a norm's that multiplies by one plus itself."""
        return self.architecture in ("gemma3", "qwen35") and name.endswith("norm.weight") and "linear_attn" not in name

    def config(self) -> dict[str, object]:
        """Returns config.json. The last token begins and ends a text, as in the made-up tokenizer."""
        model_type, model_class = TRANSFORMERS_NAMES[self.architecture]
        layer_types = [self.layer_type(index) for index in range(self.layers)]
        own: dict[str, dict[str, object]] = {
            "gemma3": {
                "layer_types": layer_types,
                "sliding_window": GEMMA_WINDOW,
                "rope_local_base_freq": GEMMA_LOCAL_THETA,
                "query_pre_attn_scalar": self.head_size,
            },
            "lfm2": {
                "layer_types": layer_types,
                "conv_L_cache": LFM2_TAPS,
                "norm_eps": self.norm_epsilon,
                "block_auto_adjust_ff_dim": False,
            },
            "qwen35": {
                "layer_types": layer_types,
                "linear_num_key_heads": QWEN35_LINEAR_HEADS,
                "linear_num_value_heads": QWEN35_LINEAR_HEADS,
                "linear_key_head_dim": QWEN35_LINEAR_HEAD_SIZE,
                "linear_value_head_dim": QWEN35_LINEAR_HEAD_SIZE,
                "linear_conv_kernel_dim": QWEN35_TAPS,
                "partial_rotary_factor": QWEN35_ROTATED_SHARE,
            },
        }
        return {
            "architectures": [model_class],
            "model_type": model_type,
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "intermediate_size": self.inner,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.cache_heads,
            "head_dim": self.head_size,
            "vocab_size": self.vocabulary,
            "max_position_embeddings": self.context,
            "rope_theta": self.rope_theta,
            "rms_norm_eps": self.norm_epsilon,
            "tie_word_embeddings": self.tied,
            "torch_dtype": "bfloat16",
            "bos_token_id": self.vocabulary - 1,
            "eos_token_id": self.vocabulary - 1,
            **own.get(self.architecture, {}),
        }

    def mixer(self, index: int) -> Dimensions:
        """Returns the weights of the block that mixes tokens."""
        width, kind = self.width, self.layer_type(index)
        if kind == "conv":
            return {
                "conv.in_proj.weight": (3 * width, width),
                "conv.conv.weight": (width, 1, LFM2_TAPS),
                "conv.out_proj.weight": (width, width),
            }
        if kind == "linear_attention":
            heads, values = QWEN35_LINEAR_HEADS, QWEN35_LINEAR_HEADS * QWEN35_LINEAR_HEAD_SIZE
            return {
                "linear_attn.in_proj_qkv.weight": (3 * values, width),
                "linear_attn.in_proj_z.weight": (values, width),
                "linear_attn.in_proj_a.weight": (heads, width),
                "linear_attn.in_proj_b.weight": (heads, width),
                "linear_attn.conv1d.weight": (3 * values, 1, QWEN35_TAPS),
                "linear_attn.A_log": (heads,),
                "linear_attn.dt_bias": (heads,),
                "linear_attn.norm.weight": (QWEN35_LINEAR_HEAD_SIZE,),
                "linear_attn.out_proj.weight": (width, values),
            }
        queries, keys = self.heads * self.head_size, self.cache_heads * self.head_size
        output, norm = ("out_proj", "layernorm") if self.architecture == "lfm2" else ("o_proj", "norm")
        gates = queries if self.architecture == "qwen35" else 0
        attention: Dimensions = {
            "q_proj": (queries + gates, width),
            "k_proj": (keys, width),
            "v_proj": (keys, width),
            output: (width, queries),
        }
        if self.architecture != "llama":
            attention |= {f"q_{norm}": (self.head_size,), f"k_{norm}": (self.head_size,)}
        return {f"self_attn.{name}.weight": dimensions for name, dimensions in attention.items()}

    def layer(self, index: int) -> Dimensions:
        norms, gate, up, down = (
            ["input_layernorm", "post_attention_layernorm"],
            "mlp.gate_proj",
            "mlp.up_proj",
            "mlp.down_proj",
        )
        if self.architecture == "gemma3":
            norms += ["pre_feedforward_layernorm", "post_feedforward_layernorm"]
        if self.architecture == "lfm2":
            norms, gate, up, down = (
                ["operator_norm", "ffn_norm"],
                "feed_forward.w1",
                "feed_forward.w3",
                "feed_forward.w2",
            )
        modules: Dimensions = {
            gate: (self.inner, self.width),
            up: (self.inner, self.width),
            down: (self.width, self.inner),
        }
        modules |= dict.fromkeys(norms, (self.width,))
        return self.mixer(index) | {f"{name}.weight": dimensions for name, dimensions in modules.items()}

    def weights(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yields each weight's Hugging Face name and dimensions; a matrix is [out, in]."""
        yield "model.embed_tokens.weight", (self.vocabulary, self.width)
        for index in range(self.layers):
            for name, dimensions in self.layer(index).items():
                yield f"model.layers.{index}.{name}", dimensions
        yield f"model.{'embedding_norm' if self.architecture == 'lfm2' else 'norm'}.weight", (self.width,)
        if not self.tied:
            yield "lm_head.weight", (self.vocabulary, self.width)

    def prefill_operations(self) -> int:
        """Returns the arithmetic of one prompt token in the layers' weights: a product and a sum for each."""
        return 2 * sum(math.prod(dimensions) for name, dimensions in self.weights() if ".layers." in name)


# fmt: off
SHAPES = {
    #                               layers width  inner heads cache head vocabulary context theta epsilon
    "smollm2-135m": Shape("llama",  30,    576,   1536,  9,   3,    64,  49152,     8192,   1e5,  1e-5),
    "qwen3-0.6b":   Shape("qwen3",  28,    1024,  3072,  16,  8,    128, 151936,    40960,  1e6,  1e-6),
    "gemma-3-270m": Shape("gemma3", 18,    640,   2048,  4,   1,    256, 262144,    32768,  1e6,  1e-6),
    "gemma-3-1b":   Shape("gemma3", 26,    1152,  6912,  4,   1,    256, 262144,    32768,  1e6,  1e-6),
    "lfm2-1.2b":    Shape("lfm2",   16,    2048,  8192,  32,  8,    64,  65536,     128000, 1e6,  1e-5),
    "qwen3.5-0.8b": Shape("qwen35", 24,    1024,  3584,  8,   2,    256, 248320,    262144, 1e7,  1e-6),
    "llama-3-8b":   Shape("llama",  32,    4096,  14336, 32,  8,    128, 128256,    8192,   5e5,  1e-5, tied=False),
}
# fmt: on
