"""Times cuBLAS in strict f32 on the matrix products of a prefill, and nothing else: python f32_ceiling.py SHAPE TOKENS

WGSL has no tensor cores, so this is about the most that our prefill could reach on an NVIDIA GPU.
"""

import sys
import time

import torch
from shapes import SHAPES


def main() -> None:
    shape, tokens = SHAPES[sys.argv[1]], int(sys.argv[2])
    torch.set_float32_matmul_precision("highest")
    sizes = [size for name, size in shape.weights() if ".layers." in name and len(size) == 2]
    products = [(torch.randn(tokens, size[1], device="cuda"), torch.randn(size, device="cuda")) for size in sizes]
    times = []
    for _ in range(20):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for x, weight in products:
            torch.nn.functional.linear(x, weight)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    flops = 2 * tokens * sum(weight.numel() for _, weight in products)
    print(f"{len(products)} products: {tokens / min(times):,.0f} tokens/s, {flops / min(times) / 1e12:.1f} TFLOP/s")


if __name__ == "__main__":
    main()
