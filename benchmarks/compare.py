"""Measures dopplernb against llama.cpp on the same weights, and against its other targets. Prints Markdown tables."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import overheads
import studies
import study_rows
import torch
from checkpoint import DEFAULT_FOLDER, Checkpoint, ProgramError, run_program
from overheads import Overheads, verdict

# For each shape and format, the work that is measured, and the least ratio to llama.cpp that it should reach.
TARGETS: dict[str, dict[str, float]] = {
    "qwen3-0.6b/16-bit": {"decode": 2.2, "prefill": 1.2, "deep": 1.5, "long": 0.8},
    "qwen3-0.6b/q4_k_m": {"decode": 1.8, "prefill": 0.8},
    "gemma-3-270m/16-bit": {"decode": 1.5},
    "gemma-3-1b/16-bit": {"decode": 1.5},
    "lfm2-1.2b/16-bit": {"decode": 1.5},
    "qwen3.5-0.8b/16-bit": {"decode": 1.5},
    "llama-3-8b/16-bit": {"decode": 1.15, "prefill": 0.8},
    "llama-3-8b/q4_k_m": {"decode": 1.5, "prefill": 0.8},
    "smollm2-135m/16-bit": {"decode": 0.9, "prefill": 0.9},
    "smollm2-135m/q8_0": {"decode": 0.9, "prefill": 0.9},
}
OVERHEADS = ["sampling", "cell", "start", "cublas", "transformers"]
OVERHEADS_SHAPE = "qwen3-0.6b"
ROWS = [*TARGETS, *OVERHEADS, *study_rows.ROWS]
# SmolLM2's and studies-cpu's targets are those of the cpu backend, and transformers takes minutes to compile.
DEFAULT_ROWS = [name for name in ROWS if not name.startswith(("smollm2", "studies-cpu", "transformers"))]

HEADER = """\
| Model | Weights | Work | dopplernb | llama.cpp | Flash attention | Ratio | Target | dopplernb's rate |
|---|---|---|--:|--:|---|--:|---|--:|"""


@dataclass(frozen=True)
class Speed:
    """Tokens a second over several runs."""

    median: float
    slowest: float
    fastest: float

    def __str__(self) -> str:
        digits = 0 if self.median >= 100 else 1
        return f"{self.median:,.{digits}f} ({self.slowest:,.{digits}f}-{self.fastest:,.{digits}f})"


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        # What each side says it ran on, for the lines under the table.
        self.setups: dict[str, None] = {}
        self.failures: list[str] = []
        self.limits: dict[str, float] = {}  # the device's, by unit, once they are measured
        self.started = time.monotonic()

    def checkpoint(self, row: str) -> Checkpoint:
        shape = OVERHEADS_SHAPE if row in OVERHEADS else row.split("/")[0]
        return Checkpoint(shape, self.options.folder, self.options.shrink)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Notes a failure and goes on, so that it costs no other measurement."""
        try:
            yield
        except Exception as error:  # a full disk or GPU, or an odd report, as well as a failed program
            self.failures.append(what)
            print(f"{what} failed: {error}", file=sys.stderr, flush=True)
        if self.options.verbose:
            print(f"{what}: done at {time.monotonic() - self.started:.0f} s", file=sys.stderr, flush=True)

    def write_checkpoints(self, rows: list[str]) -> None:
        """Writes all files at once and before any timing, which the writing would disturb."""

        def write_folder(checkpoint: Checkpoint) -> None:
            with self.attempt(f"writing {checkpoint.name}"):
                checkpoint.folder()

        def write_ggufs(checkpoint: Checkpoint, formats: list[str]) -> None:
            with self.attempt(f"writing {checkpoint.name} as GGUF"):
                checkpoint.f16()
                for mix in set(formats) - {"16-bit"}:
                    checkpoint.quantised(mix)

        rows, of_studies = (
            [row for row in rows if row not in study_rows.ROWS],
            [row for row in rows if row in study_rows.ROWS],
        )
        with ThreadPoolExecutor(max(1, 2 * len(rows))) as pool:
            for name, checkpoint in {self.checkpoint(row).name: self.checkpoint(row) for row in rows}.items():
                formats = [row.partition("/")[2] for row in rows if self.checkpoint(row).name == name]
                if "16-bit" in formats or "" in formats:
                    pool.submit(write_folder, checkpoint)
                if any(formats):
                    pool.submit(write_ggufs, checkpoint, [mix for mix in formats if mix])
        for row in of_studies:
            with self.attempt(f"writing the model of {row}"):
                study_rows.write_checkpoints(row, self.options)
        torch.cuda.empty_cache()  # the engines need the GPU's memory

    def print_rows(self, what: str, measure: Callable[..., Iterator[list[str]]], *arguments: object) -> None:
        with self.attempt(what):
            for row in measure(*arguments):
                print("|", " | ".join(row), "|", flush=True)

    def run_dopplernb(self, model: Path, prompt: int, depth: int) -> dict[str, Any]:
        options = self.options
        flags = ["--json", "--backend", options.backend, "--runs", options.runs]
        flags += ["--prompt", max(prompt, 1), "--tokens", options.tokens, "--depth", depth]
        if options.path:
            flags += ["--path", options.path]
        report = json.loads(run_program(options.dopplernb, "bench", model, *flags))
        self.setups[f"dopplernb: {report['device']}, backend `{report['backend']}`, path `{report['path']}`"] = None
        return report

    def run_llama_cpp(self, model: Path, prompt: int, depth: int) -> list[dict[str, Any]]:
        options = self.options
        # Naming the device makes llama-bench fail where it would quietly use the CPU, or CUDA.
        flags = ["--output", "json", "--device", options.llama_device, "--repetitions", options.runs]
        flags += ["--n-prompt", prompt, "--n-gen", options.tokens, "--n-depth", depth]
        flags += ["--model", model, "--flash-attn", "0,1"]
        tests: list[dict[str, Any]] = json.loads(run_program(options.llama_bench, *flags))
        first = tests[0]
        hardware = first["gpu_info"] or f"{first['cpu_info']}, {first['n_threads']} threads"
        self.setups[f"llama.cpp {first['build_commit']}: {hardware}, device `{first['devices']}`"] = None
        return tests

    def rate(self, value: float, unit: str) -> str:
        share = f", {value / self.limits[unit]:.0%} of the limit" if unit in self.limits else ""
        return f"{value:,.{1 if value >= 1 else 3}f} {unit}{share}"

    def rows(self, name: str, prompt: int, depth: int, targets: dict[str, float]) -> Iterator[list[str]]:
        checkpoint, weights = self.checkpoint(name), name.split("/")[1]
        if weights == "16-bit":
            our_model, their_model = checkpoint.folder(), checkpoint.f16()
        else:
            our_model = their_model = checkpoint.quantised(weights)
        prompt = prompt if "prefill" in targets else 0
        report = self.run_dopplernb(our_model, prompt, depth)
        tests = []
        with self.attempt(f"llama.cpp on {name}"):
            tests = self.run_llama_cpp(their_model, prompt, depth)

        for phase, target in targets.items():
            measured = report[phase]
            ours = Speed(measured["median"], measured["min"], measured["max"])
            peer, goal = ["failed", "", ""], ""
            if tests:
                theirs, flash_attention = best_of(tests, phase, measured["tokens"])
                peer = [str(theirs), "on" if flash_attention else "off", f"**{ours.median / theirs.median:.2f}**"]
                goal = verdict(ours.median >= target * theirs.median, str(target))
            if phase == "decode":
                rate = self.rate(report["decode_gb_per_s"], "GB/s")
            else:
                teraflops = ours.median * checkpoint.shape.prefill_operations() / 1e12
                rate = f"{teraflops:,.1f} TFLOP/s"  # the measured limit is f32's, which tensor cores pass
            work = f"{phase} {measured['tokens']}" + (f" at depth {depth:,}" if depth else "")
            yield [checkpoint.name, weights, work, str(ours), *peer, goal, rate]

    def print_ratios(self, names: list[str]) -> None:
        print(HEADER, flush=True)
        for name in names:
            targets = dict(TARGETS[name])
            deep, long = targets.pop("deep", None), targets.pop("long", None)
            self.print_rows(name, self.rows, name, self.options.prompt, 0, targets)
            if deep and self.options.depth:
                self.print_rows(f"{name} at depth", self.rows, name, 0, self.options.depth, {"decode": deep})
            if long and self.options.long:
                self.print_rows(f"{name} at length", self.rows, name, self.options.long, 0, {"prefill": long})
        print(f"\nTokens a second: the median of {self.options.runs} runs (slowest-fastest).")
        print("llama.cpp ran with flash attention on and off, and its better median is shown.\n", flush=True)

    def print_studies(self, names: list[str]) -> None:
        print(studies.HEADER, flush=True)
        for name in names:
            self.print_rows(name, study_rows.measure, name, self.options, self.setups)
        print(f"\n{studies.LEGEND}\n", flush=True)


