"""Checks trace_transformers.py on tiny random models of families that dopplernb does not run.

Each family's layer is written out here from its modules, and the script must save exactly those tensors.
"""

import io
import sys
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import torch
import transformers

sys.path.insert(0, str(Path(__file__).parent.parent))
from trace_transformers import trace, trace_modules

HEADS, SIZE = 4, 8
Tensors = dict[str, Any]


def by_head(value: Any) -> Any:
    return value.reshape(len(value), -1, SIZE)


def attend(model: Any, q: Any, k: Any, v: Any, output: Any, scale: float = SIZE**-0.5) -> Tensors:
    """Goes from q, k and v before RoPE to the output projection, with the family's own RoPE."""
    cos, sin = model.base_model.rotary_emb(q, torch.arange(len(q))[None])
    rotate = sys.modules[type(model).__module__].apply_rotary_pos_emb
    q, k = (x[0] for x in rotate(q.transpose(0, 1)[None], k.transpose(0, 1)[None], cos, sin))  # [H, T, D]
    group = HEADS // len(k)
    scores = q @ k.repeat_interleave(group, 0).mT * scale + torch.full([len(v)] * 2, -torch.inf).triu(1)
    heads = torch.einsum("htk,khd->thd", scores.softmax(-1), v.repeat_interleave(group, 1))
    return {
        "q_rope": q.transpose(0, 1),
        "k_rope": k.transpose(0, 1),
        "attn_scores": scores,
        "attn_probs": scores.softmax(-1),
        "attn_out": heads,
        "head_out": torch.einsum("thd,whd->thw", heads, by_head(output.weight)),
        "o_proj": output(heads.flatten(1)),
    }


def project(attention: Any, x: Any) -> Tensors:
    return {name: by_head(getattr(attention, name)(x)) for name in ("q_proj", "k_proj", "v_proj")}


def gated(gate: Any, up: Any, down: Any) -> Tensors:
    hidden = torch.nn.functional.silu(gate) * up
    return {"ffn_gate": gate, "ffn_up": up, "ffn_act": hidden, "ffn_out": down(hidden)}


def phi3(model: Any, layer: Any, x: Any) -> Tensors:
    t = {"post_input_norm": layer.input_layernorm(x)}
    q, k, v = by_head(layer.self_attn.qkv_proj(t["post_input_norm"])).split([HEADS, 2, 2], 1)
    t |= {"q_proj": q, "k_proj": k, "v_proj": v} | attend(model, q, k, v, layer.self_attn.o_proj)
    t["post_attn"] = x + t["o_proj"]
    t["ffn_in"] = layer.post_attention_layernorm(t["post_attn"])
    gate, up = layer.mlp.gate_up_proj(t["ffn_in"]).chunk(2, -1)
    t |= gated(gate, up, layer.mlp.down_proj)
    return t | {"layer_out": t["post_attn"] + t["ffn_out"]}


def olmo2(model: Any, layer: Any, x: Any) -> Tensors:
    attention, mlp = layer.self_attn, layer.mlp
    t = project(attention, x)
    t["q_norm"] = by_head(attention.q_norm(t["q_proj"].flatten(1)))
    t["k_norm"] = by_head(attention.k_norm(t["k_proj"].flatten(1)))
    t |= attend(model, t["q_norm"], t["k_norm"], t["v_proj"], attention.o_proj)
    t["o_norm"] = layer.post_attention_layernorm(t["o_proj"])
    t["post_attn"] = x + t["o_norm"]
    t |= gated(mlp.gate_proj(t["post_attn"]), mlp.up_proj(t["post_attn"]), mlp.down_proj)
    t["ffn_out_norm"] = layer.post_feedforward_layernorm(t["ffn_out"])
    return t | {"layer_out": t["post_attn"] + t["ffn_out_norm"]}


