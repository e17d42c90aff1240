"""Writes what PyTorch's autograd and Adam give, for the tests of gradients and training, beside itself.

It needs torch, transformers and peft. Given a folder with a LoRA that was trained on the tiny Llama or GPT-2, it
instead prints PEFT's loss with that adapter, as in: generate.py llama FOLDER
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import save_file

HERE = Path(__file__).parent
MODELS = HERE.parents[1] / "internal/arch/testdata/models"
LONG_POSITIONS = [0, 1, 300, 511, 512, 698]
STEPS = 20

Tensors = dict[str, torch.Tensor]


def tokens(length: int, start: int = 0) -> torch.Tensor:
    return torch.tensor([[5 + (7 * i + i * i + start) % 40 for i in range(length)]])


def load(name: str, bare: bool = False) -> torch.nn.Module:
    kind = transformers.AutoModel if bare else transformers.AutoModelForCausalLM
    plain = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return kind.from_pretrained(MODELS / name, dtype=torch.float32, **plain).eval()


def layers_of(model: torch.nn.Module) -> torch.nn.ModuleList:
    return next(
        module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.ModuleList) and "vision" not in name and "audio" not in name
    )


def watch(module: torch.nn.Module, seen: list[torch.Tensor]) -> torch.utils.hooks.RemovableHandle:
    def keep(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        seen.append(inputs[0] + 0)  # a tensor of its own, which nothing else reads
        return (seen[-1], *inputs[1:])

    return module.register_forward_pre_hook(keep)


def long_gradient(model: torch.nn.Module, layer: torch.nn.Module) -> torch.Tensor:
    """Gives some rows of the loss's gradient by a layer's input, for a prompt that is longer than a batch."""
    ids = tokens(700)
    seen: list[torch.Tensor] = []
    with watch(layer, seen):
        loss = torch.nn.functional.cross_entropy(model(ids).logits[0, :-1], ids[0, 1:])
    return torch.autograd.grad(loss, seen)[0][0, LONG_POSITIONS]


def family(name: str) -> Iterator[tuple[str, torch.Tensor]]:
    """Gives the gradients by the first layer's input. The delta rule has none, so there it is the last block's."""
    seen: list[torch.Tensor] = []
    if name in ("bert", "embeddinggemma", "qwen3_embedding"):
        model = load(name, bare=True)
        with watch(layers_of(model)[0], seen):
            states = model(tokens(23)).last_hidden_state
        yield f"{name}/states", torch.autograd.grad(states[0, -1, :3].square().sum(), seen)[0][0]
        return
    model = load(name)
    layer = layers_of(model)[-1].get_submodule("mlp") if name == "qwen3_5" else layers_of(model)[0]
    with watch(layer, seen):
        logits = model(tokens(23)).logits
    yield f"{name}/difference", torch.autograd.grad(logits[0, -1, 3] - logits[0, -1, 9], seen)[0][0]
    if not name.startswith("gpt2"):  # whose tiny form has too few positions
        yield f"{name}/loss", long_gradient(model, layer)


def real_gpt2() -> Tensors:
    """Gives a long prompt's gradient, and (source - own) · gradient for each head: [layers, heads]."""
    source = "openai-community/gpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModelForCausalLM.from_pretrained(source)
    story = "<|endoftext|>When John and Mary went to the shops,{} gave the bag to"
    long = long_gradient(model, model.transformer.h[0])
    seen: list[torch.Tensor] = []
    for block in model.transformer.h:
        watch(block.attn.c_proj, seen)
    model(torch.tensor([tokenizer.encode(story.format(" John"))]))
    logits = model(torch.tensor([tokenizer.encode(story.format(" Mary"))])).logits[0, -1]
    clean, own = seen[:12], seen[12:]
    gradients = torch.autograd.grad(logits[tokenizer.encode(" Mary")[0]] - logits[tokenizer.encode(" John")[0]], own)
    products = (torch.cat(clean) - torch.cat(own)) * torch.cat(gradients)
    return {"effect": products.reshape(12, -1, 12, 64).sum((1, 3)), "loss": long}


def autoencoder() -> Tensors:
    torch.manual_seed(0)
    data = torch.randn(70, 12)
    weights = {"W_enc": torch.randn(12, 40) / 3, "b_enc": torch.zeros(40), "W_dec": torch.randn(40, 12) / 6}
    weights["b_dec"] = torch.randn(12) / 9
    saved = {"data": data} | {f"start/{name}": weight.clone() for name, weight in weights.items()}
    adam, losses = torch.optim.Adam([weight.requires_grad_() for weight in weights.values()], lr=0.01), []
    for _ in range(STEPS):
        features = ((data - weights["b_dec"]) @ weights["W_enc"] + weights["b_enc"]).relu()
        error = features @ weights["W_dec"] + weights["b_dec"] - data
        losses.append((error.square().sum(1) + 0.1 * features.sum(1)).mean())
        adam.zero_grad()
        losses[-1].backward()
        adam.step()
    return saved | {f"end/{name}": weight for name, weight in weights.items()} | {"losses": torch.stack(losses)}


def loss_of(model: torch.nn.Module) -> torch.Tensor:
    prompts = [tokens(length, start) for start, length in enumerate([9, 4, 13])]
    return torch.stack([model(ids, labels=ids).loss for ids in prompts]).mean()


def lora(name: str, targets: list[str]) -> Tensors:
    torch.manual_seed(0)
    model = peft.get_peft_model(load(name), peft.LoraConfig(r=2, lora_alpha=2, target_modules=targets)).eval()
    saved = {f"start/{key}": weight.clone() for key, weight in peft.get_peft_model_state_dict(model).items()}
    adam, losses = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], lr=0.01), []
    for _ in range(STEPS):
        losses.append(loss_of(model))
        adam.zero_grad()
        losses[-1].backward()
        adam.step()
    saved |= {f"end/{key}": weight for key, weight in peft.get_peft_model_state_dict(model).items()}
    return saved | {"losses": torch.stack(losses)}


def save(name: str, tensors: Tensors) -> None:
    save_file({key: value.detach().contiguous() for key, value in tensors.items()}, HERE / f"{name}.safetensors")


if len(sys.argv) == 3:
    print(loss_of(peft.PeftModel.from_pretrained(load(sys.argv[1]), sys.argv[2]).eval()).item())
else:
    save("autoencoder", autoencoder())
    save("lora_llama", lora("llama", ["q_proj", "o_proj"]))
    save("lora_gpt2", lora("gpt2", ["c_attn"]))
    save("families", dict(pair for folder in sorted(MODELS.iterdir()) for pair in family(folder.name)))
    save("real_gpt2", real_gpt2())