def best_of(tests: list[dict[str, Any]], phase: str, tokens: int) -> tuple[Speed, bool]:
    """Returns llama.cpp's better speed for a piece of work, and whether it had flash attention."""
    count = "n_gen" if phase == "decode" else "n_prompt"
    same_work = [test for test in tests if test[count] == tokens]
    if not same_work:
        raise ProgramError(f"dopplernb measured a {phase} of {tokens} tokens, which is not what was asked for")
    best = max(same_work, key=lambda test: statistics.median(test["samples_ts"]))
    samples = best["samples_ts"]
    return Speed(statistics.median(samples), min(samples), max(samples)), bool(best["flash_attn"])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--rows", nargs="+", default=DEFAULT_ROWS, help=f"names or patterns among: {' '.join(ROWS)}")
    parser.add_argument("--transformers", action="store_true", help="add the rows of transformers, eager and compiled")
    parser.add_argument("--shrink", action="store_true", help="rehearse with tiny models; the figures mean nothing")
    parser.add_argument("--verbose", action="store_true", help="say when each step ends")
    parser.add_argument("--prompt", type=int, default=512, help="tokens to prefill")
    parser.add_argument("--tokens", type=int, default=128, help="tokens to decode")
    parser.add_argument("--long", type=int, default=8000, help="tokens in the long prefill; 0 leaves it out")
    parser.add_argument("--depth", type=int, default=4096, help="cached tokens in the deep decode; 0 leaves it out")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each piece of work")
    parser.add_argument("--dopplernb", default="bin/dopplernb", help="the binary")
    parser.add_argument("--generate", default="bin/generate", help="the binary of benchmarks/generate")
    parser.add_argument("--backend", default="webgpu", help="dopplernb's backend")
    parser.add_argument("--path", help="dopplernb's kernel path")
    parser.add_argument("--llama-bench", default="llama-bench", help="llama.cpp's binary")
    parser.add_argument("--llama-batched-bench", default="llama-batched-bench", help="its binary for many prompts")
    parser.add_argument("--llama-device", default="Vulkan0", help="one of `llama-bench --list-devices`, or none")
    parser.add_argument("--torch-device", default="cuda", help="PyTorch's device in the rows studies/*")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where checkpoints are kept")
    options = parser.parse_args()
    if min(options.prompt, options.tokens, options.runs) < 1 or options.depth < 0:
        parser.error("--prompt, --tokens and --runs must be positive, and --depth not negative")
    for pattern in options.rows:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row matches {pattern}; the rows are {' '.join(ROWS)}")
    patterns = [*options.rows, "transformers"] if options.transformers else options.rows
    options.rows = [name for name in ROWS if any(fnmatch(name, pattern) for pattern in patterns)]
    return options


