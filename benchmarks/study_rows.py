"""The rows of studies by name, with their targets."""

import argparse
from collections.abc import Callable

import modules
from studies import Rows, Studies, on_few_cores, processor_name

ROWS: dict[str, Callable[[Studies], Rows]] = {
    "studies/last-layer": lambda studies: studies.last_layer("bf16", target=1.0),
    "studies/last-layer-exact": lambda studies: studies.last_layer("f32", target=0.9),
    "studies/patching": lambda studies: studies.patching(target=6),
    "studies/generation": lambda studies: studies.generation(target=1.5),
    "studies/trace-each": Studies.trace_each,
    "studies/attribution": lambda studies: modules.attribution(studies, target=1.0, most_passes=3.5),
    "studies/training": lambda studies: modules.training(studies, target=1.0),
    "studies/splicing": lambda studies: modules.splicing(studies, most=1.15),
    "studies/pasted": lambda studies: modules.pasted(studies, most=1.03),
    "studies-cpu/patching": lambda studies: studies.patching(target=1.5),
    "studies-cpu/matmul": lambda studies: studies.matmul(target=0.7),
    "studies-cpu/trace-each": Studies.trace_each,
    "studies-cpu/training": lambda studies: modules.training(studies, target=0.6),
}


def write_checkpoints(name: str, options: argparse.Namespace) -> None:
    """Writes the files that a row reads, so that this can be done before any timing."""
    studies = Studies(options, {}, on_cpu=False)
    if name in ("studies/patching", "studies/splicing", "studies-cpu/patching", "studies-cpu/trace-each"):
        studies.gpt2.folder()
    elif name.startswith("studies/") and name != "studies/training":
        studies.qwen.folder()
    if name == "studies/generation":
        studies.qwen.f16()


def measure(name: str, options: argparse.Namespace, setups: dict[str, None]) -> Rows:
    """Yields a row's lines of the table, and adds the hardware that ran it to setups."""
    setups[f"the processor: {processor_name()}"] = None
    if name.startswith("studies/"):
        yield from ROWS[name](Studies(options, setups, on_cpu=False))
        return
    with on_few_cores():
        for work, *figures in ROWS[name](Studies(options, setups, on_cpu=True)):
            yield [f"{work}, on `cpu`", *figures]
