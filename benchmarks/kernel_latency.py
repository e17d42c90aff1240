"""Measures start-up and a trivial cell's round trip, for dopplernb and ipykernel, through jupyter_client.

The targets are a start in at most half of ipykernel's time, and a round trip that is no slower.
With --growth it measures instead whether dopplernb's cells cost more as a session gets longer.
"""

import argparse
import contextlib
import json
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil  # type: ignore[import-untyped]
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

KERNELS = {"dopplernb": "dopplernb", "ipykernel": "python3"}
PATIENCE = 120

# Each kind of cell, with NUMBER standing for its place in the session. "Mixed" takes the others in turn.
KINDS = {
    "Expressions": "NUMBER * 2 + len(strings.Fields(text))",
    "New variables": "vNUMBER := []int{NUMBER, len(text)}",
    "New functions and types": "type TNUMBER struct{ n int }\n"
    "func (t TNUMBER) Twice() int { return 2 * t.n }\n"
    "func fNUMBER(n int) int { return TNUMBER{n}.Twice() }\n"
    "fNUMBER(NUMBER)",
    "Redefinitions": "type Point struct{ x, y int }\n"
    "func norm(p Point) int { return p.x*p.x + p.y*NUMBER }\n"
    "p := Point{NUMBER, 1}\n"
    "norm(p)",
    "Imports": 'import ("math"; "sort")\nmath.Sqrt(float64(sort.SearchInts([]int{1, 2}, NUMBER)))',
    "Printing": 'for line := range 10 { fmt.Println("cell", NUMBER, "line", line) }',
    "Displays": 'doppler.Show(doppler.HTML("<b>NUMBER</b>"))\nimage.NewGray(image.Rect(0, 0, 32, 32))',
}
FIRST_CELL = 'import ("fmt"; "strings")\ntext := fmt.Sprint(strings.Repeat("a b ", 3))'


@dataclass
class Timings:
    """Seconds, one entry for each measurement."""

    start: list[float] = field(default_factory=list)
    round_trip: list[float] = field(default_factory=list)


def add_one(client: BlockingKernelClient, number: int) -> None:
    """Runs a cell that is the same in Go and Python, and waits for its result, its idle status and its reply."""
    results = []
    reply = client.execute_interactive(
        f"{number} + 1", timeout=PATIENCE, output_hook=lambda message: results.append(message["content"].get("data"))
    )
    if reply["content"]["status"] != "ok" or {"text/plain": str(number + 1)} not in results:
        raise RuntimeError(f"the kernel did not add: {reply['content']}")


def wait_until_ready(client: BlockingKernelClient) -> None:
    """The client's own wait_for_ready ends with a fixed pause of 0.2 s, which would be counted as the kernel's."""
    while True:
        client.kernel_info(reply=True, timeout=PATIENCE)
        with contextlib.suppress(queue.Empty):
            client.get_iopub_msg(timeout=0.01)
            return


@contextlib.contextmanager
def started(manager: KernelManager) -> Iterator[BlockingKernelClient]:
    manager.start_kernel(stderr=subprocess.DEVNULL)
    client = manager.blocking_client()
    try:
        client.start_channels()
        wait_until_ready(client)
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def measure(kernel_name: str, cells: int, timings: Timings) -> None:
    """Start-up lasts until the first cell has its result, so work that a kernel puts off is counted."""
    manager = KernelManager(kernel_name=kernel_name)
    began = time.perf_counter()
    with started(manager) as client:
        add_one(client, 0)
        timings.start.append(time.perf_counter() - began)
        for number in range(cells):
            began = time.perf_counter()
            add_one(client, number)
            timings.round_trip.append(time.perf_counter() - began)


def compare_latency(starts: int, cells: int) -> None:
    timings = {name: Timings() for name in KERNELS}
    for kernel_name in KERNELS.values():  # fills the file cache, and IPython's new profile
        measure(kernel_name, 0, Timings())
    for _ in range(starts):  # in turns, so that a busy spell slows both
        for name, kernel_name in KERNELS.items():
            measure(kernel_name, cells, timings[name])

    firsts = {name: statistics.median(measured.start) for name, measured in timings.items()}
    trips = {name: statistics.median(measured.round_trip) for name, measured in timings.items()}
    start_ratio, trip_ratio = (medians["dopplernb"] / medians["ipykernel"] for medians in (firsts, trips))
    print("| Kernel | Start to first result | Round trip |\n|---|---|---|")
    for name in KERNELS:
        print(f"| {name} | {firsts[name] * 1000:.0f} ms | {trips[name] * 1000:.2f} ms |")
    print(f"| Ratio | {start_ratio:.2f} (at most 0.5) | {trip_ratio:.2f} (at most 1) |")


