"""Times cuBLAS in strict f32 on the matrix products of a prefill, and nothing else.

This is about the least time that our prefill could take on an NVIDIA GPU without its tensor cores.
"""

import re
import statistics
import time

import torch
from shapes import Shape

RUNS = 21


def matrices(shape: Shape) -> list[tuple[int, int]]:
    """Returns the layers' matrices, with those that share an input stacked, as the engine launches them."""
    stacked: dict[str, tuple[int, int]] = {}
    for name, size in shape.weights():
        if ".layers." in name and len(size) == 2:
            group = re.sub(r"\b(?:[qkv]|gate|up)_proj\b", "stacked", name)
            stacked[group] = (stacked.get(group, (0, 0))[0] + size[0], size[1])
    return list(stacked.values())


def product_seconds(shape: Shape, tokens: int) -> float:
    """Returns the median time. A rehearsal with no GPU times the processor."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_float32_matmul_precision("highest")
    products = [
        (torch.randn(tokens, columns, device=device), torch.randn(rows, columns, device=device))
        for rows, columns in matrices(shape)
    ]
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        for x, weight in products:
            y = torch.nn.functional.linear(x, weight)
        y[0, 0].item()  # waits for the device
        times.append(time.perf_counter() - start)
    return statistics.median(times)
