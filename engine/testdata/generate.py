"""Writes what transformers and sentence-transformers make of four released models, and a trace of a tiny one.

Large tensors are kept as a sketch: their largest magnitude, then values at even steps through them.
It needs torch, transformers and sentence-transformers.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[1] / "tools"))
from trace_transformers import load, save, trace  # noqa: E402

SMOLLM2, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n"
)
TEXTS = ["The cat sits outside.", "A man is playing guitar", "", "Crème brûlée, 北京 and 🙂!", "so very long " * 120]
FOREIGN_TEXTS = [
    "Die Fähre  verlässt\tden Hafen. ",
    "Паром уходит в девять…",
    "ﾌｪﾘｰは９時に出ます。ﬁn ½ cafe\u0301 <mask> \U00020000\U00020001",
    "تغادر العبّارة الميناء، नौका बंदरगाह छोड़ती है",
]


def sketch(tensor: Any, count: int) -> Any:
    """Sketches the last axis. The step is prime, so that it falls on every head and column in turn."""
    values = tensor[..., torch.arange(count) * 7919 % tensor.shape[-1]]
    return torch.cat([tensor.nan_to_num(neginf=0).abs().amax(-1, keepdim=True), values], -1)


def encoder(source: str) -> Any:
    tokenizer = Tokenizer.from_file(hf_hub_download(source, "tokenizer.json"))
    return lambda text: tokenizer.encode(text).ids


def write(name: str, tensors: dict[str, Any], metadata: dict[str, str] | None = None) -> None:
    stored = {key: torch.as_tensor(value).float().contiguous() for key, value in tensors.items()}
    save_file(stored, HERE / f"{name}.safetensors", metadata)


def write_smollm2() -> None:
    model, encode = load(SMOLLM2), encoder(SMOLLM2)
    prompt = encode(CHAT)
    text = model.generate(torch.tensor([prompt]), max_new_tokens=64, do_sample=False, eos_token_id=-1)
    long = encode((HERE.parents[1] / "LICENSE").read_text())[:1000]
    short = encode("The capital of France is")
    tensors = trace(model, short, "*")
    kept = {
        "prompt": prompt,
        "greedy": text[0, len(prompt) :],
        "logits": sketch(model(text[:, :-1]).logits[0], 31),
        "long": long,
        "long_logits": sketch(model(torch.tensor([long])).logits[0], 3),
        "short": short,
        "traced": torch.stack([sketch(tensor.flatten(), 11) for tensor in tensors.values()]),
    }
    write("smollm2", kept, {"traced": " ".join(tensors)})


def write_gpt2() -> None:
    """Patches each head's output from one prompt into another, and keeps the gap between two names' logits."""
    model, encode = load(GPT2), encoder(GPT2)
    clean = encode("When Mary and John went to the store, John gave a drink to")
    corrupt = encode("When Mary and John went to the store, Mary gave a drink to")
    mary, john = encode(" Mary John")
    source, other = (trace(model, ids, "*.attn_out *.head_out") for ids in (clean, corrupt))
    direction = (model.lm_head.weight[mary] - model.lm_head.weight[john]) * model.transformer.ln_f.weight
    direction -= direction.mean()
    patched = []
    for index, layer in enumerate(model.transformer.h):

        def splice(_: Any, inputs: Any, z: Any = source[f"layer.{index}.attn_out"]) -> Any:
            heads = inputs[0].clone().view(12, -1, 12, 64)  # text h of the batch gets head h
            for head in range(12):
                heads[head, :, head] = z[:, head]
            return heads.flatten(2)

        with layer.attn.c_proj.register_forward_pre_hook(splice):
            logits = model(torch.tensor([corrupt] * 12), logits_to_keep=1).logits[:, -1]
        patched.append(logits[:, mary] - logits[:, john])
    names = [f"layer.{index}.head_out" for index in range(12)]
    direct = torch.stack([(source[name] - other[name])[-1] @ direction for name in names])
    write("gpt2", {"clean": clean, "corrupt": corrupt, "patched": torch.stack(patched), "direct": direct})


def write_minilm() -> None:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    write("minilm", {"embeddings": model.encode(TEXTS)}, {"texts": json.dumps(TEXTS)})


def write_multilingual() -> None:
    model = SentenceTransformer("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", device="cpu")
    texts = TEXTS + FOREIGN_TEXTS
    write("multilingual", {"embeddings": model.encode(texts)}, {"texts": json.dumps(texts)})


def write_tiny_trace() -> None:
    ids = [2, 9, 40, 17, 5, 33]
    tensors = trace(
        load(str(HERE.parent / "internal/arch/testdata/models/qwen3")), ids, "embed_out layer.1.* *norm logits"
    )
    save(str(HERE / "qwen3_trace.safetensors"), tensors, ids, [f"#{token}" for token in ids], None)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    write_tiny_trace()
    write_smollm2()
    write_gpt2()
    write_minilm()
    write_multilingual()
