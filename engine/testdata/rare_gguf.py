"""Write rare.gguf, a tiny Llama with two MXFP4 matrices, and in rare.npz what the gguf package decodes them to."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

HERE = Path(__file__).parent
WIDTH = 32
RARE = {"ffn_gate": "model.layers.0.mlp.gate_proj.weight", "ffn_down": "model.layers.0.mlp.down_proj.weight"}


def main() -> None:
    chance, kind = np.random.default_rng(0), gguf.GGMLQuantizationType.MXFP4
    writer = gguf.GGUFWriter(HERE / "rare.gguf", "llama")
    writer.add_block_count(1)
    writer.add_context_length(16)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor("token_embd.weight", chance.standard_normal((8, WIDTH)).astype(np.float16))
    for norm in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{norm}.weight", np.ones(WIDTH, np.float32))
    decoded: dict[str, Any] = {}
    for module in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        matrix = chance.standard_normal((WIDTH, WIDTH)).astype(np.float32)
        if module in RARE:
            packed = gguf.quantize(matrix, kind)
            decoded[RARE[module]] = gguf.dequantize(packed, kind)
            writer.add_tensor(f"blk.0.{module}.weight", packed, raw_dtype=kind)
        else:
            writer.add_tensor(f"blk.0.{module}.weight", matrix.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    np.savez_compressed(HERE / "rare.npz", **decoded)


if __name__ == "__main__":
    main()