def main() -> None:
    options = parse_options()
    comparison = Comparison(options)
    groups = (TARGETS, OVERHEADS, study_rows.ROWS)
    ratios, extras, of_studies = ([name for name in options.rows if name in group] for group in groups)
    comparison.write_checkpoints(options.rows)

    # The compiled program also measures the device's limit, for which any model with a tokenizer serves.
    with_folders = extras + [name for name in ratios if name.endswith("16-bit")]
    around = Overheads(options, comparison.checkpoint((with_folders or OVERHEADS)[0]))
    if options.backend == "webgpu" and with_folders:
        with comparison.attempt("measuring the device's limit"):
            bandwidth, arithmetic = around.compiled["limit_gb_per_s"], around.compiled["limit_teraflops"]
            comparison.limits = {"GB/s": bandwidth, "TFLOP/s": arithmetic}
            comparison.setups[f"the device's measured limits: {bandwidth:,.0f} GB/s, {arithmetic:.3g} TFLOP/s"] = None
    if ratios:
        comparison.print_ratios(ratios)
    if extras:
        print(overheads.HEADER, flush=True)
        for name in extras:
            comparison.print_rows(name, getattr(around, name))
        print(f"\nAll with {around.checkpoint.name} in bf16.\n")
    if of_studies:
        comparison.print_studies(of_studies)
    for setup in comparison.setups:
        print("-", setup, flush=True)
    if comparison.failures:
        sys.exit("These failed: " + "; ".join(comparison.failures))


if __name__ == "__main__":
    main()
