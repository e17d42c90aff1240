"""Writes adapters/: PEFT folders that hold more than LoRA's matrices, each with what PEFT makes of it.

A folder's name begins with that of its base model. expected.json has a prompt's tokens, and the last one's logits.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

HERE = Path(__file__).parent
MODELS = HERE.parent / "internal/arch/testdata/models"
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}!"
QUERY = ["q_proj"]
# The fixtures llama, gemma3 and gpt2 tie their heads, and mistral does not.
CASES: dict[str, dict[str, Any]] = {
    "llama-head": {"target_modules": ["lm_head", "q_proj"]},
    "llama-overwritten": {"target_modules": ["lm_head"]},
    "llama-saved_head": {"target_modules": QUERY, "modules_to_save": ["lm_head"]},
    "llama-saved_table": {"target_modules": QUERY, "modules_to_save": ["embed_tokens", "norm"]},
    "llama-saved_tied": {"target_modules": QUERY, "modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    "llama-table_tied": {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
    "llama-grown": {"target_modules": QUERY},
    "mistral-grown": {"target_modules": QUERY, "modules_to_save": ["embed_tokens", "lm_head"]},
    "gemma3-table": {"target_modules": ["embed_tokens"], "modules_to_save": ["q_norm"]},
    "gpt2-biases": {"target_modules": ["c_attn"], "fan_in_fan_out": True, "bias": "all", "modules_to_save": ["c_fc"]},
    "llama-narrowed": {"target_modules": ["q_proj", "v_proj", "o_proj"]},
}
# Written over the config once the tensors are saved.
NARROWED = {"target_modules": ["q_proj", "v_proj"], "exclude_modules": r"(?!.*q_).*v_proj", "layers_to_transform": 1}


def load(base: str, tokens: int) -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODELS / base, dtype=torch.float32)
    model.resize_token_embeddings(tokens, mean_resizing=False)
    return model


def write(folder: Path, settings: dict[str, Any]) -> None:
    base, kind = folder.name.split("-")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(MODELS / base)
    if kind == "grown":
        tokenizer.add_special_tokens({"eos_token": "<done>"})
        tokenizer.chat_template = TEMPLATE
        tokenizer.save_pretrained(folder)
    model = peft.get_peft_model(load(base, len(tokenizer)), peft.LoraConfig(r=2, lora_alpha=3, **settings))
    for parameter in model.parameters():
        if parameter.requires_grad or kind == "overwritten":
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    config |= {"base_model_name_or_path": base, "target_modules": sorted(config["target_modules"])}
    (folder / "adapter_config.json").write_text(json.dumps(config | (NARROWED if kind == "narrowed" else {})) + "\n")

    chat = [{"role": "user", "content": "Why not?"}]
    tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    logits = peft.PeftModel.from_pretrained(load(base, len(tokenizer)), folder)(torch.tensor([tokens])).logits[0, -1]
    expected = {"tokens": tokens, "logits": [float(f"{logit:.6g}") for logit in logits]}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main() -> None:
    torch.set_grad_enabled(False)
    shutil.rmtree(HERE / "adapters", ignore_errors=True)
    for name, settings in CASES.items():
        torch.manual_seed(0)
        write(HERE / "adapters" / name, settings)


if __name__ == "__main__":
    main()
