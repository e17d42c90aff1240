"""Write fixtures.zip: python generate.py LLAMA_CPP_SOURCE, with llama-tokenize and llama-gguf-split on PATH.

models/       tiny random models of each family, written by transformers and converted by llama.cpp's own converter;
              each has what transformers computes from TOKENS
tokenizers/   the tiny tokenizers of the tokenizer package as GGUF files, with the ids that llama-tokenize gives
"""

import gzip
import importlib
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]
gguf, conversion = importlib.import_module("gguf"), importlib.import_module("conversion")

HERE = Path(__file__).parent
TOKENS = [1, 7, 3, 10, 4, 4, 9, 2, 8, 5, 6]
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
SIZES = {
    "vocab_size": 11,
    "hidden_size": 10,
    "intermediate_size": 7,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
}
# These multiply by 1 + weight. With more gain than that, a tiny model is chaotic enough to magnify rounding.
OFFSET_NORMS = ("Gemma2", "Gemma3", "Qwen3_5")
GEMMA = {"query_pre_attn_scalar": 6, "sliding_window": 4}


def rope(kind: str, **more: Any) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 30.0, **more}}


def two_ropes(kind: str, **more: Any) -> dict[str, Any]:
    local = {"rope_type": "default", "rope_theta": 5.0}
    return {"rope_parameters": {SLIDING: local, FULL: rope(kind, **more)["rope_parameters"]}, "sliding_window": 4}


TRAINED = {"factor": 4.0, "original_max_position_embeddings": 16}
GEMMA4 = {"global_head_dim": 8, **two_ropes("proportional", partial_rotary_factor=0.5)}
QWEN35 = {
    "head_dim": 12,
    "layer_types": [LINEAR, FULL],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 3,
    "linear_value_head_dim": 2,
    **rope("default", partial_rotary_factor=0.5, mrope_section=[1, 1, 1], mrope_interleaved=True),
}
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": (
        "LlamaForCausalLM",
        {"hidden_size": 12, "attention_bias": True, "mlp_bias": True, **rope("linear", factor=2.0)},
    ),
    "llama3": (
        "LlamaForCausalLM",
        {
            "hidden_size": 12,
            "tie_word_embeddings": True,
            **rope("llama3", **TRAINED, low_freq_factor=0.5, high_freq_factor=2.0),
        },
    ),
    "mistral-fused": ("MistralForCausalLM", {"sliding_window": None}),
    "mixtral": ("MixtralForCausalLM", {"num_local_experts": 3}),
    "qwen2-fused": ("Qwen2ForCausalLM", rope("yarn", **TRAINED, beta_fast=2.0)),
    "qwen3": ("Qwen3ForCausalLM", {"rms_norm_eps": 0.01}),
    "qwen3moe": (
        "Qwen3MoeForCausalLM",
        {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 5, "norm_topk_prob": True},
    ),
    "qwen35": ("Qwen3_5ForCausalLM", QWEN35),
    "gemma2": (
        "Gemma2ForCausalLM",
        {**GEMMA, "hidden_size": 12, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    ),
    "gemma3": (
        "Gemma3ForCausalLM",
        {**GEMMA, "hidden_size": 4, "num_hidden_layers": 7, **two_ropes("linear", factor=8.0)},
    ),
    "embeddinggemma": ("Gemma3TextModel", {**GEMMA, "hidden_size": 12, "use_bidirectional_attention": True}),
    "gemma4": (
        "Gemma4ForCausalLM",
        {
            **GEMMA4,
            "num_hidden_layers": 4,
            "layer_types": [SLIDING, FULL] * 2,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 3,
            "vocab_size_per_layer_input": 11,
            "final_logit_softcapping": 3.0,
        },
    ),
    "gemma4-experts": (
        "Gemma4ForCausalLM",
        {
            **GEMMA4,
            "layer_types": [SLIDING, FULL],
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 3,
            "top_k_experts": 2,
            "moe_intermediate_size": 5,
        },
    ),
    "lfm2": ("Lfm2ForCausalLM", {"layer_types": ["conv", FULL], "block_multiple_of": 3, "block_ff_dim": 7}),
    "gpt2": ("GPT2LMHeadModel", {"hidden_size": 8, "head_dim": 2, "num_key_value_heads": 4, "n_ctx": 64}),
    "bert": ("BertModel", {"hidden_size": 8, "head_dim": 2, "num_key_value_heads": 4}),
}


