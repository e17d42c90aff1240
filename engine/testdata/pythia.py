"""Writes pythia.safetensors beside itself: a greedy generation by the released Pythia, with some of its logits."""

from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

SOURCE = "EleutherAI/pythia-70m"
PROMPT = "The lighthouse keeper climbed the stairs and"
STRIDE = 97

torch.set_grad_enabled(False)
model = transformers.AutoModelForCausalLM.from_pretrained(SOURCE, dtype=torch.float32)
ids = transformers.AutoTokenizer.from_pretrained(SOURCE).encode(PROMPT)
for _ in range(6):
    logits = model(torch.tensor([ids])).logits[0]
    ids.append(int(logits[-1].argmax()))
kept = {"tokens": torch.tensor(ids, dtype=torch.float32), "logits": logits[:, ::STRIDE].contiguous()}
save_file(kept, Path(__file__).with_suffix(".safetensors"))
