"""Write embedding_settings.json: what sentence-transformers makes of tiny models whose settings are changed."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from sentence_transformers import SentenceTransformer

HERE = Path(__file__).parent
MODELS = HERE.parent / "internal/arch/testdata/models"
TEXTS = ["The Fox <eos> ΟΔΟΣ", "The quick brown fox jumps over the lazy dog, and runs home."]
TEXT, MODEL, TOKENIZER = "sentence_bert_config.json", "config_sentence_transformers.json", "tokenizer_config.json"
LENGTHS = {TEXT: {"query_length": 6, "document_length": 11}}
NO_LENGTH = {TEXT: {"max_seq_length": None}}
SKIPS_PROMPT = {"1_Pooling/config.json": {"include_prompt": False}}

# For each case: the model, the keys to set in its files, and the prompt's name.
CASES: dict[str, tuple[str, dict[str, Any], str]] = {
    "truncation_side": ("bert", {TOKENIZER: {"truncation_side": "left"}}, ""),
    "direction in tokenizer.json": (
        "qwen3_embedding",
        {
            "tokenizer.json": {
                "truncation": {"direction": "Left", "max_length": 5, "strategy": "LongestFirst", "stride": 0}
            }
        },
        "",
    ),
    "tokenizer_args": ("bert", {TEXT: {"tokenizer_args": {"model_max_length": 9, "truncation_side": "left"}}}, ""),
    "model_max_length": ("bert", NO_LENGTH | {TOKENIZER: {"model_max_length": 7}}, ""),
    "max_len": ("bert", NO_LENGTH | {TOKENIZER: {"max_len": 7}}, ""),
    "processing_kwargs": (
        "bert",
        {TEXT: {"query_length": 6, "processing_kwargs": {"text": {"max_length": 8}}}},
        "query",
    ),
    "query_length": ("bert", LENGTHS, "query"),
    "document_length": ("bert", LENGTHS, "document"),
    "lengths with no prompt": ("bert", LENGTHS, ""),
    "truncate_dim": ("embeddinggemma", {MODEL: {"truncate_dim": 5}}, ""),
    "truncate_dim past the width": ("bert", {MODEL: {"truncate_dim": 500}}, ""),
    "do_lower_case": ("bert", {TEXT: {"do_lower_case": True}, TOKENIZER: {"sep_token": "F"}}, ""),
    "do_lower_case of an added token": (
        "bert",
        {
            TEXT: {"do_lower_case": True},
            TOKENIZER: {"sep_token": {"content": "T", "normalized": True, "__type": "AddedToken"}},
        },
        "",
    ),
    "a prompt that ends in a special token": (
        "embeddinggemma",
        SKIPS_PROMPT | {MODEL: {"prompts": {"query": "q<eos>"}}},
        "query",
    ),
    "Normalize of tokens": ("bert", {"2_Normalize/config.json": {"module_input_name": "token_embeddings"}}, ""),
}


def embed(model: str, changes: dict[str, Any], prompt: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(MODELS / model, Path(scratch) / model))
        for name, keys in changes.items():
            file = folder / name
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | keys))
        loaded = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": "float32"})
    encode = getattr(loaded, f"encode_{prompt}" if prompt else "encode")
    return [float(f"{value:.6g}") for text in TEXTS for value in encode(text)]


if __name__ == "__main__":
    cases = [
        {"name": name, "model": model, "changes": changes, "prompt": prompt, "texts": TEXTS}
        | {"want": embed(model, changes, prompt)}
        for name, (model, changes, prompt) in CASES.items()
    ]
    Path(__file__).with_suffix(".json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
