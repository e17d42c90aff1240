"""Measures dopplernb and llama.cpp in turn on the same weights, and prints a Markdown table."""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkpoint import DEFAULT_FOLDER, Checkpoint, ProgramError, run_program
from shapes import SHAPES

FORMATS = ["16-bit", "q4_k_m", "q8_0"]
HEADER = """\
| Model | Weights | Work | dopplernb | llama.cpp | Flash attention | Ratio | dopplernb's GB/s |
|---|---|---|--:|--:|---|--:|--:|"""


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

    def run_dopplernb(self, model: Path, depth: int) -> dict[str, Any]:
        options = self.options
        flags = ["--json", "--backend", options.backend, "--runs", options.runs]
        flags += ["--prompt", options.prompt, "--tokens", options.tokens, "--depth", depth]
        if options.path:
            flags += ["--path", options.path]
        report = json.loads(run_program(options.dopplernb, "bench", model, *flags))
        self.setups[f"dopplernb: {report['device']}, backend `{report['backend']}`, path `{report['path']}`"] = None
        return report

    def run_llama_cpp(self, model: Path, depth: int) -> list[dict[str, Any]]:
        options = self.options
        # Naming the device makes llama-bench fail where it would quietly use the CPU, or CUDA.
        flags = ["--output", "json", "--device", options.llama_device, "--repetitions", options.runs]
        flags += ["--n-prompt", 0 if depth else options.prompt, "--n-gen", options.tokens, "--n-depth", depth]
        flags += ["--model", model, "--flash-attn", "0,1"]
        tests: list[dict[str, Any]] = json.loads(run_program(options.llama_bench, *flags))
        first = tests[0]
        hardware = first["gpu_info"] or f"{first['cpu_info']}, {first['n_threads']} threads"
        self.setups[f"llama.cpp {first['build_commit']}: {hardware}, device `{first['devices']}`"] = None
        return tests

    def rows(self, checkpoint: Checkpoint, weights: str) -> Iterator[list[str]]:
        if weights == "16-bit":
            our_model, their_model = checkpoint.folder(), checkpoint.f16()
        else:
            our_model = their_model = checkpoint.quantised(weights)

        for depth in sorted({0, self.options.depth}):
            report = self.run_dopplernb(our_model, depth)
            tests = self.run_llama_cpp(their_model, depth)
            for phase in ["decode"] if depth else ["decode", "prefill"]:
                measured = report[phase]
                ours = Speed(measured["median"], measured["min"], measured["max"])
                theirs, flash_attention = best_of(tests, phase, measured["tokens"])
                yield [
                    checkpoint.name,
                    weights,
                    f"{phase} {measured['tokens']}" + (f" at depth {depth:,}" if depth else ""),
                    str(ours),
                    str(theirs),
                    "on" if flash_attention else "off",
                    f"**{ours.median / theirs.median:.2f}**",
                    f"{report['decode_gb_per_s']:,.1f}" if phase == "decode" else "",
                ]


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
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["qwen3-0.6b"], help="the models")
    parser.add_argument("--weights", nargs="+", choices=FORMATS, default=FORMATS[:2], help="their formats")
    parser.add_argument("--prompt", type=int, default=512, help="tokens to prefill")
    parser.add_argument("--tokens", type=int, default=128, help="tokens to decode")
    parser.add_argument("--depth", type=int, default=4096, help="cached tokens in the deep decode; 0 leaves it out")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each piece of work")
    parser.add_argument("--dopplernb", default="bin/dopplernb", help="the binary")
    parser.add_argument("--backend", default="webgpu", help="dopplernb's backend")
    parser.add_argument("--path", help="dopplernb's kernel path")
    parser.add_argument("--llama-bench", default="llama-bench", help="llama.cpp's binary")
    parser.add_argument("--llama-device", default="Vulkan0", help="one of `llama-bench --list-devices`, or none")
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where checkpoints are kept")
    options = parser.parse_args()
    if min(options.prompt, options.tokens, options.runs) < 1 or options.depth < 0:
        parser.error("--prompt, --tokens and --runs must be positive, and --depth not negative")
    return options


def main() -> None:
    options = parse_options()
    comparison = Comparison(options)
    failures = []

    print(HEADER, flush=True)
    for name in options.shapes:
        for weights in options.weights:
            # One model's failure does not cost the others' measurements.
            try:
                for row in comparison.rows(Checkpoint(name, options.folder), weights):
                    print("|", " | ".join(row), "|", flush=True)
            except ProgramError as error:
                failures.append(f"{name}, {weights}: {error}")

    print(f"\nTokens a second: the median of {options.runs} runs (slowest-fastest).")
    print("llama.cpp ran with flash attention on and off, and its better median is shown.\n")
    for setup in comparison.setups:
        print("-", setup, flush=True)
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
