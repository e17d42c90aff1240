"""Writes dynamic_rope.json: what transformers computes with dynamic RoPE, within the trained length and past it."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

HERE = Path(__file__).parent
MODEL = HERE.parent / "internal/arch/testdata/models/llama"
CONFIG = {
    "max_position_embeddings": 16,
    "rope_parameters": {"rope_type": "dynamic", "factor": 40.0, "rope_theta": 500.0},
}
NEW_TOKENS = 5


def case(length: int) -> dict[str, Any]:
    """Returns a prompt's length, the greedy tokens after it, and the logits from which the first and last came."""
    # A fresh model, since one keeps the frequencies of the longest text that it has seen.
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, **CONFIG)
    prompt = torch.tensor([[4 + i * i % 61 for i in range(length)]])
    result = model.generate(
        prompt, max_new_tokens=NEW_TOKENS, eos_token_id=None, output_logits=True, return_dict_in_generate=True
    )
    first, last = ([float(f"{logit:.6g}") for logit in result.logits[step][0]] for step in (0, -1))
    return {"length": length, "tokens": result.sequences[0, length:].tolist(), "first": first, "last": last}


def main() -> None:
    fixture = {"config": CONFIG, "cases": [case(length) for length in (12, 14, 17, 600)]}
    (HERE / "dynamic_rope.json").write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
