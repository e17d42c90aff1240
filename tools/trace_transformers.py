"""Runs a prompt through a transformers model in float32, and saves its tensors under dopplernb's names.

    python trace_transformers.py HuggingFaceTB/SmolLM2-135M-Instruct run.safetensors --prompt "The sky is"

In a notebook, doppler.Compare(doppler.ReadTrace("run.safetensors"), m, nil) then finds where a model parts from it.
It needs torch, transformers and safetensors. For a family whose modules have other names, add rows to MODULES.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import save_file

FORMAT_VERSION = 1
LARGE = ("attn_scores", "attn_probs", "head_out")
ATTENTION = r"self_attn|attn|attention\.self"
OUTPUT_PROJECTION = r"(self_attn|linear_attn|conv)\.(o|out)_proj|attn\.c_proj|attention\.output\.dense"

# Our name for a tensor, whether it is a module's input or output, and that module's path within its layer.
MODULES = [
    ("post_input_norm", "out", r"input_layernorm|operator_norm|ln_1"),
    ("q_proj", "out", r"self_attn\.q_proj"),
    ("k_proj", "out", r"self_attn\.k_proj"),
    ("v_proj", "out", r"self_attn\.v_proj"),
    ("q_norm", "out", r"self_attn\.q_(layer)?norm"),
    ("k_norm", "out", r"self_attn\.k_(layer)?norm"),
    ("attn_out", "in", r"self_attn\.(o|out)_proj|attn\.c_proj|attention\.output\.dense"),
    ("o_proj", "out", OUTPUT_PROJECTION),
    ("ffn_gate", "out", r"mlp\.gate_proj|feed_forward\.w1"),
    ("ffn_up", "out", r"mlp\.(up_proj|c_fc)|feed_forward\.w3|intermediate\.dense"),
    ("ffn_act", "in", r"mlp\.(down|c)_proj|feed_forward\.w2|output\.dense"),
    ("ffn_out", "out", r"mlp|feed_forward|output\.dense"),
]
# post_attention_layernorm is the feed-forward block's input norm, unless each block has a norm on both sides.
PLAIN_NORMS = [
    ("post_attn", "in", r"post_attention_layernorm|ffn_norm|ln_2"),
    ("ffn_in", "out", r"post_attention_layernorm|ffn_norm|ln_2"),
]
SANDWICH_NORMS = [
    ("o_norm", "out", r"post_attention_layernorm"),
    ("post_attn", "in", r"pre_feedforward_layernorm"),
    ("ffn_in", "out", r"pre_feedforward_layernorm"),
    ("ffn_out_norm", "out", r"post_feedforward_layernorm"),
]
BY_HEAD = {"q_proj", "k_proj", "v_proj", "q_norm", "k_norm", "attn_out"}


class Tracer:
    """Collects the tensors of one forward pass, in the order in which they are computed."""

    def __init__(self, tokens: int, wanted: Callable[[str], bool]) -> None:
        self.tokens, self.wanted = tokens, wanted
        self.tensors: dict[str, Any] = {}
        self.hooks = ExitStack()

    def keep(self, name: str, value: Any) -> None:
        if self.wanted(name):
            self.tensors[name] = value.float().clone(memory_format=torch.contiguous_format)

    def watch(self, module: Any, side: str, receive: Callable[[Any], None]) -> None:
        """Gives receive the module's first input or output, for the batch's one text."""

        def first(values: Any) -> None:
            value = values[0] if isinstance(values, tuple) else values
            receive(value[0] if value.dim() > 2 else value)

        if side == "in":
            self.hooks.enter_context(module.register_forward_pre_hook(lambda _, inputs: first(inputs)))
        else:
            self.hooks.enter_context(module.register_forward_hook(lambda _, __, output: first(output)))

    def name(self, name: str, module: Any, side: str) -> None:
        self.watch(module, side, lambda value: self.keep(name, value))

    def watch_layer(self, prefix: str, layer: Any) -> Any:
        """Hooks a layer, and returns its attention module if it has one."""
        self.name(prefix + "layer_in", layer, "in")
        modules = dict(layer.named_modules())
        attention = next((module for path, module in modules.items() if re.fullmatch(ATTENTION, path)), None)
        for stage, side, pattern in MODULES + (
            SANDWICH_NORMS if "pre_feedforward_layernorm" in modules else PLAIN_NORMS
        ):
            for path, module in modules.items():
                # Where experts run beside the dense block, that block alone is not ffn_out.
                if not re.fullmatch(pattern, path) or (stage == "ffn_out" and "router" in modules):
                    continue
                if stage in BY_HEAD:
                    self.watch_heads(prefix, stage, module, side, attention)
                else:
                    self.name(prefix + stage, module, side)
        self.name(prefix + "layer_out", layer, "out")
        return attention

    def watch_heads(self, prefix: str, stage: str, module: Any, side: str, attention: Any) -> None:
        size = getattr(attention, "head_dim", None) or attention.attention_head_size

        def receive(value: Any) -> None:
            if value.dim() == 3 and "Gemma3" in type(attention).__name__:  # it norms after moving the heads first
                value = value.transpose(0, 1)
            value = value.reshape(self.tokens, -1, size)
            if stage == "q_proj" and value.shape[1] == 2 * attention.config.num_attention_heads:
                value = value[:, ::2]  # each head's query is followed by its gate
            self.keep(prefix + stage, value)
            if stage == "attn_out" and self.wanted(prefix + "head_out"):
                weight = module.weight.T if isinstance(module, torch.nn.Linear) else module.weight  # [H * D, W]
                shares = torch.einsum("thd,hdw->thw", value, weight.reshape(-1, size, weight.shape[1]))
                self.keep(prefix + "head_out", shares)

        self.watch(module, side, receive)

    @contextmanager
    def watch_attention(self, prefixes: dict[Any, str]) -> Iterator[None]:
        """Reaches tensors that are no module's input or output, by wrapping the family's attention function."""
        family = sys.modules[type(next(iter(prefixes))).__module__]
        attend = family.eager_attention_forward

        def wrapper(module: Any, q: Any, k: Any, v: Any, mask: Any, **options: Any) -> Any:
            result = attend(module, q, k, v, mask, **options)
            prefix = prefixes[module]
            stages = ("q_rope", "k_rope") if hasattr(module, "q_proj") else ("q_proj", "k_proj", "v_proj")
            for stage, value in zip(stages, (q, k, v), strict=False):
                self.keep(prefix + stage, value[0].transpose(0, 1))
            if self.wanted(prefix + "attn_scores"):
                keys = k[0].repeat_interleave(q.shape[1] // k.shape[1], 0)
                scores = q[0] @ keys.transpose(1, 2) * (options.get("scaling") or q.shape[-1] ** -0.5)
                if cap := options.get("softcap"):
                    scores = cap * torch.tanh(scores / cap)
                self.keep(
                    prefix + "attn_scores", scores if mask is None else scores.masked_fill(mask[0] < 0, -torch.inf)
                )
            self.keep(prefix + "attn_probs", result[1][0])
            return result

        with mock.patch.object(family, "eager_attention_forward", wrapper):
            yield


def trace(model: Any, ids: list[int], pattern: str | None = None) -> dict[str, Any]:
    """Returns the tensors that match a pattern, or else all but the large ones. Attention must be eager."""

    def wanted(name: str) -> bool:
        return any(fnmatchcase(name, one) for one in pattern.split()) if pattern else not name.endswith(LARGE)

    tracer = Tracer(len(ids), wanted)
    text = {path: module for path, module in model.named_modules() if not re.search("vision|visual|audio", path)}
    layers = [module for path, module in text.items() if re.search(r"(^|\.)(layers?|h)\.\d+$", path)]
    if not layers:
        raise SystemExit(f"found no list of layers in {type(model).__name__}")
    with tracer.hooks, torch.no_grad():
        tracer.name("embed_out", layers[0], "in")
        prefixes = {tracer.watch_layer(f"layer.{i}.", layer): f"layer.{i}." for i, layer in enumerate(layers)}
        prefixes.pop(None, None)
        if prefixes:
            tracer.hooks.enter_context(tracer.watch_attention(prefixes))
        for path, module in text.items():
            if re.fullmatch(r"([a-z_]+\.)*(norm|ln_f|embedding_norm)", path):
                tracer.name("pre_final_norm", module, "in")
                tracer.name("final_norm", module, "out")
        output = model(torch.tensor([ids]), use_cache=False)
    if hasattr(output, "logits"):
        tracer.keep("logits", output.logits[0])
    else:
        tracer.keep("final_norm", output.last_hidden_state[0])
    return tracer.tensors


def save(path: str, tensors: dict[str, Any], ids: list[int], pieces: list[str], positions: list[int] | None) -> None:
    entries, stored = [], {}
    for name, tensor in tensors.items():
        by_key = name.endswith(("attn_scores", "attn_probs"))  # [heads, tokens, keys]
        entry: dict[str, Any] = {"name": name, "by_key": by_key}
        if positions:
            entry["positions"] = [range(len(ids))[position] for position in positions]
            tensor = tensor.index_select(int(by_key), torch.tensor(entry["positions"]))
        entries.append(entry)
        stored[name] = tensor
    header = {"version": FORMAT_VERSION, "tokens": ids, "pieces": pieces, "prompt": len(ids), "tensors": entries}
    save_file(stored, path, {"dopplernb.trace": json.dumps(header)})


def load(source: str) -> Any:
    """Loads a checkpoint as the class that its config names."""
    names = transformers.AutoConfig.from_pretrained(source).architectures or ["AutoModelForCausalLM"]
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return getattr(transformers, names[0]).from_pretrained(source, dtype=torch.float32, **eager).eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a Hugging Face id or a checkpoint's folder")
    parser.add_argument("output", help="the .safetensors file to write")
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("--prompt", help="a text")
    given.add_argument("--ids", type=int, nargs="+", help="token ids, in place of a text")
    parser.add_argument(
        "--names", help=f'patterns, such as "layer.*.layer_out logits" (default: all but {", ".join(LARGE)})'
    )
    parser.add_argument("--positions", type=int, nargs="+", help="the tokens to keep; -1 is the last (default: all)")
    arguments = parser.parse_args()

    ids = arguments.ids
    if ids:
        pieces = [f"#{token}" for token in ids]
    else:
        # tokenizer.json as it is written: a family's own tokenizer class may replace parts of it.
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(arguments.model)
        ids = tokenizer.encode(arguments.prompt)
        pieces = [tokenizer.decode([token]) for token in ids]
    if not ids or any(not -len(ids) <= position < len(ids) for position in arguments.positions or []):
        parser.error(f"the prompt has {len(ids)} tokens, which is too few")
    tensors = trace(load(arguments.model), ids, arguments.names)
    for one in (arguments.names or "").split():
        if not any(fnmatchcase(name, one) for name in tensors):
            parser.error(f"no tensor matches {one}")
    save(arguments.output, tensors, ids, pieces, arguments.positions)
    print(f"wrote {len(tensors)} tensors of {len(ids)} tokens to {arguments.output}")


if __name__ == "__main__":
    main()
