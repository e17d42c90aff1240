"""Work on many prompts in one call, timed from a cell and beside a peer that is given the same inputs."""

import argparse
import json
import math
import os
import platform
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import batched_bench
import study_cells
import torch
from cells import load_call, run_cell
from checkpoint import Checkpoint, ProgramError, run_program
from gpt2 import GPT2Checkpoint
from overheads import verdict
from safetensors.torch import load_file, save_file

HEADER = """\
| Work | dopplernb | Against | Its figure | Ratio | Target | Results differ by |
|---|--:|---|--:|--:|---|---|"""
LEGEND = """\
Seconds are medians (fastest-slowest). Against a peer, the ratio is its time over ours; against our own work, it is
the first figure over the second. Results differ by the norm of their difference, over that of the other side's."""

CORES = 2
ROUNDS = 10  # the times that TraceEach's longer corpus holds the shorter
ALLOWANCE = 1.1  # for noise, over ROUNDS times the time and over the same memory
CHECKED_PROMPTS = 16
PRODUCT_RUNS = 15  # a product is short
# How far results may differ where both sides work in f32, and where one has 16-bit factors. Unrelated ones differ by
# 1 or more, and PyTorch's bf16 is itself about 0.05 from f32 after 28 layers.
STRICT, ROUNDED = 1e-3, 0.1

Rows = Iterator[list[str]]
Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Outcome:
    """What one side did: its report, which has the seconds of each run, and what it computed."""

    report: dict[str, Any]
    result: torch.Tensor

    @property
    def seconds(self) -> list[float]:
        return self.report["seconds"]


def exchange(inputs: Inputs, side: Callable[[Path], object]) -> Outcome:
    """Runs a side in a folder that holds the inputs, and reads what it leaves there."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_file(inputs, folder / "inputs.safetensors")
        side(folder)
        (result,) = load_file(folder / "result.safetensors").values()
        return Outcome(json.loads((folder / "report.json").read_text()), result.clone())


def random_prompts(count: int, length: int, vocabulary: int, seed: int = 0) -> torch.Tensor:
    """Returns token ids, [count, length]. No two prompts begin alike, so none shares a prefix."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(vocabulary, (count, length), generator=generator)
    ids[:, 0] = torch.randperm(vocabulary, generator=generator)[:count]
    return ids


def paired_prompts(count: int, length: int, vocabulary: int) -> Inputs:
    """Returns prompts, a source for each, and a right and a wrong answer."""
    right, wrong = random_prompts(2 * count, 1, vocabulary, seed=2).reshape(2, count)
    return {
        "prompts": random_prompts(count, length, vocabulary),
        "sources": random_prompts(count, length, vocabulary, seed=1),
        "right": right.clone(),
        "wrong": wrong.clone(),
    }


def difference(ours: Outcome, theirs: Outcome) -> float:
    if ours.result.shape != theirs.result.shape:
        return math.inf
    return float((ours.result - theirs.result).norm() / theirs.result.norm())


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.3g} s ({min(seconds):.3g}-{max(seconds):.3g})"


def race(work: str, ours: list[float], peer: str, theirs: list[float], target: float) -> list[str]:
    ratio = statistics.median(theirs) / statistics.median(ours)
    return [work, spread(ours), peer, spread(theirs), f"**{ratio:.2f}**", verdict(ratio >= target, str(target))]


def growth(ratio: float, most: float) -> list[str]:
    return [f"**{ratio:.2f}**", verdict(ratio <= most, f"at most {most:.3g}")]


def checked(row: list[str], error: float, tolerance: float) -> Rows:
    """Yields the row with how far its results differ, and then fails if that is too far, or NaN."""
    agree = error <= tolerance
    yield [*row, f"{error:.1e}" + ("" if agree else ": **too much**")]
    if not agree:
        raise ProgramError(f"the results differ by {error:.1e}, and may by {tolerance:g}")


def processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    return found[1] if found else platform.machine()


