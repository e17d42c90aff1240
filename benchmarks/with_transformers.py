"""Generates with transformers in bf16, for compare.py: python with_transformers.py MODEL eager|compiled TOKENS RUNS

After each generation it prints the time of day and the seconds taken. The first is the warm-up.
"""

import sys
import time

import tokenizers
import torch
import transformers


def main() -> None:
    folder, mode, tokens, runs = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).to(device)
    ids = torch.tensor([tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").encode("once").ids], device=device)
    # On a GPU, a static cache makes transformers compile its decode step.
    cache = "static" if mode == "compiled" else "dynamic"
    for _ in range(1 + runs):
        start = time.time()
        model.generate(
            ids, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False, cache_implementation=cache
        ).cpu()
        print("generated", time.time(), time.time() - start, flush=True)


if __name__ == "__main__":
    main()
