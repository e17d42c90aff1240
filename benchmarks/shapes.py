"""The dimensions of released models, for checkpoints with random weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Shape:
    architecture: Literal["llama", "qwen3"]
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
    tied: bool

    def config(self) -> dict[str, object]:
        """Returns config.json. The last token begins and ends a text, as in the made-up tokenizer."""
        return {
            "architectures": [f"{self.architecture.capitalize()}ForCausalLM"],
            "model_type": self.architecture,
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
            "hidden_act": "silu",
            "attention_bias": False,
            "torch_dtype": "bfloat16",
            "bos_token_id": self.vocabulary - 1,
            "eos_token_id": self.vocabulary - 1,
        }

    def weights(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yields each weight's Hugging Face name and dimensions; a matrix is [out, in]."""
        queries, keys = self.heads * self.head_size, self.cache_heads * self.head_size
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm": (self.width,),
            "self_attn.q_proj": (queries, self.width),
            "self_attn.k_proj": (keys, self.width),
            "self_attn.v_proj": (keys, self.width),
            "self_attn.o_proj": (self.width, queries),
            "post_attention_layernorm": (self.width,),
            "mlp.gate_proj": (self.inner, self.width),
            "mlp.up_proj": (self.inner, self.width),
            "mlp.down_proj": (self.width, self.inner),
        }
        if self.architecture == "qwen3":
            layer |= {"self_attn.q_norm": (self.head_size,), "self_attn.k_norm": (self.head_size,)}

        yield "model.embed_tokens.weight", (self.vocabulary, self.width)
        for index in range(self.layers):
            for name, dimensions in layer.items():
                yield f"model.layers.{index}.{name}.weight", dimensions
        yield "model.norm.weight", (self.width,)
        if not self.tied:
            yield "lm_head.weight", (self.vocabulary, self.width)


# fmt: off
SHAPES = {
    #                              layers width  inner heads cache head vocabulary context theta epsilon
    "smollm2-135m": Shape("llama", 30,    576,   1536,  9,   3,    64,  49152,     8192,   1e5,  1e-5, tied=True),
    "qwen3-0.6b":   Shape("qwen3", 28,    1024,  3072,  16,  8,    128, 151936,    40960,  1e6,  1e-6, tied=True),
    "llama-3-8b":   Shape("llama", 32,    4096,  14336, 32,  8,    128, 128256,    8192,   5e5,  1e-5, tied=False),
    # No released model: it tries these scripts in seconds on a software driver.
    "tiny":         Shape("qwen3", 2,     256,   512,   4,   2,    64,  1024,      8192,   1e6,  1e-6, tied=False),
}
# fmt: on
