"""The rows of studies that take derivatives, or run a user's module or family."""

from pathlib import Path
from statistics import median

import study_cells
import torch
from studies import (
    ROUNDED,
    STRICT,
    Inputs,
    Outcome,
    Rows,
    Studies,
    checked,
    difference,
    growth,
    paired_prompts,
    race,
    spread,
)


def beside_bf16(ours: Outcome, theirs: Outcome) -> list[str]:
    ratio = median(theirs.seconds) / median(ours.seconds)
    return ["the same", spread(ours.seconds), "PyTorch in bf16", spread(theirs.seconds), f"**{ratio:.2f}**", "", ""]


def attribution(studies: Studies, target: float, most_passes: float) -> Rows:
    count, length, shape = studies.size(256, 4), 15, studies.qwen.shape
    inputs, model = paired_prompts(count, length, shape.vocabulary), studies.qwen.folder()
    ours = studies.run_cell(study_cells.ATTRIBUTION, inputs, model)
    theirs = studies.run_pytorch("attribution", inputs, model, "f32", ours)
    work = f"{studies.qwen.name}: `Attribute` over all heads for {count} prompts of {length} tokens"
    yield from checked(
        race(work, ours.seconds, "PyTorch in f32", theirs.seconds, target), difference(ours, theirs), ROUNDED
    )
    yield beside_bf16(ours, studies.run_pytorch("attribution", inputs, model, "bf16", ours))

    exact = studies.run_cell(study_cells.ATTRIBUTION, inputs, model, "exact" if studies.backend == "webgpu" else None)
    forward = exact.report["forward_seconds"]
    passes = growth(median(exact.seconds) / median(forward), most_passes)
    row = ["the same on `exact`", spread(exact.seconds), "our `Measure` of the prompts", spread(forward), *passes]
    yield from checked(row, difference(exact, theirs), STRICT)


def autoencoder(width: int, features: int) -> Inputs:
    decoder = torch.nn.functional.normalize(torch.randn(features, width, generator=torch.Generator().manual_seed(0)))
    return {
        "W_enc": decoder.T.contiguous() / 8,
        "b_enc": torch.zeros(features),
        "W_dec": decoder,
        "b_dec": torch.zeros(width),
    }


def training(studies: Studies, target: float) -> Rows:
    rows, width, features = studies.size(4096, 64), studies.size(768, 96), studies.size(24576, 384)
    inputs = autoencoder(width, features) | {
        "data": torch.randn(rows, width, generator=torch.Generator().manual_seed(1))
    }
    code, steps = study_cells.AUTOENCODER + study_cells.TRAINING, 1 if studies.on_cpu else 100
    ours = studies.run_cell(code, inputs, None, backend=studies.backend, steps=steps)
    theirs = studies.run_pytorch("training", inputs, None, "f32", ours)
    work = f"a step of Adam for a {width} × {features:,} autoencoder, on {rows:,} rows"
    error = difference(*(Outcome(side.report, side.result[:2]) for side in (ours, theirs)))  # before and after one step
    yield from checked(race(work, ours.seconds, "PyTorch in f32", theirs.seconds, target), error, STRICT)
    if not studies.on_cpu:
        yield beside_bf16(ours, studies.run_pytorch("training", inputs, None, "bf16", ours))


def decoding(studies: Studies, code: str, inputs: Inputs, model: Path, work: str, most: float) -> Rows:
    """Times the decode of the variant that some code makes, beside that of the model itself."""
    tokens = studies.size(128, 8)
    ours = studies.run_cell(code + study_cells.DECODING, inputs, model, tokens=tokens)
    plain = ours.report["plain_seconds"]
    slowing = growth(median(ours.seconds) / median(plain), most)
    yield [f"{work}, decoding {tokens} tokens", spread(ours.seconds), "the model as it is", spread(plain), *slowing, ""]


def splicing(studies: Studies, most: float) -> Rows:
    gpt2, features = studies.gpt2, 32 * studies.gpt2.width
    code = f'name := "layer.{gpt2.layers - 1}.layer_in"\n' + study_cells.AUTOENCODER + study_cells.SPLICING
    work = f"{gpt2.name} with a {gpt2.width} × {features:,} autoencoder"
    yield from decoding(studies, code, autoencoder(gpt2.width, features), gpt2.folder(), work, most)


def pasted(studies: Studies, most: float) -> Rows:
    model, inputs = studies.qwen.folder(), {"unused": torch.zeros(1)}
    source = studies.run_cell(study_cells.FAMILY_SOURCE, inputs, model).report["source"]
    code = source + "variant := m.With(doppler.Family(llama))\n"
    yield from decoding(studies, code, inputs, model, f"{studies.qwen.name} with Llama pasted into a cell", most)
