"""Writes regrouped.gguf, a Qwen 3.5 layer whose ssm_out has two heads in each Q4_K block, and regrouped.safetensors.

The latter has what transformers computes with the same values. The heads are dealt out as llama.cpp's converter
deals them, which the fixtures of package checkpointtest hold the reader to.
"""

from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from safetensors.torch import save_file

HERE = Path(__file__)
WIDTH, KEY_HEADS, KEY_SIZE, HEADS, SIZE = 4, 2, 4, 6, 128
TOKENS = [1, 7, 3, 10, 4, 4, 9]
Q4_K = gguf.GGMLQuantizationType.Q4_K


def dealt(x: torch.Tensor, skip: int = 0, groups: int = KEY_HEADS) -> torch.Tensor:
    """Puts the first value head of each key head first, along the rows that follow skip."""
    heads = x[skip:].reshape(groups, HEADS // groups, -1).transpose(0, 1)
    return torch.cat([x[:skip], heads.reshape(x[skip:].shape)])


def write_gguf(weights: dict[str, torch.Tensor], blocks: np.ndarray) -> None:
    writer = gguf.GGUFWriter(HERE.with_suffix(".gguf"), "qwen35")
    sizes = {"block_count": 1, "context_length": 64, "embedding_length": WIDTH, "feed_forward_length": 3}
    sizes |= {"attention.head_count": 1, "attention.key_length": 12, "attention.value_length": 12}
    sizes |= {"rope.dimension_count": 6, "ssm.conv_kernel": 2, "ssm.state_size": KEY_SIZE}
    sizes |= {"ssm.group_count": KEY_HEADS, "ssm.time_step_rank": HEADS, "ssm.inner_size": HEADS * SIZE}
    for key, size in sizes.items():
        writer.add_uint32("qwen35." + key, size)
    writer.add_rope_dimension_sections([1, 1, 1, 0])
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("none")

    layer = {name.removeprefix("model.layers.0.").removesuffix(".weight"): x for name, x in weights.items()}
    keys = 2 * KEY_HEADS * KEY_SIZE
    for name, x in {
        "output.weight": layer["lm_head"],
        "token_embd.weight": layer["model.embed_tokens"],
        "output_norm.weight": layer["model.norm"] + 1,
        "blk.0.attn_norm.weight": layer["input_layernorm"] + 1,
        "blk.0.post_attention_norm.weight": layer["post_attention_layernorm"] + 1,
        "blk.0.ffn_gate.weight": layer["mlp.gate_proj"],
        "blk.0.ffn_up.weight": layer["mlp.up_proj"],
        "blk.0.ffn_down.weight": layer["mlp.down_proj"],
        "blk.0.attn_qkv.weight": dealt(layer["linear_attn.in_proj_qkv"], keys),
        "blk.0.attn_gate.weight": dealt(layer["linear_attn.in_proj_z"]),
        "blk.0.ssm_conv1d.weight": dealt(layer["linear_attn.conv1d"][:, 0], keys),
        "blk.0.ssm_alpha.weight": dealt(layer["linear_attn.in_proj_a"]),
        "blk.0.ssm_beta.weight": dealt(layer["linear_attn.in_proj_b"]),
        "blk.0.ssm_a": dealt(-layer["linear_attn.A_log"].exp()),
        "blk.0.ssm_dt.bias": dealt(layer["linear_attn.dt_bias"]),
        "blk.0.ssm_norm.weight": layer["linear_attn.norm"],
    }.items():
        writer.add_tensor(name, x.numpy())
    writer.add_tensor("blk.0.ssm_out.weight", blocks, raw_dtype=Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    sizes = {"vocab_size": 11, "hidden_size": WIDTH, "intermediate_size": 3, "num_hidden_layers": 1}
    sizes |= {"linear_num_key_heads": KEY_HEADS, "linear_key_head_dim": KEY_SIZE, "linear_conv_kernel_dim": 2}
    sizes |= {"linear_num_value_heads": HEADS, "linear_value_head_dim": SIZE}
    config = transformers.AutoConfig.for_model("qwen3_5_text", layer_types=["linear_attention"], **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for weight in model.parameters():
        weight.normal_(std=0.5)

    blocks = np.random.default_rng(0).integers(0, 256, (WIDTH * HEADS * SIZE // 256, 144), np.uint8)
    blocks[:, :4] = np.array([1e-3, 7e-3], np.float16).view(np.uint8)  # the scale of the scales, and of the minima
    rows = blocks.reshape(WIDTH, -1)
    out = model.model.layers[0].linear_attn.out_proj
    out.weight.copy_(dealt(torch.tensor(gguf.quants.dequantize(rows, Q4_K)).T, groups=HEADS // KEY_HEADS).T)
    write_gguf(model.state_dict(), rows)

    expected = {"tokens": torch.tensor(TOKENS), "weight": out.weight.clone()}
    out.register_forward_pre_hook(lambda _, x: expected.update(attn_out=x[0].reshape(-1, HEADS, SIZE)[-2:].clone()))
    expected["logits"] = model(torch.tensor([TOKENS]), use_cache=False).logits[0]
    expected["head_out"] = torch.einsum("thd,whd->thw", expected["attn_out"], out.weight.reshape(WIDTH, HEADS, SIZE))
    out.weight[:, SIZE : 2 * SIZE] = 0
    expected["without_head_1"] = model(torch.tensor([TOKENS]), use_cache=False).logits[0]
    save_file({name: x.contiguous() for name, x in expected.items()}, HERE.with_suffix(".safetensors"))


if __name__ == "__main__":
    main()
