"""Write the fixtures of the number formats: python generate.py PATH/TO/libggml-base.so

blocks.safetensors has random bytes, and their values, for every block type that the gguf package decodes,
so that a type's reference is there before the type is.
It also has some weights, as torch narrows them and as llama.cpp quantises them.
"""

import ctypes
import sys
from pathlib import Path

import gguf
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file

Type = gguf.GGMLQuantizationType
BLOCK_TYPES = [kind.name for kind in gguf.quants._type_traits if gguf.GGML_QUANT_SIZES[kind][0] > 1]


def quantised(weights: NDArray[np.float32], kind: gguf.GGMLQuantizationType) -> NDArray[np.uint8]:
    values, size = gguf.GGML_QUANT_SIZES[kind]
    packed = np.zeros(weights.size // values * size, np.uint8)
    source, target = (ctypes.c_void_p(array.ctypes.data) for array in (weights, packed))
    start, rows, columns = (ctypes.c_int64(number) for number in (0, 1, weights.size))
    ctypes.CDLL(sys.argv[1]).ggml_quantize_chunk(int(kind), source, target, start, rows, columns, None)
    return packed


def main() -> None:
    chance = np.random.default_rng(0)
    tensors, metadata = {}, {}
    for name in BLOCK_TYPES:
        values, size = gguf.GGML_QUANT_SIZES[Type[name]]
        while True:
            packed = chance.integers(0, 256, size * (2 if values == 256 else 4), np.uint8)
            with np.errstate(all="ignore"):
                decoded = gguf.dequantize(packed, Type[name])
            if np.isfinite(decoded).all():
                break
        tensors[name], metadata[name] = torch.from_numpy(decoded), packed.tobytes().hex()

    weights = (chance.standard_t(5, 2048) * 0.02).astype(np.float32)
    weights[:32], weights[32:64], weights[64:96], weights[256:512] = 0.03, np.abs(weights[32:64]), -0.01, 0
    weights[96:98] = 2**-5 * (1 + 2**-8), 2**-5 * (1 + 3 * 2**-8)  # ties in BF16
    plain = torch.from_numpy(weights)
    tensors |= {"weights": plain, "weights.f16": plain.half(), "weights.bf16": plain.bfloat16()}
    tensors |= {"positions": torch.arange(3), "scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    metadata |= {f"weights.{kind.name}": quantised(weights, kind).tobytes().hex() for kind in (Type.Q8_0, Type.Q4_K)}
    save_file(tensors, Path(__file__).parent / "blocks.safetensors", metadata)


if __name__ == "__main__":
    main()