def write_model(name: str, work: Path, out: Path) -> None:
    architecture, settings = MODELS[name]
    model_class, folder = getattr(transformers, architecture), work / name
    torch.manual_seed(0)
    model_class(model_class.config_class(**SIZES | settings)).save_pretrained(folder)
    model = model_class.from_pretrained(folder, attn_implementation="eager", experts_implementation="eager")
    with torch.no_grad():
        for key, tensor in model.state_dict().items():  # few distinct values, so that the archive is small
            multiplies = ("norm" in key.lower() or "scal" in key) and not architecture.startswith(OFFSET_NORMS)
            tensor.copy_(torch.randint(-4, 5, tensor.shape) / 8 + multiplies)
        result = model(torch.tensor([TOKENS]))
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"sliding_window": 4} if name == "embeddinggemma" else config)
    )
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": list(range(11))}, "added_tokens": []}))

    converter_class = conversion.get_model_class(architecture)
    converter_class.set_vocab = lambda converter: converter.gguf_writer.add_tokenizer_model("none")
    converter_class.no_mtp = True
    path = out / f"{name}.gguf"
    converter_class(folder, gguf.LlamaFileType.ALL_F32, path, fuse_qkv=name.endswith("-fused")).write()
    site = "logits" if "logits" in result else "final_norm"
    values = [float(f"{value:.7g}") for value in result[0].flatten()]
    path.with_suffix(".json").write_text(json.dumps({"tokens": TOKENS, "name": site, "values": values}))


# For each of the tokenizer package's families: GGUF's model and preset.
TOKENIZERS = {
    "gpt2": ("gpt2", "gpt-2"),
    "smollm2": ("gpt2", "smollm"),
    "llama3": ("gpt2", "llama-bpe"),
    "qwen": ("gpt2", "qwen2"),
    "granite": ("gpt2", "qwen35"),
    "tekken": ("gpt2", "tekken"),
    "llama2": ("llama", "default"),
    "gemma": ("llama", "default"),
}

# llama.cpp's versions of these patterns know the case of ASCII letters only. Our reader keeps to the originals.
APPROXIMATED = {"tekken": "ΟİǅП\u0301\u0323\u0316\u034f\u0308", "llama-bpe": "ſ", "qwen2": "ſ", "qwen35": "ſ"}


def write_tokenizer(name: str, family: dict[str, Any], out: Path) -> None:
    (kind, preset), file = TOKENIZERS[name], family["tokenizer"]
    tokens = sorted(file["model"]["vocab"], key=file["model"]["vocab"].get)
    types = [2, 3, 3] + [6 if token.startswith("<0x") else 1 for token in tokens[3:]]
    path = out / f"{name}.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    for add in (writer.add_block_count, writer.add_context_length, writer.add_embedding_length, writer.add_head_count):
        add(1)
    writer.add_tokenizer_model(kind)
    writer.add_tokenizer_pre(preset)
    writer.add_token_list([*tokens, "<|im_end|>", "<left>", "[PAD9]"])
    writer.add_token_types([*types, 3, 4, 5])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_chat_template("{{ bos_token }}{{ messages[0].content }}{{ eos_token }}")
    writer.add_sampling_temp(0.6)
    if kind == "llama":
        writer.add_token_scores([-float(index // 2) for index in range(len(tokens) + 3)])  # with ties
        writer.add_add_space_prefix(name == "llama2")
    else:
        writer.add_token_merges([" ".join(pair) for pair in file["model"]["merges"]])
    writer.add_tensor("token_embd.weight", np.zeros((len(tokens) + 3, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    cases = []
    for text in [case["text"] for case in family["cases"] if "text" in case]:
        if any(letter in text for letter in APPROXIMATED.get(preset, "")):
            continue
        command = ["llama-tokenize", "--model", str(path), "--ids", "--stdin", "--no-escape", "--log-disable"]
        ids = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
        cases.append({"text": text, "ids": json.loads(ids)})
    path.with_suffix(".json").write_text(json.dumps(cases))


def main() -> None:
    families = json.loads(gzip.decompress((HERE / "../../../tokenizer/testdata/families.json.gz").read_bytes()))
    with tempfile.TemporaryDirectory() as scratch:
        work, out = Path(scratch) / "work", Path(scratch) / "out"
        for part in ("models", "tokenizers", "split"):
            (out / part).mkdir(parents=True)
        for name in MODELS:
            write_model(name, work, out / "models")
        for name in TOKENIZERS:
            write_tokenizer(name, families[name], out / "tokenizers")
        split = ["llama-gguf-split", "--split-max-tensors", "12", out / "models/llama.gguf", out / "split/llama"]
        subprocess.run([str(word) for word in split], check=True)
        with zipfile.ZipFile(HERE / "fixtures.zip", "w") as archive:
            for path in sorted(out.glob("*/*")):
                archive.writestr(
                    zipfile.ZipInfo(str(path.relative_to(out))), path.read_bytes(), zipfile.ZIP_DEFLATED, 9
                )


if __name__ == "__main__":
    main()
