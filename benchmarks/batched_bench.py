"""Times llama.cpp's `llama-batched-bench` on generating from many prompts at once."""

import itertools
import json
import math
import statistics
from pathlib import Path

from checkpoint import ProgramError, run_program

CACHE_STEP = 256  # llama.cpp rounds each sequence's cache to a multiple of this many tokens


def hardware(program: str, device: str) -> str:
    if device == "none":
        return "the processor"
    for line in run_program(program, "--list-devices").splitlines():
        name, _, description = line.strip().partition(": ")
        if name == device:
            return description
    raise ProgramError(f"{program} has no device {device}; set --llama-device")


def best_seconds(
    program: str, device: str, model: Path, *, prompts: int, length: int, tokens: int, runs: int
) -> tuple[list[float], str]:
    """Returns each run's seconds for prefill and decode together, with the best settings, and what those are."""
    steps = tokens - 1  # the prefill gives the first token
    work = {"pl": prompts, "pp": length, "tg": steps, "is_pp_shared": 0}
    flags: list[object] = ["--model", model, "--device", device, "--n-gpu-layers", "all", "--output-format", "jsonl"]
    flags += ["--ctx-size", prompts * CACHE_STEP * math.ceil((length + tokens) / CACHE_STEP)]
    # Its own warm-up is a single short prompt, so the work is listed once more and its first run dropped.
    flags += ["-npp", length, "-ntg", steps, "-npl", ",".join([str(prompts)] * (1 + runs))]

    timings = []
    for flash_attention, cache in itertools.product(["on", "off"], ["--kv-unified", "--no-kv-unified"]):
        output = run_program(program, *flags, "--flash-attn", flash_attention, cache)
        tests = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
        if [{key: test[key] for key in work} for test in tests] != [work] * (1 + runs):
            raise ProgramError(f"{program} did not do {work} {1 + runs} times:\n{output[-500:]}")
        timings.append(([test["t"] for test in tests[1:]], f"--flash-attn {flash_attention} {cache}"))
    return min(timings, key=lambda timing: statistics.median(timing[0]))