@dataclass
class Cost:
    """What a cell took on average, in seconds, and the bytes resident after the last."""

    wall: float
    processor: float
    memory: int


def execute(client: BlockingKernelClient, source: str) -> None:
    reply = client.execute_interactive(source, timeout=PATIENCE, output_hook=lambda _: None)
    if reply["content"]["status"] != "ok":
        raise RuntimeError(f"{source!r} failed: {reply['content']}")


def live_costs(cells: list[str]) -> tuple[Cost, Cost]:
    """The first and the last tenth of one session, in the supervisor and the worker together."""
    manager = KernelManager(kernel_name=KERNELS["dopplernb"])
    with started(manager) as client:
        execute(client, FIRST_CELL)
        assert isinstance(manager.provisioner, LocalProvisioner)
        supervisor = psutil.Process(manager.provisioner.pid)
        processes = [supervisor, *supervisor.children()]

        def processor_time() -> float:
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        def cost(stretch: list[str]) -> Cost:
            began, used = time.perf_counter(), processor_time()
            for source in stretch:
                execute(client, source)
            wall, used = time.perf_counter() - began, processor_time() - used
            return Cost(wall / len(stretch), used / len(stretch), sum(each.memory_info().rss for each in processes))

        tenth = len(cells) // 10
        first, _, last = cost(cells[:tenth]), cost(cells[tenth:-tenth]), cost(cells[-tenth:])
        return first, last


def run_cost(binary: Path, cells: list[str]) -> Cost:
    """A whole `dopplernb run`, with its start and its saving. The memory is the peak of the larger process."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cells.ipynb")
        notebook = {"cells": [{"cell_type": "code", "source": source} for source in [FIRST_CELL, *cells]]}
        file.write_text(json.dumps(notebook))
        began = time.perf_counter()
        process = subprocess.Popen([binary, "run", file, "-o", file], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
    if status != 0:
        raise RuntimeError("`dopplernb run` failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(wall / len(cells), (usage.ru_utime + usage.ru_stime) / len(cells), peak)


def growth_columns(short: Cost, long: Cost) -> str:
    return (
        f"{short.wall * 1000:.1f} → {long.wall * 1000:.1f} | "
        f"{short.processor * 1000:.1f} → {long.processor * 1000:.1f} | "
        f"{short.memory / 1e6:.0f} → {long.memory / 1e6:.0f}"
    )


def compare_lengths(binary: Path, count: int) -> None:
    print(f"From {count} to {10 * count} cells, in milliseconds a cell and megabytes:\n")
    print("| Cells | Live: wall | CPU | Memory | `run`: wall | CPU | Memory |\n|---|---|---|---|---|---|---|")
    sessions = {kind: [source] for kind, source in KINDS.items()} | {"Mixed": list(KINDS.values())}
    for kind, sources in sessions.items():
        cells = [sources[number % len(sources)].replace("NUMBER", str(number)) for number in range(10 * count)]
        live = growth_columns(*live_costs(cells))
        run = growth_columns(run_cost(binary, cells[:count]), run_cost(binary, cells))
        print(f"| {kind} | {live} | {run} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dopplernb", type=Path, default=Path(__file__).parent.parent / "bin" / "dopplernb")
    parser.add_argument("--starts", type=int, default=9, help="how many times each kernel is started")
    parser.add_argument("--cells", type=int, default=100, help="how many cells are timed after each start")
    parser.add_argument("--growth", type=int, metavar="N", help="compare sessions of N cells and of ten times as many")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([arguments.dopplernb, "install", "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        os.environ["JUPYTER_PATH"] = str(Path(prefix, "share", "jupyter"))
        os.environ["IPYTHONDIR"] = prefix
        if arguments.growth:
            compare_lengths(arguments.dopplernb, arguments.growth)
        else:
            compare_latency(arguments.starts, arguments.cells)


if __name__ == "__main__":
    main()
