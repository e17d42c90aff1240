"""Writes autoencoders/: tiny sparse autoencoders, each with what SAELens makes of it in TransformerLens's model.

A folder lies under its model's name. expected.safetensors has a prompt's tokens, the features and the error, the last
logits of three runs, and the gradients of the loss with the error term. It needs sae-lens 6 and transformer-lens 4.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sae_lens
import torch
from sae_lens.analysis.sae_transformer_bridge import SAETransformerBridge
from sae_lens.loading import pretrained_sae_loaders as loaders
from safetensors.torch import save_file

HERE = Path(__file__).parent
MODELS = HERE.parent / "internal/arch/testdata/models"
TOKENS = torch.tensor([[2, 11, 40, 7, 63, 25]])
FEATURES = 12
CENTRED = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
FACTOR = 1.7

# The config's class, the hook, the config's other fields, and its metadata.
CURRENT: dict[str, tuple[Any, str, dict[str, Any], dict[str, Any]]] = {
    "gpt2/centred": (sae_lens.StandardSAEConfig, "blocks.1.hook_resid_pre", {}, CENTRED),
    "gpt2/centred_attention": (sae_lens.JumpReLUSAEConfig, "blocks.0.hook_attn_out", {}, CENTRED),
    "gpt2/neurons": (sae_lens.StandardSAEConfig, "blocks.0.mlp.hook_post", {"apply_b_dec_to_input": False}, CENTRED),
    "gpt2/rescaled": (
        sae_lens.TopKSAEConfig,
        "blocks.0.hook_mlp_out",
        {"k": 3, "rescale_acts_by_decoder_norm": True},
        {},
    ),
    "gemma2/never_centred": (sae_lens.JumpReLUSAEConfig, "blocks.0.hook_attn_out", {}, CENTRED),
}
# As versions 3 to 5 wrote them. None is at hook_resid_mid, which in TransformerLens 4 is only the next norm's input.
OLD: dict[str, dict[str, Any]] = {
    "gpt2/old_layer_norm": {
        "architecture": "standard",
        "hook_name": "blocks.0.hook_resid_post",
        "activation_fn_str": "topk",
        "activation_fn_kwargs": {"k": 4},
        "normalize_activations": "layer_norm",
    },
    "gemma2/old_constant_norm": {
        "hook_point": "blocks.0.hook_resid_post",
        "hook_point_head_index": None,
        "normalize_activations": "constant_norm_rescale",
    },
    "gemma2/old_average_norm": {"hook_name": "blocks.1.hook_mlp_out", "normalize_activations": True},
}
# With the width of the tensor.
SCOPE = {
    "gemma2/gemma-scope-2b-pt-res/layer_0/width_16k": 18,
    "gemma2/gemma-scope-2b-pt-res/embedding/width_4k": 18,
    "gemma2/gemma-scope-2b-pt-mlp/layer_1/width_16k": 18,
    "gemma2/gemma-scope-2b-pt-att/layer_0/width_16k": 30,
    "gemma2/gemma-scope-2-1b-pt/mlp_out/layer_0_width_16k": 18,
}
WIDTHS = {"gpt2": 15, "gemma2": 18, "gpt2/neurons": 60}


def random_weights(width: int, jumps: bool) -> dict[str, torch.Tensor]:
    weights = {
        "W_enc": torch.randn(width, FEATURES) * 0.5,
        "b_enc": torch.randn(FEATURES) * 0.2,
        "W_dec": torch.randn(FEATURES, width) * 0.2,
        "b_dec": torch.randn(width) * 0.2,
    }
    return weights | ({"threshold": torch.rand(FEATURES)} if jumps else {})


def write_current(name: str, folder: Path, width: int) -> Any:
    config, hook, fields, metadata = CURRENT[name]
    stated = sae_lens.saes.sae.SAEMetadata(hook_name=hook, **metadata)
    sae = sae_lens.SAE.from_dict(config(d_in=width, d_sae=FEATURES, metadata=stated, **fields).to_dict())
    sae.load_state_dict(random_weights(width, hasattr(sae, "threshold")))
    sae.save_model(folder)
    return sae_lens.SAE.load_from_disk(folder)


def write_old(name: str, folder: Path, width: int) -> Any:
    config = {"d_in": width, "d_sae": FEATURES, "dtype": "torch.float32", "prepend_bos": False} | OLD[name]
    (folder / "cfg.json").write_text(json.dumps(config))
    weights = random_weights(width, False) | {"scaling_factor": torch.ones(FEATURES)}
    save_file(weights, folder / "sae_weights.safetensors")
    sae = sae_lens.SAE.load_from_disk(folder)
    if sae.cfg.normalize_activations == "expected_average_only_in":
        sae.fold_activation_norm_scaling_factor(FACTOR)
    return sae


def write_scope(name: str, folder: Path, width: int) -> Any:
    """Has SAELens's loaders read the files in place of the Hub's."""
    _, repository, path = name.split("/", 2)
    weights = random_weights(width, True)
    if "scope-2-" in repository:
        loader = loaders.gemma_3_sae_huggingface_loader
        hook = "model.layers.0.post_feedforward_layernorm.output"
        config = {"hf_hook_point_in": hook, "hf_hook_point_out": hook, "width": FEATURES, "model_name": "gemma2"}
        config |= {"architecture": "jump_relu", "l0": 4, "affine_connection": False, "type": "sae"}
        (folder / "config.json").write_text(json.dumps(config))
        save_file({key.lower(): value for key, value in weights.items()}, folder / "params.safetensors")
    else:
        loader = loaders.gemma_2_sae_huggingface_loader
        arrays: dict[str, Any] = {key: value.numpy() for key, value in weights.items()}
        np.savez(folder / "params.npz", **arrays)

    def download(repo_id: str, filename: str, **_: Any) -> Path:
        return folder / Path(filename).name

    def shapes(*_: Any) -> dict[str, Any]:
        return {"w_enc": (width, FEATURES)}

    with mock.patch.multiple(loaders, hf_hub_download=download, get_safetensors_tensor_shapes=shapes):
        config, state, _ = loader("google/" + repository, path, cfg_overrides={"d_in": width, "d_sae": FEATURES})
    sae = sae_lens.SAE.from_dict(loaders.handle_config_defaulting(config))
    sae.load_state_dict(state)
    return sae


def expect(model_name: str, sae: Any) -> dict[str, torch.Tensor]:
    processing = sae.cfg.metadata.model_from_pretrained_kwargs or {}
    model = SAETransformerBridge.boot_transformers(str(MODELS / model_name), device="cpu", **processing)
    model.eval()
    kept: dict[str, torch.Tensor] = {}

    def keep(name: str) -> Callable[..., torch.Tensor]:
        def hook(x: torch.Tensor, hook: Any) -> torch.Tensor:
            kept[name] = x if x.requires_grad else x.detach().requires_grad_()
            return kept[name]

        return hook

    def edit(x: torch.Tensor, hook: Any) -> torch.Tensor:
        return x + torch.arange(FEATURES) / FEATURES

    def run(use_error_term: bool, *hooks: tuple[str, Any]) -> torch.Tensor:
        model.add_sae(sae, use_error_term=use_error_term)
        return model.run_with_hooks(TOKENS, fwd_hooks=list(hooks))[0]

    features, error = model.get_sae_hook_name(sae), model.get_sae_hook_name(sae, "hook_sae_error")
    expected = {"tokens": TOKENS[0], "without_error": run(False)[-1], "edited": run(True, (features, edit))[-1]}
    hooks = [(features, keep("features")), (error, keep("error"))]
    hooks.append((model.get_sae_hook_name(sae, "hook_sae_input"), keep("input")))
    logits = run(True, *hooks)
    loss = torch.nn.functional.cross_entropy(logits[:-1], TOKENS[0, 1:])
    expected["with_error"] = logits[-1]
    for (name, x), gradient in zip(kept.items(), torch.autograd.grad(loss, list(kept.values())), strict=True):
        expected |= {name: x[0], name + "_gradient": gradient[0]}
    return {name: x.detach().float().clone().contiguous() for name, x in expected.items()}


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(HERE / "autoencoders", ignore_errors=True)
    for cases, write in ((CURRENT, write_current), (OLD, write_old), (SCOPE, write_scope)):
        for name in cases:
            folder, model = HERE / "autoencoders" / name, name.split("/")[0]
            folder.mkdir(parents=True)
            sae = write(name, folder, (WIDTHS | SCOPE).get(name, WIDTHS[model]))
            save_file(expect(model, sae), folder / "expected.safetensors")


if __name__ == "__main__":
    main()
