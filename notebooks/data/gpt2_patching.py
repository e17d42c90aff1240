"""Writes gpt2_patching.npy, which 07-gpt2-circuit.ipynb checks itself with: the same patching, by PyTorch hooks."""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

SOURCE = "openai-community/gpt2"
STORIES = [
    ("When{} and{} went to the shops,{} gave the bag to", " John", " Mary"),
    ("When{} and{} went to the park,{} gave the ball to", " Tom", " James"),
    ("When{} and{} went to the shops,{} gave an apple to", " Dan", " Sid"),
    ("After{} and{} went to the park,{} gave a drink to", " Martin", " Amy"),
]

torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(SOURCE)
model = AutoModelForCausalLM.from_pretrained(SOURCE)
LAYERS, HEADS = model.config.n_layer, model.config.n_head


def encode(text: str) -> torch.Tensor:
    return torch.tensor([tokenizer.encode("<|endoftext|>" + text)])


def patch_each_head(clean: str, corrupted: str, right: str, wrong: str) -> torch.Tensor:
    """Returns the corrupted prompt's logit difference with each head taken from the clean one: [layers, heads]."""
    projections = [block.attn.c_proj for block in model.transformer.h]
    saved: list[torch.Tensor] = []
    hooks = [p.register_forward_pre_hook(lambda _, inputs: saved.append(inputs[0])) for p in projections]
    model(encode(clean))
    for hook in hooks:
        hook.remove()

    # Row h of a batch has head h patched.
    patched = torch.eye(HEADS, dtype=torch.bool).repeat_interleave(model.config.n_embd // HEADS, 1)[:, None]
    differences = []
    for projection, value in zip(projections, saved, strict=True):
        with projection.register_forward_pre_hook(lambda _, inputs, value=value: value.where(patched, inputs[0])):
            logits = model(encode(corrupted).repeat(HEADS, 1), logits_to_keep=1).logits[:, -1]
        differences.append(logits[:, tokenizer.encode(right)[0]] - logits[:, tokenizer.encode(wrong)[0]])
    return torch.stack(differences)


results = [
    patch_each_head(story.format(a, b, giver), story.format(a, b, receiver), receiver, giver)
    for story, a, b in STORIES
    for giver, receiver in [(a, b), (b, a)]
]
np.save(Path(__file__).with_suffix(".npy"), torch.stack(results).numpy())