@contextmanager
def on_few_cores() -> Iterator[None]:
    """Keeps the programs that are started to CORES processors, of different physical cores if there are enough."""
    allowed = os.sched_getaffinity(0)
    cores: dict[object, int] = {}
    for processor in sorted(allowed):
        siblings = Path(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else processor, processor)
    os.sched_setaffinity(0, (list(cores.values()) if len(cores) >= CORES else sorted(allowed))[:CORES])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Studies:
    """The rows, on one backend and on the device of PyTorch's that goes with it."""

    def __init__(self, options: argparse.Namespace, setups: dict[str, None], on_cpu: bool) -> None:
        self.options = options
        self.setups = setups
        self.on_cpu = on_cpu
        self.backend: str = "cpu" if on_cpu else options.backend
        self.path: str | None = None if on_cpu else options.path
        self.torch_device = "cpu" if on_cpu else options.torch_device
        self.qwen = Checkpoint("qwen3-0.6b", options.folder, options.shrink)
        self.gpt2 = GPT2Checkpoint(options.folder, options.shrink)

    def size(self, full: int, shrunken: int) -> int:
        return shrunken if self.options.shrink else full

    def run_cell(
        self, code: str, inputs: Inputs, model: Path | None, path: str | None = None, **variables: object
    ) -> Outcome:
        variables = {"runs": self.options.runs, **variables}
        lines = [f"{name} := {json.dumps(value)}" for name, value in variables.items()]
        if model:
            lines += [f"m := {load_call(model, self.backend, path or self.path)}"]
        source = "\n".join([*lines, study_cells.PRELUDE, code])
        ours = exchange(inputs, partial(run_cell, self.options.dopplernb, source))
        self.setups[f"dopplernb's cells: {ours.report['device']}" + (f", path `{self.path}`" if self.path else "")] = (
            None
        )
        return ours

    def run_pytorch(self, job: str, inputs: Inputs, model: Path | None, dtype: str, ours: Outcome) -> Outcome:
        """Runs PyTorch as often as our side ran, and on the processor with as many threads."""
        flags: list[object] = ["--device", self.torch_device, "--dtype", dtype, "--runs", len(ours.seconds)]
        if model:
            flags += ["--model", model]
        if self.torch_device == "cpu":
            flags += ["--threads", ours.report["threads"]]
        script = Path(__file__).with_name("with_pytorch.py")
        theirs = exchange(inputs, lambda folder: run_program(sys.executable, script, job, folder, *flags))
        self.setups[f"PyTorch {theirs.report['version']}: {theirs.report['device']}"] = None
        return theirs

    def last_layer(self, dtype: str, target: float) -> Rows:
        count, length, shape = self.size(1024, 24), self.size(64, 16), self.qwen.shape
        inputs = {
            "prompts": random_prompts(count, length, shape.vocabulary),
            "checked": torch.linspace(0, count - 1, CHECKED_PROMPTS).long(),
        }
        path, model = "exact" if dtype == "f32" else None, self.qwen.folder()
        ours = self.run_cell(study_cells.LAST_LAYER, inputs, model, path, name=f"layer.{shape.layers - 1}.layer_out")
        theirs = self.run_pytorch("last-layer", inputs, model, dtype, ours)
        work = f"{self.qwen.name}: the last layer of {count:,} prompts × {length} tokens, to the host"
        work += ", on `exact`" if path else ""
        row = race(work, ours.seconds, f"PyTorch hooks in {dtype}", theirs.seconds, target)
        yield from checked(row, difference(ours, theirs), STRICT if path else ROUNDED)

    def patching(self, target: float) -> Rows:
        count, length, gpt2 = self.size(32, 4), 15, self.gpt2
        inputs = paired_prompts(count, length, gpt2.vocabulary)
        ours = self.run_cell(study_cells.PATCHING, inputs, gpt2.folder())
        dtypes = ["f32"] if self.on_cpu else ["f32", "bf16"]
        theirs = {dtype: self.run_pytorch("patching", inputs, gpt2.folder(), dtype, ours) for dtype in dtypes}
        best = min(dtypes, key=lambda dtype: statistics.median(theirs[dtype].seconds))
        work = f"{gpt2.name}: patching {gpt2.layers * gpt2.heads} heads for {count} prompts of {length} tokens"
        row = race(work, ours.seconds, f"PyTorch in {best}, a batched pass a head", theirs[best].seconds, target)
        strict = self.backend != "webgpu" or self.path == "exact"
        yield from checked(row, difference(ours, theirs["f32"]), STRICT if strict else ROUNDED)

    def generation(self, target: float) -> Rows:
        count, length, tokens = self.size(64, 4), self.size(32, 8), self.size(64, 4)
        program, device = self.options.llama_batched_bench, self.options.llama_device
        self.setups[f"llama-batched-bench: {batched_bench.hardware(program, device)}, device `{device}`"] = None
        inputs = {"prompts": random_prompts(count, length, self.qwen.shape.vocabulary)}
        ours = self.run_cell(study_cells.GENERATION, inputs, self.qwen.folder(), tokens=tokens)
        if ours.result.tolist() != [[length, tokens]] * count:
            raise ProgramError(f"not every prompt ran {length} tokens and gained {tokens}: {ours.result.tolist()}")
        theirs, settings = batched_bench.best_seconds(
            program, device, self.qwen.f16(), prompts=count, length=length, tokens=tokens, runs=self.options.runs
        )
        work = f"{self.qwen.name}: {tokens} tokens for each of {count} prompts of {length}"
        yield [*race(work, ours.seconds, f"`llama-batched-bench {settings}`", theirs, target), "token counts agree"]

    def trace_each(self) -> Rows:
        # On the processor an early layer gives many traces for little arithmetic, so keeping them would show.
        model: Checkpoint | GPT2Checkpoint = self.gpt2 if self.on_cpu else self.qwen
        if self.on_cpu:
            count, layer, vocabulary = self.size(128, 16), 0, self.gpt2.vocabulary
        else:
            count, layer, vocabulary = self.size(1024, 16), self.qwen.shape.layers - 1, self.qwen.shape.vocabulary
        length, name = self.size(64, 16), f"layer.{layer}.layer_out"
        inputs = {"prompts": random_prompts(count, length, vocabulary)}
        short, long = (
            self.run_cell(study_cells.TRACE_EACH, inputs, model.folder(), name=name, rounds=rounds)
            for rounds in (1, ROUNDS)
        )
        against = f"{count:,} prompts"
        work = f"{model.name}: TraceEach of `{name}` over {ROUNDS * count:,} prompts × {length} tokens"
        ratio = statistics.median(long.seconds) / statistics.median(short.seconds)
        row = [work, spread(long.seconds), against, spread(short.seconds), *growth(ratio, ROUNDS * ALLOWANCE)]
        yield from checked(row, difference(long, short), STRICT)
        for place in ["host"] if self.backend == "cpu" else ["host", "device"]:
            more, fewer = (side.report[f"{place}_bytes"] / 1e6 for side in (long, short))
            figures = [f"{more:,.0f} MB", against, f"{fewer:,.0f} MB"]
            yield [f"its peak memory on the {place}", *figures, *growth(more / fewer, ALLOWANCE), ""]

    def matmul(self, target: float) -> Rows:
        generator = torch.Generator().manual_seed(0)
        for sizes in (512, 768, 6144), (64, 768, 50257):
            m, k, n = (self.size(size, size // 8) for size in sizes)
            inputs = {"left": torch.randn(m, k, generator=generator), "right": torch.randn(k, n, generator=generator)}
            ours = self.run_cell(study_cells.MATMUL, inputs, None, runs=max(PRODUCT_RUNS, self.options.runs))
            theirs = self.run_pytorch("matmul", inputs, None, "f32", ours)
            row = race(f"`MatMul`, {m} × {k} × {n}", ours.seconds, "PyTorch in f32", theirs.seconds, target)
            yield from checked(row, difference(ours, theirs), STRICT)