def gpt_neox(model: Any, layer: Any, x: Any) -> Tensors:
    t = {"post_input_norm": layer.input_layernorm(x)}
    q, k, v = layer.attention.query_key_value(t["post_input_norm"]).reshape(len(x), HEADS, 3, SIZE).unbind(2)
    t |= {"q_proj": q, "k_proj": k, "v_proj": v} | attend(model, q, k, v, layer.attention.dense)
    if not model.config.use_parallel_residual:
        t["post_attn"] = x + t["o_proj"]
    t["ffn_in"] = layer.post_attention_layernorm(t.get("post_attn", x))
    t["ffn_up"] = layer.mlp.dense_h_to_4h(t["ffn_in"])
    t["ffn_act"] = torch.nn.functional.gelu(t["ffn_up"])
    t["ffn_out"] = layer.mlp.dense_4h_to_h(t["ffn_act"])
    return t | {"layer_out": x + t["o_proj"] + t["ffn_out"]}


def granite(model: Any, layer: Any, x: Any) -> Tensors:
    factor, mlp = model.config.residual_multiplier, layer.mlp
    t = {"post_input_norm": layer.input_layernorm(x)}
    t |= project(layer.self_attn, t["post_input_norm"])
    t |= attend(model, t["q_proj"], t["k_proj"], t["v_proj"], layer.self_attn.o_proj, model.config.attention_multiplier)
    t["post_attn"] = x + factor * t["o_proj"]
    t["ffn_in"] = layer.post_attention_layernorm(t["post_attn"])
    t |= gated(mlp.gate_proj(t["ffn_in"]), mlp.up_proj(t["ffn_in"]), mlp.down_proj)
    return t | {"layer_out": t["post_attn"] + factor * t["ffn_out"]}


def cohere(model: Any, layer: Any, x: Any) -> Tensors:
    normed, mlp = layer.input_layernorm(x), layer.mlp
    t = {"post_input_norm": normed, "ffn_in": normed} | project(layer.self_attn, normed)
    t |= attend(model, t["q_proj"], t["k_proj"], t["v_proj"], layer.self_attn.o_proj)
    t |= gated(mlp.gate_proj(normed), mlp.up_proj(normed), mlp.down_proj)
    return t | {"layer_out": x + t["o_proj"] + t["ffn_out"]}


GROUPED = {"num_key_value_heads": 2}
SCALED = {"residual_multiplier": 0.22, "embedding_multiplier": 12.0, "attention_multiplier": 0.1, "logits_scaling": 8.0}
# A family's layer, its settings, and what must be left out.
CASES: list[tuple[Any, dict[str, Any], str]] = [
    (phi3, GROUPED, ""),
    (phi3, GROUPED | {"partial_rotary_factor": 0.5}, ""),
    (olmo2, GROUPED, "post_input_norm ffn_in"),
    (gpt_neox, {}, "post_attn"),
    (gpt_neox, {"use_parallel_residual": False}, ""),
    (granite, GROUPED, ""),
    (granite, GROUPED | SCALED, "head_out o_proj ffn_out"),
    (cohere, GROUPED, "post_attn"),
]


def tiny(family: str, settings: dict[str, Any]) -> Any:
    sizes = {"hidden_size": HEADS * SIZE, "num_attention_heads": HEADS, "intermediate_size": 48, "num_hidden_layers": 2}
    tokens = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **sizes, **tokens, **settings)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def check(layer_of: Any, settings: dict[str, Any], left_out: list[str], ids: list[int]) -> None:
    model = tiny(layer_of.__name__, settings)
    with redirect_stderr(io.StringIO()) as said:
        saved = trace(model, ids, "*")

    base = model.base_model
    x = model.get_input_embeddings()(torch.tensor(ids)) * getattr(model.config, "embedding_multiplier", 1)
    wanted = {"embed_out": x}
    for index, layer in enumerate(base.layers):
        tensors = {"layer_in": x} | layer_of(model, layer, x)
        wanted |= {f"layer.{index}.{stage}": value for stage, value in tensors.items() if stage not in left_out}
        x = tensors["layer_out"]
    norm = getattr(base, "norm", None) or base.final_layer_norm
    wanted |= {"pre_final_norm": x, "final_norm": norm(x), "logits": model(torch.tensor([ids])).logits[0]}

    assert saved.keys() == wanted.keys(), saved.keys() ^ wanted.keys()
    for name, value in wanted.items():
        torch.testing.assert_close(saved[name], value, rtol=1e-4, atol=1e-6, msg=name)
    assert said.getvalue().partition(":")[2].split() == [f"layer.*.{stage}" for stage in left_out], said.getvalue()


