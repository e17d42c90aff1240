"""Runs a prompt through a transformers model in float32, and saves its tensors under dopplernb's names.

    python trace_transformers.py HuggingFaceTB/SmolLM2-135M-Instruct run.safetensors --prompt "The sky is"

In a notebook, doppler.Compare(doppler.ReadTrace("run.safetensors"), m, nil) then finds where a model parts from it.
It needs torch, transformers and safetensors.

Families give one name to modules with different jobs, so a module's name only says where to look. A tensor is saved
if its values show that it is what the name means in dopplernb, and the script lists those that it left out.

With --modules it also saves any module's output under the module's own path, for Compare's option MapNames to line up.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import permutations, product
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import save_file

FORMAT_VERSION = 1
LARGE = ("attn_scores", "attn_probs", "head_out")

# Where to look, as paths within a layer. For a family whose modules have other names, add them here.
MIXER = r"self_attn|self_attention|attn|attention|linear_attn|conv"
OUTPUT_PROJECTION = rf"({MIXER})\.(o_proj|out_proj|c_proj|dense|output\.dense)"
FFN_START = r"mlp|feed_forward|block_sparse_moe|intermediate|fc1"
FFN_END = r"mlp|feed_forward|block_sparse_moe|output\.dense|fc2"

# A layer's tensors, in the order in which they are computed.
STAGES = [
    *("layer_in", "post_input_norm", "q_proj", "k_proj", "v_proj", "q_norm", "k_norm", "v_norm", "q_rope", "k_rope"),
    *("attn_scores", "attn_probs", "attn_out", "head_out", "o_proj", "o_norm", "post_attn"),
    *("ffn_in", "ffn_gate", "ffn_up", "ffn_act", "ffn_out", "ffn_out_norm", "layer_out"),
]
# What Compare would take for a tensor of ours, if a module had it as its path.
OUR_NAMES = r"embed_out|(token|position)_embed|(pre_)?final_norm|(uncapped_)?logits|pooled|embedding|layer\.\d+\.\w+"
# These are missed only in a layer that has such a module.
OPTIONAL = {
    "q_norm": r".*\.q(uery)?_(layer)?norm",
    "k_norm": r".*\.k(ey)?_(layer)?norm",
    "v_norm": r".*\.v_norm",
    "o_norm": r"post_feedforward_layernorm",
    "ffn_out_norm": r"post_feedforward_layernorm",
    "ffn_gate": r".*\.(gate_proj|gate_up_proj|w1)",
}

Tensor = Any
Labels = dict[str, Tensor]


def same(a: Tensor, b: Tensor) -> bool:
    """Whether one tensor is the other passed on, perhaps in another shape."""
    if a is None or b is None or a.numel() != b.numel():
        return False
    a, b = a.flatten(), b.flatten()
    return bool(((a == b) | (a.isnan() & b.isnan())).all())


def close(a: Tensor, b: Tensor) -> bool:
    """Whether two ways of computing a tensor agree but for rounding."""
    return same(a, b) or (a.shape == b.shape and bool((a - b).norm() <= 1e-4 * b.norm()))


def shares(total: Tensor, *terms: Tensor) -> list[float] | None:
    """Returns the factors, relative to the first, by which total is a sum of all the terms, if it is one."""
    if any(term is None or term.shape != total.shape for term in terms):
        return None
    if same(total, sum(terms)):
        return [1.0] * len(terms)
    # The last tokens are evidence enough, and keep a long prompt's search short.
    rows, target = torch.stack([term[-16:] for term in terms]).flatten(1).double(), total[-16:].flatten().double()
    if not rows.isfinite().all():
        return None
    factors = torch.linalg.pinv(rows @ rows.T) @ (rows @ target)
    rounding = 1e-6 * target.norm()
    if (factors @ rows - target).norm() <= rounding and (factors.abs() * rows.norm(dim=1) > 10 * rounding).all():
        return (factors / factors[0]).tolist()
    return None


def is_one(factor: float) -> bool:
    return abs(factor - 1) < 1e-3


def is_norm(module: Any) -> bool:
    return "Norm" in type(module).__name__


def is_linear(module: Any) -> bool:
    return isinstance(module, torch.nn.Linear | transformers.pytorch_utils.Conv1D)


def snapshot(value: Any) -> Tensor:
    """Copies a module's first input or output, for the batch's one text, since later steps may work in place."""
    if isinstance(value, tuple | list):
        value = value[0] if value else None
    if not torch.is_tensor(value):
        return None
    value = value[0] if value.dim() > 2 and len(value) == 1 else value
    return value.float().clone(memory_format=torch.contiguous_format)


def rotation_tables(arguments: list[Any]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields what may be the cosines and sines among a module's arguments, each [T, 1, pairs]."""
    for argument in arguments:
        if isinstance(argument, tuple) and len(argument) == 2 and all(map(torch.is_tensor, argument)):
            for cos, sin in permutations(snapshot(table).unsqueeze(-2) for table in argument):
                # A table has each angle in both its halves, twice in a row, or once.
                for part in (slice(cos.shape[-1] // 2), slice(None, None, 2), slice(None)):
                    yield cos[..., part], sin[..., part]


@dataclass
class Call:
    """One run of a module."""

    path: str
    module: Any
    input: Tensor
    output: Tensor
    arguments: list[Any]


@dataclass
class Attention:
    """One run of a family's attention function."""

    module: Any
    q: Tensor  # [H, T, D]
    k: Tensor  # [cache heads, T, D]
    v: Tensor
    mask: Tensor
    options: dict[str, Any]
    output: Tensor  # [T, H, D]
    probabilities: Tensor  # [H, T, keys]

    def for_each_head(self, cached: Tensor) -> Tensor:
        return cached.repeat_interleave(len(self.q) // len(cached), 0)

    def scores(self) -> Tensor:
        scale = self.options.get("scaling") or self.q.shape[-1] ** -0.5
        scores = self.q @ self.for_each_head(self.k).transpose(1, 2) * scale
        if cap := self.options.get("softcap"):
            scores = cap * torch.tanh(scores / cap)
        return scores if self.mask is None else scores.masked_fill(self.mask < 0, -torch.inf)


class Layer:
    """Finds a layer's tensors among the inputs and outputs of its modules."""

    def __init__(self, whole: Call, calls: list[Call], attentions: list[Attention]) -> None:
        self.whole = whole
        self.calls = [call for call in calls if call.input is not None and call.output is not None]
        self.norms = [call for call in self.calls if is_norm(call.module)]
        self.linears = [call for call in self.calls if is_linear(call.module)]
        self.attention = attentions[0] if len(attentions) == 1 else None
        self.mixer, self.projection = self.only(MIXER), self.only(OUTPUT_PROJECTION)
        self.ffn_start, self.ffn_end = self.only(FFN_START), self.only(FFN_END)

    def only(self, pattern: str) -> Call | None:
        found = [call for call in self.calls if re.fullmatch(pattern, call.path)]
        return found[0] if len(found) == 1 else None

    def expected(self) -> list[str]:
        paths = [call.path for call in self.calls]
        absent = [stage for stage, hint in OPTIONAL.items() if not any(re.fullmatch(hint, path) for path in paths)]
        return [stage for stage in STAGES if stage not in absent]

    def labels(self, wanted: Callable[[str], bool]) -> Labels:
        found = {"layer_in": self.whole.input, "layer_out": self.whole.output}
        found |= self.normed_inputs() | self.stream() | self.feed_forward()
        found |= self.queries_keys_values() | self.attention_maps(wanted)
        return found | self.heads(with_shares="o_proj" in found and wanted("head_out"))

    def normed_inputs(self) -> Labels:
        found = {}
        for norm in self.norms:
            if self.mixer and same(norm.input, self.whole.input) and same(norm.output, self.mixer.input):
                found["post_input_norm"] = norm.output
            if self.ffn_start and same(norm.output, self.ffn_start.input):
                found["ffn_in"] = norm.output
        return found

    def stream(self) -> Labels:
        """Follows the residual stream. A block's output is named only if it, or its norm, is added as it is."""
        if not self.projection or not self.ffn_end:
            return {}
        start = self.whole.input
        mixed = {"o_proj": self.projection.output}
        for norm in self.norms:
            if same(norm.input, self.projection.output):
                mixed["o_norm"] = norm.output
        added = mixed.get("o_norm", self.projection.output)

        for middle in self.states():
            if (factors := shares(middle, start, added)) is None:
                continue
            found = mixed if is_one(factors[1]) else {}
            # Where norms follow the sums, as in BERT, the stream goes on from the norm.
            streams = [middle, *(norm.output for norm in self.norms if same(norm.input, middle))]
            # A norm of one token may be a mere scaling, so the way that needs no factor is the true one.
            return found | max((way for stream in streams for way in self.ways_on(stream)), key=len, default={})

        # Blocks that run side by side have no stream between them.
        factors = shares(self.whole.output, start, added, self.ffn_end.output)
        return mixed | {"ffn_out": self.ffn_end.output} if factors and all(map(is_one, factors)) else {}

    def states(self) -> list[Tensor]:
        """Lists what may be the stream at some point after the layer's start."""
        readers = [call for call in self.calls if is_norm(call.module) or "." not in call.path]
        return [self.whole.output] + [call.input for call in readers if not same(call.input, self.whole.input)]

    def ways_on(self, stream: Tensor) -> Iterator[Labels]:
        """Yields the names that follow from each way in which the feed-forward block adds to this stream."""
        assert self.ffn_end
        endings = [(self.ffn_end.output, {"ffn_out": self.ffn_end.output})]
        after = next(index for index, call in enumerate(self.calls) if call is self.ffn_end) + 1
        for call in self.calls[after:]:
            if is_norm(call.module):
                endings.append((call.output, {"ffn_out": call.input, "ffn_out_norm": call.output}))
        for (added, labels), end in product(endings, self.states()):
            if factors := shares(end, stream, added):
                yield {"post_attn": stream} | (labels if is_one(factors[1]) else {})

    def projections_of(self, block: Call) -> list[Tensor]:
        return [linear.output for linear in self.linears if same(linear.input, block.input)]

    def feed_forward(self) -> Labels:
        if not self.ffn_start or not self.ffn_end:
            return {}
        hidden = next((linear.input for linear in self.linears if same(linear.output, self.ffn_end.output)), None)
        if hidden is None:
            return {}
        inner = hidden.shape[-1]
        outputs = [output for output in self.projections_of(self.ffn_start) if output.shape[-1] in (inner, 2 * inner)]
        parts = [part for output in outputs for part in output.split(inner, -1)]
        for up in parts:
            if any(same(activated, hidden) for activated in self.activations_of(up)):
                return {"ffn_up": up, "ffn_act": hidden}
        for gate, up in permutations(parts, 2):
            if any(close(activated * up, hidden) for activated in self.activations_of(gate)):
                return {"ffn_gate": gate, "ffn_up": up, "ffn_act": hidden}
        return {"ffn_act": hidden}

    def activations_of(self, value: Tensor) -> list[Tensor]:
        outputs = [call.output for call in self.calls if call.output.shape == value.shape and same(call.input, value)]
        return outputs or [torch.nn.functional.silu(value)]  # some families call it with no module

    def queries_keys_values(self) -> Labels:
        """Names a projection only if its way to the attention function is a norm and RoPE at most."""
        if not self.attention or not self.mixer:
            return {}
        found: Labels = {}
        for letter in "qkv":
            used = getattr(self.attention, letter).transpose(0, 1)  # [T, H, D]
            for projected in self.head_layouts(self.mixer, letter, used):
                if (steps := self.steps_between(projected, used)) is not None:
                    found |= {f"{letter}_{step}": value for step, value in ({"proj": projected} | steps).items()}
                    break
        return found

    def head_layouts(self, mixer: Call, letter: str, used: Tensor) -> Iterator[Tensor]:
        """Yields each part of a projection that could be the queries, the keys or the values."""
        assert self.attention
        index, size = "qkv".index(letter), used.shape[-1]
        heads = [len(self.attention.q), len(self.attention.k), len(self.attention.v)]
        for output in self.projections_of(mixer):
            if output.shape[:-1] != used.shape[:1] or output.shape[-1] % size:
                continue
            output = output.unflatten(-1, (-1, size))
            parts = [output, output[:, ::2]]  # in the second, each head's query is followed by its gate
            if output.shape[1] == sum(heads):  # one projection for all three, end to end or head by head
                parts += [output.split(heads, 1)[index], output[:, index::3]]
            yield from (part for part in parts if part.shape == used.shape)

    def steps_between(self, projected: Tensor, used: Tensor) -> Labels | None:
        ways: list[Labels] = [{}]
        for norm in self.norms:
            if same(norm.input, projected):
                ways.append({"norm": norm.output.reshape(projected.shape)})
            elif same(norm.input, heads_first := projected.transpose(0, 1)):
                ways.append({"norm": norm.output.reshape(heads_first.shape).transpose(0, 1)})
        for steps in reversed(ways):
            before = steps.get("norm", projected)
            if self.rotates(before, used):
                return steps | {"rope": used}
            if same(before, used):
                return steps
        return None

    def rotates(self, before: Tensor, after: Tensor) -> bool:
        """Whether RoPE, with the tables that the layer was given, is what leads from one to the other."""
        assert self.mixer
        for cos, sin in rotation_tables(self.mixer.arguments):
            pairs = cos.shape[-1]
            if cos.shape != sin.shape or cos.shape[:-2] != before.shape[:1] or not 0 < 2 * pairs <= before.shape[-1]:
                continue
            halves = slice(pairs), slice(pairs, 2 * pairs)
            neighbours = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
            for first, second in (halves, neighbours):
                turned = before.clone()
                turned[..., first] = before[..., first] * cos - before[..., second] * sin
                turned[..., second] = before[..., second] * cos + before[..., first] * sin
                if close(turned, after):
                    return True
        return False

    def attention_maps(self, wanted: Callable[[str], bool]) -> Labels:
        attention, found = self.attention, {}
        if not attention or attention.probabilities is None:
            return {}
        if wanted("attn_probs"):
            averaged = attention.probabilities @ attention.for_each_head(attention.v)
            if close(averaged.transpose(0, 1), attention.output):
                found["attn_probs"] = attention.probabilities
        if wanted("attn_scores") and close((scores := attention.scores()).softmax(-1), attention.probabilities):
            found["attn_scores"] = scores
        return found

    def heads(self, with_shares: bool) -> Labels:
        if not self.mixer or not self.projection or not is_linear(module := self.projection.module):
            return {}
        size = self.attention.v.shape[-1] if self.attention else getattr(self.mixer.module, "head_dim", None)
        if not size or self.projection.input.dim() != 2 or self.projection.input.shape[-1] % size:
            return {}
        found = {"attn_out": self.projection.input.unflatten(-1, (-1, size))}
        if with_shares:
            weight = module.weight.T if isinstance(module, torch.nn.Linear) else module.weight  # [H * D, W]
            parts = torch.einsum("thd,hdw->thw", found["attn_out"], weight.unflatten(0, (-1, size)))
            if close(parts.sum(1) + (0 if module.bias is None else module.bias), self.projection.output):
                found["head_out"] = parts
        return found


def spy(path: str, module: Any, receive: Callable[[Call], None]) -> Any:
    """Returns a context in which receive gets each run of the module."""
    forward = module.forward

    def wrapper(*arguments: Any, **options: Any) -> Any:
        given = snapshot(arguments or options.get("hidden_states"))
        result = forward(*arguments, **options)
        receive(Call(path, module, given, snapshot(result), [*arguments, *options.values()]))
        return result

    return mock.patch.object(module, "forward", wrapper)


def families_of(modules: Iterable[Any]) -> list[Any]:
    """Returns the Python modules that define these and have an attention function."""
    families = {sys.modules[type(module).__module__] for module in modules}
    return [family for family in families if "eager_attention_forward" in vars(family)]


def spy_on_attention(family: Any, receive: Callable[[Attention], None]) -> Any:
    """Reaches tensors that are no module's input or output, by wrapping a family's attention function."""
    attend = family.eager_attention_forward

    def wrapper(module: Any, q: Tensor, k: Tensor, v: Tensor, *rest: Any, **options: Any) -> Any:
        result = attend(module, q, k, v, *rest, **options)
        mask = rest[0] if rest else options.get("attention_mask")
        receive(Attention(module, q[0], k[0], v[0], snapshot(mask), options, result[0][0], snapshot(result[1])))
        return result

    return mock.patch.object(family, "eager_attention_forward", wrapper)


class Tracer:
    """Collects the tensors of one forward pass. It holds the modules' inputs and outputs for one layer at a time."""

    def __init__(self, tokens: int, wanted: Callable[[str], bool]) -> None:
        self.tokens, self.wanted = tokens, wanted
        self.tensors: Labels = {}
        self.left_out: list[str] = []
        self.calls: list[Call] = []
        self.attentions: list[Attention] = []
        self.layers_run = 0
        self.stream: Tensor = None  # the last layer's output
        self.final_norm: Call | None = None

    def keep(self, name: str, value: Tensor) -> None:
        if not self.wanted(name):
            return
        if value is None:
            self.left_out.append(name)
        else:
            self.tensors[name] = value.clone(memory_format=torch.contiguous_format)

    def end_layer(self, whole: Call) -> None:
        """Layers are numbered as they run, so one that runs twice counts twice."""
        prefix = f"layer.{self.layers_run}."
        layer = Layer(whole, self.calls, self.attentions)
        found = layer.labels(lambda stage: self.wanted(prefix + stage)) if self.carries_stream(whole) else {}
        if self.layers_run == 0:
            self.keep("embed_out", found.get("layer_in"))
        expected = layer.expected()
        for stage in STAGES:
            if stage in found or stage in expected:
                self.keep(prefix + stage, found.get(stage))
        self.layers_run += 1
        self.stream = found.get("layer_out")
        self.calls.clear()
        self.attentions.clear()

    def carries_stream(self, layer: Call) -> bool:
        """Whether a layer takes and gives one row for each token."""
        if layer.input is None or layer.output is None:
            return False
        return layer.input.shape == layer.output.shape and layer.input.shape[:-1] == (self.tokens,)

    def end_norm(self, norm: Call) -> None:
        self.final_norm = norm if same(norm.input, self.stream) else self.final_norm

    def end_model(self, model: Any, output: Any) -> None:
        norm = self.final_norm if self.final_norm and same(self.final_norm.input, self.stream) else None
        if not norm and same(snapshot(getattr(output, "last_hidden_state", None)), self.stream):
            self.keep("final_norm", self.stream)  # the last layer ends in its own norm
        else:
            self.keep("pre_final_norm", norm and norm.input)
            self.keep("final_norm", norm and norm.output)
        if hasattr(output, "logits"):  # a classifier's are not over the vocabulary
            self.keep("logits", snapshot(output.logits) if model.get_output_embeddings() is not None else None)

    def summary(self) -> str:
        """Lists what was left out, with a star for all layers."""
        layers: dict[str, list[str]] = defaultdict(list)
        for name in self.left_out:
            *place, stage = name.split(".")
            layers[stage] += place[1:]
        names = []
        for stage, numbers in layers.items():
            which = "*" if len(numbers) == self.layers_run else "{" + ",".join(numbers) + "}"
            names.append(f"layer.{which}.{stage}" if numbers else stage)
        return " ".join(names)


def text_modules(model: Any) -> dict[str, Any]:
    return {path: module for path, module in model.named_modules() if not re.search("vision|visual|audio", path)}


def layers_of(model: Any) -> list[str]:
    """Returns the paths of the layers, or none unless they are a single list."""
    layers = [path for path in text_modules(model) if re.fullmatch(r"(\D+\.)?(layers?|h|blocks)\.\d+", path)]
    return layers if len({path.rpartition(".")[0] for path in layers}) == 1 else []


def trace(model: Any, ids: list[int], pattern: str | None = None) -> Labels:
    """Returns the tensors that match a pattern, or else all but the large ones. Attention must be eager."""

    def wanted(name: str) -> bool:
        return any(fnmatchcase(name, one) for one in pattern.split()) if pattern else not name.endswith(LARGE)

    tracer = Tracer(len(ids), wanted)
    text, layers = text_modules(model), layers_of(model)
    with ExitStack() as spies, torch.no_grad():
        for path, module in text.items():
            owner = next((layer for layer in layers if path.startswith(layer + ".")), None)
            if path in layers:
                spies.enter_context(spy(path, module, tracer.end_layer))
            elif owner:
                spies.enter_context(spy(path.removeprefix(owner + "."), module, tracer.calls.append))
            elif is_norm(module):
                spies.enter_context(spy(path, module, tracer.end_norm))
        for family in families_of(text.values()):
            spies.enter_context(spy_on_attention(family, tracer.attentions.append))
        tracer.end_model(model, model(torch.tensor([ids]), use_cache=False))
    if tracer.left_out:
        print(f"left out, as the model lacks them or they could not be verified: {tracer.summary()}", file=sys.stderr)
    return tracer.tensors


def run_modules(model: Any, ids: list[int], pattern: str) -> Labels:
    """Returns what the modules that match a pattern give or take, in the order in which they do."""
    paths = {module: path for path, module in model.named_modules() if path}
    tensors: Labels = {}
    runs: Counter[str] = Counter()

    def keep(module: Any, part: str, value: Any) -> None:
        name = paths.get(module, "") + part
        wanted = any(fnmatchcase(name, one) and (":" in one) == bool(part) for one in pattern.split())
        if not wanted or not torch.is_tensor(value) or value.is_complex():
            return
        if re.fullmatch(OUR_NAMES, name):  # a head called embed_out must not pass for our embeddings
            name += ":output"
        runs[name] += 1
        tensors[name if runs[name] == 1 else f"{name}#{runs[name]}"] = snapshot(value)

    def before(module: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        keep(module, ":input", arguments[0] if arguments else options.get("hidden_states"))

    def after(module: Any, _: Any, result: Any) -> None:
        results = list(result.values()) if isinstance(result, dict) else result
        for index, value in enumerate(results if isinstance(results, tuple | list) else [results]):
            keep(module, f":{index}" if index else "", value)

    def attended(attention: Attention) -> None:
        for part, value in {":query": attention.q, ":key": attention.k, ":value": attention.v}.items():
            keep(attention.module, part, value[None])

    with ExitStack() as spies, torch.no_grad():
        for module in paths:
            spies.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
            spies.enter_context(module.register_forward_hook(after))
        for family in families_of(paths):
            spies.enter_context(spy_on_attention(family, attended))
        model(torch.tensor([ids]), use_cache=False)
    return tensors


def trace_modules(model: Any, ids: list[int], pattern: str) -> Labels:
    """Returns modules' tensors under their own paths, each with its tokens as the first axis."""
    # An axis may have the prompt's length by chance. That of the tokens also follows another prompt's.
    length = 2 if len(ids) == 3 else 3
    tensors, others = run_modules(model, ids, pattern), run_modules(model, (ids * 3)[:length], pattern)
    kept, left_out = {}, []
    for name in list(tensors):
        value = tensors.pop(name)
        sizes = list(zip(value.shape, others[name].shape if name in others else (), strict=False))
        changes = [pair for pair in sizes if pair[0] != pair[1]]
        if changes != [(len(ids), length)] or value.dim() != others[name].dim() or not value.numel():
            left_out.append(re.sub(r"(?<=\.)\d+(?=[.:#]|$)|(?<=#)\d+", "*", name))
            continue
        value = value.movedim(sizes.index(changes[0]), 0)
        kept[name] = (value if value.dim() > 1 else value[:, None]).contiguous()
    if left_out:
        print(f"left out, as they have no one axis of tokens: {' '.join(dict.fromkeys(left_out))}", file=sys.stderr)
    return kept


def save(path: str, tensors: dict[str, Any], ids: list[int], pieces: list[str], positions: list[int] | None) -> None:
    entries, stored = [], {}
    for name, tensor in tensors.items():
        by_key = bool(re.fullmatch(r"layer\.\d+\.attn_(scores|probs)", name))  # [heads, tokens, keys]
        entry: dict[str, Any] = {"name": name, "by_key": by_key}
        if positions:
            entry["positions"] = [range(len(ids))[position] for position in positions]
            tensor = tensor.index_select(int(by_key), torch.tensor(entry["positions"]))
        entries.append(entry)
        stored[name] = tensor
    header = {"version": FORMAT_VERSION, "tokens": ids, "pieces": pieces, "prompt": len(ids), "tensors": entries}
    save_file(stored, path, {"dopplernb.trace": json.dumps(header)})


def load(source: str, trust_remote_code: bool = False) -> Any:
    """Loads a checkpoint as the class that its config names."""
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=trust_remote_code)
    options: dict[str, Any] = {"attn_implementation": "eager", "experts_implementation": "eager"}
    own = [name for name in ("AutoModelForCausalLM", "AutoModel") if name in getattr(config, "auto_map", {})]
    names = config.architectures or ["AutoModelForCausalLM"]
    if own and (trust_remote_code or not hasattr(transformers, names[0])):
        names, options["trust_remote_code"] = own, trust_remote_code
    return getattr(transformers, names[0]).from_pretrained(source, dtype=torch.float32, **options).eval()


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
    parser.add_argument(
        "--modules",
        help='patterns of modules to save under their own paths too, such as "*" or "*.mlp *.mlp:input *attn:query"',
    )
    parser.add_argument("--trust-remote-code", action="store_true", help="run the Python that comes with the model")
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
    model, modules = load(arguments.model, arguments.trust_remote_code), arguments.modules
    if not modules and not arguments.names and not layers_of(model):
        print("found no single list of layers, so every module is saved under its own path", file=sys.stderr)
        modules = "*"
    tensors = trace(model, ids, arguments.names)
    for one in (arguments.names or "").split():
        if not any(fnmatchcase(name, one) for name in tensors):
            parser.error(f"no tensor matches {one}; --modules takes the model's own names")
    if modules:
        own = trace_modules(model, ids, modules)
        for one in modules.split():
            if not any(fnmatchcase(name.removesuffix(":output"), one) for name in own):
                paths = dict.fromkeys(re.sub(r"\.\d+\b", ".*", path) for path, _ in model.named_modules() if path)
                parser.error(f"no module with a row for each token matches {one}; the model has {' '.join(paths)}")
        tensors = own | tensors  # the logits stay last
    save(arguments.output, tensors, ids, pieces, arguments.positions)
    print(f"wrote {len(tensors)} tensors of {len(ids)} tokens to {arguments.output}")


if __name__ == "__main__":
    main()
