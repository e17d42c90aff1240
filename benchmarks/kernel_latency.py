"""Measures start-up and a trivial cell's round trip, for dopplernb and ipykernel, through jupyter_client.

The targets are a start in at most half of ipykernel's time, and a round trip that is no slower.
"""

import argparse
import contextlib
import os
import queue
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager

KERNELS = {"dopplernb": "dopplernb", "ipykernel": "python3"}
PATIENCE = 120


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


def measure(kernel_name: str, cells: int, timings: Timings) -> None:
    """Start-up lasts until the first cell has its result, so work that a kernel puts off is counted."""
    manager = KernelManager(kernel_name=kernel_name)
    began = time.perf_counter()
    manager.start_kernel(stderr=subprocess.DEVNULL)
    client = manager.blocking_client()
    try:
        client.start_channels()
        wait_until_ready(client)
        add_one(client, 0)
        timings.start.append(time.perf_counter() - began)
        for number in range(cells):
            began = time.perf_counter()
            add_one(client, number)
            timings.round_trip.append(time.perf_counter() - began)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dopplernb", type=Path, default=Path(__file__).parent.parent / "bin" / "dopplernb")
    parser.add_argument("--starts", type=int, default=9, help="how many times each kernel is started")
    parser.add_argument("--cells", type=int, default=100, help="how many cells are timed after each start")
    arguments = parser.parse_args()

    timings = {name: Timings() for name in KERNELS}
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run([arguments.dopplernb, "install", "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
        os.environ["JUPYTER_PATH"] = str(Path(prefix, "share", "jupyter"))
        os.environ["IPYTHONDIR"] = prefix
        for kernel_name in KERNELS.values():  # fills the file cache, and IPython's new profile
            measure(kernel_name, 0, Timings())
        for _ in range(arguments.starts):  # in turns, so that a busy spell slows both
            for name, kernel_name in KERNELS.items():
                measure(kernel_name, arguments.cells, timings[name])

    starts = {name: statistics.median(measured.start) for name, measured in timings.items()}
    trips = {name: statistics.median(measured.round_trip) for name, measured in timings.items()}
    start_ratio, trip_ratio = (medians["dopplernb"] / medians["ipykernel"] for medians in (starts, trips))
    print("| Kernel | Start to first result | Round trip |\n|---|---|---|")
    for name in KERNELS:
        print(f"| {name} | {starts[name] * 1000:.0f} ms | {trips[name] * 1000:.2f} ms |")
    print(f"| Ratio | {start_ratio:.2f} (at most 0.5) | {trip_ratio:.2f} (at most 1) |")


if __name__ == "__main__":
    main()
