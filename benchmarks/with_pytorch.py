"""PyTorch's side of the rows in studies.py, with hooks on transformers' models.

As a cell does, it reads inputs.safetensors in a folder, and leaves report.json and result.safetensors there.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
BATCH = 128  # prompts

Inputs = dict[str, torch.Tensor]


def load_model(options: argparse.Namespace) -> Any:
    import transformers  # here, since the import is slow and a product does not need it

    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=DTYPES[options.dtype])
    return model.to(options.device).eval()


def last_layer(model: Any, inputs: Inputs) -> list[torch.Tensor]:
    """Returns the last layer's output for each prompt, on the host and in f32, as a trace has it."""
    outputs: list[torch.Tensor] = []
    body = model.base_model  # which makes no logits
    with body.layers[-1].register_forward_hook(lambda _module, _input, output: outputs.extend(output.float().cpu())):
        for batch in inputs["prompts"].split(BATCH):
            body(batch, use_cache=False)
    return outputs


def patching(model: Any, inputs: Inputs) -> torch.Tensor:
    """Returns each of GPT-2's heads' effect on the logit difference, [prompts, layers, heads], by a pass for each."""
    heads = model.config.n_head
    projections = [block.attn.c_proj for block in model.transformer.h]
    answers = torch.stack([inputs["right"], inputs["wrong"]], dim=1)
    sources: list[torch.Tensor] = []

    def measure(prompts: torch.Tensor) -> torch.Tensor:
        logits = model(prompts, use_cache=False, logits_to_keep=1).logits[:, -1].gather(1, answers).float()
        return logits[:, 0] - logits[:, 1]

    def by_head(arguments: tuple[torch.Tensor]) -> torch.Tensor:
        return arguments[0].unflatten(-1, (heads, -1))

    def restore(source: torch.Tensor, head: int, _module: object, arguments: tuple[torch.Tensor]) -> None:
        by_head(arguments)[:, :, head] = source[:, :, head]

    hooks = [p.register_forward_pre_hook(lambda _, arguments: sources.append(by_head(arguments))) for p in projections]
    model.transformer(inputs["sources"], use_cache=False)
    for hook in hooks:
        hook.remove()

    base, effects = measure(inputs["prompts"]), []
    for projection, source in zip(projections, sources, strict=True):
        for head in range(heads):
            with projection.register_forward_pre_hook(partial(restore, source, head)):
                effects.append(measure(inputs["prompts"]) - base)
    return torch.stack(effects, dim=1).unflatten(1, (-1, heads)).cpu()


def attribution(model: Any, inputs: Inputs) -> torch.Tensor:
    """Returns (source - own) · gradient for each head, [prompts, layers, heads], with the weights frozen."""
    layers, heads = model.base_model.layers, model.config.num_attention_heads
    answers = torch.stack([inputs["right"], inputs["wrong"]], dim=1)
    seen: list[torch.Tensor] = []

    def keep(_module: object, arguments: tuple[torch.Tensor]) -> None:
        seen.append(arguments[0].requires_grad_(torch.is_grad_enabled()))

    hooks, effects = [layer.self_attn.o_proj.register_forward_pre_hook(keep) for layer in layers], []
    for prompts, sources, pairs in zip(
        *(x.split(BATCH) for x in (inputs["prompts"], inputs["sources"], answers)), strict=True
    ):
        seen.clear()
        model.base_model(sources, use_cache=False)
        with torch.enable_grad():
            logits = model(prompts, use_cache=False, logits_to_keep=1).logits[:, -1].gather(1, pairs).float()
            clean, own = seen[: len(layers)], seen[len(layers) :]
            gradients = torch.autograd.grad((logits[:, 0] - logits[:, 1]).sum(), own)
        products = [
            ((a - b) * g).float().unflatten(-1, (heads, -1)).sum((1, 3))
            for a, b, g in zip(clean, own, gradients, strict=True)
        ]
        effects.append(torch.stack(products, dim=1))
    for hook in hooks:
        hook.remove()
    return torch.cat(effects).cpu()


def training(inputs: Inputs, options: argparse.Namespace) -> tuple[list[float], torch.Tensor]:
    """Returns the seconds of each of an autoencoder's steps after the first, and every loss. bf16 is by autocast."""
    weights = {name: inputs[name].requires_grad_() for name in ("W_enc", "b_enc", "W_dec", "b_dec")}
    adam, data, losses = torch.optim.Adam(weights.values(), fused=True), inputs["data"], []

    def step() -> None:
        with torch.enable_grad(), torch.autocast(options.device.type, torch.bfloat16, options.dtype == "bf16"):
            features = torch.addmm(weights["b_enc"], data - weights["b_dec"], weights["W_enc"]).relu()
            error = torch.addmm(weights["b_dec"], features, weights["W_dec"]) - data
            loss = (error.square().sum(1) + features.sum(1)).mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
        losses.append(loss.item())

    return timed(step, options.runs)[0], torch.tensor(losses)


def timed(work: Callable[[], Any], runs: int) -> tuple[list[float], Any]:
    """Returns the seconds of each run after a warm-up, and the last result. Work must end on the host."""
    result, seconds = work(), []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return seconds, result


def run_job(options: argparse.Namespace, inputs: Inputs) -> tuple[list[float], torch.Tensor]:
    if options.job == "matmul":
        return timed(lambda: inputs["left"] @ inputs["right"], options.runs)
    if options.job == "training":
        return training(inputs, options)
    if options.job == "attribution":
        return timed(partial(attribution, load_model(options).requires_grad_(False), inputs), options.runs)
    if options.job == "patching":
        return timed(partial(patching, load_model(options), inputs), options.runs)
    seconds, outputs = timed(partial(last_layer, load_model(options), inputs), options.runs)
    return seconds, torch.stack([outputs[index] for index in inputs["checked"].tolist()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["last-layer", "patching", "matmul", "attribution", "training"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="a Hugging Face folder")
    parser.add_argument("--device", type=torch.device, required=True)
    parser.add_argument("--dtype", choices=DTYPES, required=True)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()

    torch.set_float32_matmul_precision("highest")
    if options.threads:
        torch.set_num_threads(options.threads)
    stored = load_file(options.folder / "inputs.safetensors")
    inputs = {name: tensor.to(options.device, copy=True) for name, tensor in stored.items()}
    with torch.no_grad() if options.job in ("attribution", "training") else torch.inference_mode():
        seconds, result = run_job(options, inputs)

    on_gpu = options.device.type == "cuda"
    device = (
        torch.cuda.get_device_name(options.device) if on_gpu else f"the processor, {torch.get_num_threads()} threads"
    )
    save_file({"result": result}, options.folder / "result.safetensors")
    report = {"seconds": seconds, "device": device, "version": torch.__version__}
    (options.folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