def check_modules(ids: list[int]) -> None:
    """A layer's modules are saved under their own names."""
    model = tiny("cohere", GROUPED)
    layer, x = model.model.layers[0], model.get_input_embeddings()(torch.tensor(ids))
    t = cohere(model, layer, x)
    wanted = {
        "model.layers.0:input": x,
        "model.layers.0.self_attn.q_proj": t["q_proj"].flatten(1),
        "model.layers.0.self_attn:query": t["q_rope"],
        "model.layers.0.self_attn:key": t["k_rope"],
        "model.layers.0.self_attn": t["o_proj"],
        "model.layers.0": t["layer_out"],
    }
    with redirect_stderr(io.StringIO()) as said:
        saved = trace_modules(model, ids, " ".join([*wanted, "*attn:1"]))
    torch.testing.assert_close(saved, wanted, rtol=1e-4, atol=1e-6)
    assert list(saved) == list(wanted)
    assert said.getvalue().endswith(": model.layers.*.self_attn:1\n"), said.getvalue()  # the attention maps


def check_neighbours(family: str, settings: dict[str, Any], attention: str) -> None:
    """Each of these pairs neighbours, and lays out its tables in another way."""
    model, ids = tiny(family, settings), list(range(3, 23))
    modules = {"q_proj": ".q_proj", "k_proj": ".k_proj", "q_rope": ":query", "k_rope": ":key"}
    saved = trace(model, ids, " ".join(f"layer.1.{stage}" for stage in modules))
    own = trace_modules(model, ids, " ".join(attention + part for part in modules.values()))
    wanted = {f"layer.1.{stage}": by_head(own[attention + part]) for stage, part in modules.items()}
    torch.testing.assert_close(saved, wanted)


class Odd(torch.nn.Module):
    """A model with no layers, a module that runs twice, and a head with one of our names."""

    def __init__(self) -> None:
        super().__init__()
        self.table, self.mix, self.embed_out = torch.nn.Embedding(9, 4), torch.nn.Conv1d(4, 4, 1), torch.nn.Linear(4, 9)

    def forward(self, ids: Any, use_cache: bool) -> Any:
        return self.embed_out(self.mix(self.mix(self.table(ids).mT)).mT)


def check_odd_modules() -> None:
    model, ids = Odd(), [1, 2, 3, 4]
    x = model.table(torch.tensor(ids))
    twice = model.mix(model.mix(x.T)).T
    wanted = {"table": x, "mix": model.mix(x.T).T, "mix#2": twice, "embed_out:output": model.embed_out(twice)}
    torch.testing.assert_close(trace_modules(model, ids, "*"), wanted)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    check_odd_modules()
    check_neighbours("gptj", {"rotary_dim": 4}, "transformer.h.1.attn")
    for family in ("ernie4_5", "glm"):
        check_neighbours(family, GROUPED | {"head_dim": SIZE}, "model.layers.1.self_attn")
    for length in (1, 3, HEADS, SIZE):
        check_modules(list(range(3, 3 + length)))
    for layer_of, settings, left_out in CASES:
        print(layer_of.__name__, settings)
        check(layer_of, settings, left_out.split(), list(range(3, 23)))
        check(layer_of, settings, left_out.split(), [7])
