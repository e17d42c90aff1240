"""Writes generation.json: what transformers generates under some generation_config.json files, and all their keys."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

HERE = Path(__file__).parent
MODEL = HERE.parent / "internal/arch/testdata/models/qwen2"
PROMPT = [2, 5, 17, 40, 17, 41, 8]


def generate(settings: dict[str, Any], file: str = "generation_config.json") -> dict[str, Any]:
    """Returns a case: some keys to put in a file of the model's, and the greedy tokens that then follow the prompt."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(MODEL, folder, dirs_exist_ok=True)
        path = Path(folder) / file
        length = {} if "max_length" in settings else {"max_new_tokens": 24}
        settings = {"eos_token_id": 1, **length, **settings}
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        prompt = torch.tensor([PROMPT])
        tokens = model.generate(prompt, attention_mask=torch.ones_like(prompt))[0, len(PROMPT) :].tolist()
    return {"file": file, "settings": settings, "tokens": tokens}


def main() -> None:
    plain = generate({})["tokens"]
    first, other = plain[0], next(token for token in plain if token != plain[0])
    change = plain.index(other)
    ending = {"eos_token_id": [1, other]}
    cases: list[dict[str, Any]] = [
        {"suppress_tokens": [first, other, 5000]},
        {"begin_suppress_tokens": [first, other]},
        {"bad_words_ids": [[other]]},
        {"bad_words_ids": [[PROMPT[-1], first], [9] * 40]},
        {"bad_words_ids": [[*PROMPT, first]]},
        {"bad_words_ids": [[*PROMPT, *plain][len(PROMPT) + change - 2 : len(PROMPT) + change + 1]]},
        {"bad_words_ids": [[other]], **ending},
        *({"no_repeat_ngram_size": size} for size in (1, 2, 3)),
        *({"min_new_tokens": change + extra, **ending} for extra in (0, 1, 9)),
        *({"min_length": len(PROMPT) + change + extra, **ending} for extra in (0, 1)),
        {"min_length": 30, "min_new_tokens": 0, **ending},
        {"max_length": 12},
        {"max_length": 12, "max_new_tokens": 9},
        {"suppress_tokens": [first], "no_repeat_ngram_size": 2, "repetition_penalty": 1.2, "min_new_tokens": 5},
    ]
    fixture = {
        "prompt": PROMPT,
        "keys": sorted(transformers.GenerationConfig().to_dict()),
        "idle": transformers.GenerationConfig._get_default_generation_params(),
        "cases": [*map(generate, cases), generate({"no_repeat_ngram_size": 2}, "config.json")],
    }
    (HERE / "generation.json").write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
