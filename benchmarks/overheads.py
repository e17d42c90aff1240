"""What surrounds a model's arithmetic: sampling, a notebook cell, starting up, and other programs at the same work."""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cublas
from cells import load_call, run_cell
from checkpoint import Checkpoint, ProgramError, run_program

HEADER = """\
| Work | Seconds | Against | Seconds | Ratio | Target |
|---|--:|---|--:|--:|---|"""
# A generation is short, and the differences sought are a few percent.
RUNS = 9

CELL = """\
import ("fmt"; "time")
m := {load}
for range 1 + {runs} {{
    start := time.Now()
    m.Generate("once", doppler.Temperature(0), doppler.MaxTokens({tokens}), doppler.EndTokens())
    fmt.Printf("generated %.6f %.6f\\n", float64(time.Now().UnixMicro())/1e6, time.Since(start).Seconds())
}}"""


def generations(output: str) -> list[tuple[float, float]]:
    """Returns when each generation ended, and the seconds that it took."""
    found = [(float(end), float(taken)) for end, taken in re.findall(r"generated ([\d.]+) ([\d.]+)", output)]
    if not found:
        raise ProgramError(f"no generation was reported in:\n{output[-500:]}")
    return found


def warm_median(output: str) -> float:
    return statistics.median(taken for _, taken in generations(output)[1:])


def verdict(met: bool, target: str) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def row(work: str, seconds: float, against: str, other: float, most: float | None = None) -> list[str]:
    target = verdict(seconds <= most * other, f"at most {most:.2f}") if most else ""
    return [work, f"{seconds:.4g}", against, f"{other:.4g}", f"**{seconds / other:.2f}**", target]


class Overheads:
    def __init__(self, options: argparse.Namespace, checkpoint: Checkpoint) -> None:
        self.options = options
        self.checkpoint = checkpoint

    @cached_property
    def compiled(self) -> dict[str, Any]:
        """The report of benchmarks/generate."""
        options = self.options
        arguments = [
            self.checkpoint.folder(),
            options.backend,
            options.path or "",
            options.prompt,
            options.tokens,
            RUNS,
        ]
        report: dict[str, Any] = json.loads(run_program(options.generate, *arguments))
        return report

    def greedy(self) -> float:
        return float(statistics.median(self.compiled["greedy"]))

    def run_notebook(self, tokens: int, runs: int) -> str:
        load = load_call(self.checkpoint.folder(), self.options.backend, self.options.path)
        with tempfile.TemporaryDirectory() as scratch:
            return run_cell(self.options.dopplernb, CELL.format(load=load, tokens=tokens, runs=runs), Path(scratch))

    def run_transformers(self, mode: str, tokens: int, runs: int) -> str:
        script = Path(__file__).with_name("with_transformers.py")
        return run_program(sys.executable, script, self.checkpoint.folder(), mode, tokens, runs)

    def sampling(self) -> Iterator[list[str]]:
        work = f"{self.options.tokens} tokens with top-k 50 and top-p 0.9"
        yield row(work, statistics.median(self.compiled["sampled"]), "greedy", self.greedy(), most=1.10)

    def cell(self) -> Iterator[list[str]]:
        seconds = warm_median(self.run_notebook(self.options.tokens, RUNS))
        yield row(
            f"{self.options.tokens} tokens streamed from a cell", seconds, "compiled Go", self.greedy(), most=1.05
        )

    def start(self) -> Iterator[list[str]]:
        work, launched = "`dopplernb run`, from its start to the first token", time.time()
        ours = generations(self.run_notebook(1, 0))[0][0] - launched
        target, launched = verdict(ours < 2, "under 2 s"), time.time()
        try:
            theirs = generations(self.run_transformers("eager", 1, 0))[0][0] - launched
        except ProgramError:
            yield [work, f"{ours:.3f}", "", "", "", target]
            raise
        yield [*row(work, ours, "transformers", theirs)[:-1], target]

    def cublas(self) -> Iterator[list[str]]:
        seconds = cublas.product_seconds(self.checkpoint.shape, self.options.prompt)
        teraflops = self.options.prompt * self.checkpoint.shape.prefill_operations() / seconds / 1e12
        against = f"its products alone, by cuBLAS in strict f32: {teraflops:.3g} TFLOP/s"
        yield row(f"prefill {self.options.prompt}", self.compiled["prefill"], against, seconds)

    def transformers(self) -> Iterator[list[str]]:
        for mode in ("eager", "compiled"):
            seconds = warm_median(self.run_transformers(mode, self.options.tokens, self.options.runs))
            against = f"transformers, {mode}: {self.options.tokens / seconds:,.0f} tokens a second"
            yield row(f"{self.options.tokens} greedy tokens", self.greedy(), against, seconds)
