"""Writes tiny random VAEs with diffusers, and what diffusers makes of a picture and of latents with each.

    python fixtures.py

Each folder gets expected.safetensors, under the engine's tensor names: the two inputs, the two outputs, and the mean
and the corner values of every module's output.
"""

import re
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderDC, AutoencoderKL, AutoencoderTiny
from diffusers.loaders.single_file_utils import convert_ldm_vae_checkpoint
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
WEIGHTS = "diffusion_pytorch_model.safetensors"
RES, VIT = "ResBlock", "EfficientViTBlock"


def kl(widths: tuple[int, ...], **config: Any) -> AutoencoderKL:
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * len(widths),
        up_block_types=("UpDecoderBlock2D",) * len(widths),
        block_out_channels=widths,
        **config,
    )


def dc(widths: tuple[int, ...], layers: tuple[int, ...], windows: Any, kinds: Any, **config: Any) -> AutoencoderDC:
    shared = {
        "block_out_channels": widths,
        "layers_per_block": layers,
        "qkv_multiscales": windows,
        "block_types": kinds,
    }
    halves = {f"{half}_{key}": value for half in ("encoder", "decoder") for key, value in shared.items()}
    return AutoencoderDC(latent_channels=4, **halves, **config)


def models() -> dict[str, Any]:
    return {
        "kl_sd": kl((8, 16), norm_num_groups=4, sample_size=16),
        "kl_flux": kl(
            (4, 4, 8),
            norm_num_groups=2,
            layers_per_block=2,
            latent_channels=16,
            scaling_factor=0.3611,
            shift_factor=0.1159,
            use_quant_conv=False,
            use_post_quant_conv=False,
        ),
        "kl_means": kl(
            (6, 6),
            norm_num_groups=3,
            act_fn="gelu",
            mid_block_add_attention=False,
            scaling_factor=0.5,
            latents_mean=[-1.6, 1.9, -1.3, 2.4],
            latents_std=[8.5, 5.9, 6.5, 5.2],
        ),
        "dc_sana": dc(
            (8, 16),
            (1, 1),
            ((), (5,)),
            (RES, VIT),
            attention_head_dim=8,
            upsample_block_type="interpolate",
            downsample_block_type="Conv",
            scaling_factor=0.41407,
        ),
        "dc_shuffle": dc(
            (4, 8, 16),
            (0, 1, 1),
            ((), (), (3, 5)),
            (RES, RES, VIT),
            attention_head_dim=8,
            decoder_norm_types=("rms_norm", "batch_norm", "batch_norm"),
            decoder_act_fns=("silu", "relu", "silu"),
        ),
        "dc_plain": dc(
            (4, 8),
            (0, 2),
            ((), ()),
            RES,
            upsample_block_type="interpolate",
            downsample_block_type="Conv",
            encoder_out_shortcut=False,
            decoder_in_shortcut=False,
            decoder_conv_act_fn="silu",
        ),
        "tiny": AutoencoderTiny(
            encoder_block_out_channels=(8, 8, 8),
            decoder_block_out_channels=(8, 8, 8),
            num_encoder_blocks=(1, 2, 1),
            num_decoder_blocks=(2, 1, 1),
        ),
    }


def randomise(vae: Any) -> None:
    """Norms start as ones and zeros, which would hide a fault in reading them."""
    for name, value in vae.state_dict().items():
        if value.ndim > 1:
            value.normal_(0, value[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var")):
            value.uniform_(0.5, 1.5)
        elif value.is_floating_point():
            value.normal_(0, 0.2)


def run(vae: Any) -> dict[str, torch.Tensor]:
    """Scales the latents as the pipelines of Stable Diffusion 3 and XL do."""
    config, results = vae.config, {}
    std, mean = (
        torch.tensor(config.get(k) or [v])[:, None, None] for k, v in (("latents_std", 1), ("latents_mean", 0))
    )
    mean = mean + (config.get("shift_factor") or 0)

    def note(name: str, y: Any) -> None:
        if isinstance(y, torch.Tensor) and y.ndim == 4 and not re.search(r"attn\.(to_out|norm_out|to_.)$", name):
            if name.endswith((".norm", ".norm_out")) and "RMS" in type(vae.get_submodule(name)).__name__:
                y = y.movedim(-1, 1)
            results[name] = torch.stack([y.mean(), y[0, 0, 0, 0], y[0, -1, 0, -1], y[0, 1, -1, 0], y.abs().max()])

    hooks = [m.register_forward_hook(lambda _m, _x, y, name=name: note(name, y)) for name, m in vae.named_modules()]
    latents = torch.randn(1, config.latent_channels, 5, 7) * config.scaling_factor
    decoded = vae.decode(latents * std / config.scaling_factor + mean).sample
    picture = torch.rand_like(decoded) * 2 - 1
    encoded = vae.encode(picture)[0]
    encoded = encoded if isinstance(encoded, torch.Tensor) else encoded.mean
    for hook in hooks:
        hook.remove()
    ends = {"decoder.input": latents, "decoder.output": decoded, "encoder.input": picture}
    ends["encoder.output"] = (encoded - mean) * config.scaling_factor / std
    return results | {name: x[0] for name, x in ends.items()}


def write_other_names(vae: AutoencoderKL, folder: Path) -> None:
    """Writes the same weights as diffusers once named them, and as a whole pipeline in one file does."""
    weights, old, original = load_file(folder / WEIGHTS), {}, {}
    for name, value in weights.items():
        old_name = name
        for new, former in {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}.items():
            old_name = old_name.replace(new, former)
        old[old_name] = value
        key = re.sub(r"up_blocks\.(\d)", lambda m: f"up.{1 - int(m[1])}", name)
        key = re.sub(r"mid_block\.resnets\.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}", key)
        for new, former in {
            "down_blocks": "down",
            "resnets": "block",
            "conv_shortcut": "nin_shortcut",
            "samplers.0": "sample",
            "conv_norm_out": "norm_out",
            "mid_block.attentions.0": "mid.attn_1",
            "group_norm": "norm",
            "to_out.0": "proj_out",
            "to_": "",
        }.items():
            key = key.replace(new, former)
        original["first_stage_model." + key] = value[:, :, None, None].clone() if value.ndim == 2 else value
    converted = convert_ldm_vae_checkpoint(original, vae.config)
    assert converted.keys() == weights.keys() and all(converted[name].equal(weights[name]) for name in weights)
    save_file(old, HERE / "old_names.safetensors")
    save_file(original | {"model.diffusion_model.out.bias": torch.zeros(4)}, HERE / "single_file.safetensors")


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    for name, vae in models().items():
        randomise(vae.eval())
        vae.half().save_pretrained(HERE / name)
        results = run(vae.float())
        if name == "kl_sd":
            write_other_names(vae, HERE / name)
            vae.enable_tiling()
            results["tiled.input"] = torch.randn(4, 11, 15) * vae.config.scaling_factor
            results["tiled.output"] = vae.decode(results["tiled.input"][None] / vae.config.scaling_factor).sample[0]
        save_file({key: x.contiguous() for key, x in results.items()}, HERE / name / "expected.safetensors")


if __name__ == "__main__":
    main()
