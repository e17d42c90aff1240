"""Writes the tiny checkpoints under models/ and adapters/, and under expected/ in each what transformers makes of it.

Run it with the names of some cases, or with none for all. It needs torch, transformers, peft and
sentence-transformers. Each reference comes from loading the files as they were written, in float32.
"""

import base64
import hashlib
import json
import re
import shutil
import string
import sys
import zlib
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from cases import ADAPTERS, CASES, VOCABULARY, Case
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, decoders, models, processors

HERE = Path(__file__).parent
SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>"]
TEXT = "The quick brown fox, 1"
TEXTS = ["a", "Hello there.", "A text that is longer than the limit on tokens is cut short", "why not?"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}a: {% endif %}"
)

# Our name for a tensor, its place among the inputs or outputs of a module, and that module within its layer.
HOOKS = [
    ("post_input_norm", "out", r"input_layernorm|operator_norm|ln_1"),
    ("k_proj", "out", r"self_attn\.k_proj|attention\.self\.key"),
    ("q_norm", "out", r"self_attn\.q_(layer)?norm"),
    ("attn_out", "in", r"(self|linear)_attn\.(o|out)_proj|attn\.c_proj|attention(\.output)?\.dense"),
    ("o_proj", "out", r"(self_attn|linear_attn|conv)\.(o|out)_proj|attn\.c_proj|attention(\.output)?\.dense"),
    ("ffn_act", "in", r"mlp\.(down_proj|c_proj|dense_4h_to_h)|feed_forward\.w2|output\.dense"),
    ("expert_ids", "ids", r"mlp\.gate|router"),
    ("expert_weights", "shares", r"mlp\.gate|router"),
    ("linear_core_out", "in", r"linear_attn\.norm"),
]
BY_HEAD = {"k_proj", "q_norm", "attn_out", "linear_core_out"}


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=indent) + "\n")


def write_tokenizer(folder: Path) -> Tokenizer:
    """Writes a tokenizer with a token for each character."""
    pieces = [*SPECIAL, *string.ascii_letters, *" \n.,?!:'123"]
    assert len(pieces) == VOCABULARY
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, [], unk_token="<unk>"))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing(single="<bos> $A", special_tokens=[("<bos>", 2)])
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    names = {f"{token[1:-1]}_token": token for token in SPECIAL}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **names, "chat_template": TEMPLATE}
    write_json(folder / "tokenizer_config.json", config)
    return tokenizer


def randomise(model: Any) -> None:
    """Gives every weight a value that matters: transformers starts norms at one, biases at zero and matrices tiny."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.normal_(0, 1.2 / tensor.shape[-1] ** 0.5)
        elif name.endswith("A_log"):
            tensor.uniform_(-3, 0.5)
        elif name.endswith("bias"):
            tensor.normal_(0, 0.3)
        else:
            tensor.add_(torch.randn_like(tensor) * 0.25)
        if name.endswith("k_norm.weight") and "gemma4" in model.config.model_type:
            tensor.mul_(0.3)  # Gemma 4 does not scale its scores, so keys of full size would make attention chaotic


def write_checkpoint(folder: Path, case: Case) -> None:
    ids = {"bos_token_id": 2, "eos_token_id": 1, "pad_token_id": 0}
    config = {"architectures": [case.architecture], **case.config, **ids}
    write_json(folder / "config.json", config)
    model = getattr(transformers, case.architecture)(transformers.AutoConfig.from_pretrained(folder))
    randomise(model)
    model.to(getattr(torch, case.dtype)).save_pretrained(folder, save_original_format=not case.stacked_experts)
    (folder / "generation_config.json").unlink(missing_ok=True)
    if not case.respelled:
        write_json(folder / "config.json", config)

    tensors = load_file(folder / "model.safetensors")
    if case.tied != "table":
        table = tensors["model.embed_tokens.weight"]
        tensors["lm_head.weight"] = table.clone()
        if case.tied == "differing":
            tensors["lm_head.weight"][40] *= -3
        elif case.tied == "head":
            del tensors["model.embed_tokens.weight"]
    if case.architecture == "GPT2LMHeadModel" and not case.respelled:  # as openai-community/gpt2 is stored
        tensors = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
        tensors["h.0.attn.bias"] = torch.ones(1, 1, 4, 4).tril()
    if case.architecture == "BertModel":
        tensors["embeddings.position_ids"] = torch.arange(64)[None]
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, folder / "copy", {"format": "pt"})
    (folder / "copy").replace(folder / "model.safetensors")


def load(folder: Path, case: Case) -> Any:
    architecture = getattr(transformers, case.architecture)
    model, report = architecture.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"], report
    return model.eval()


def hook_layers(model: Any, tokens: int, kept: dict[str, Any]) -> None:
    """Keeps the residual stream at every layer, and the inner tensors of the last two."""
    layers = [
        module
        for name, module in model.named_modules()
        if re.search(r"(^|\.)(layers?|h)\.\d+$", name) and not re.search("vision|visual", name)
    ]

    def keep(name: str, module: Any, side: str, heads: int = 0) -> None:
        def record(_: Any, inputs: Any, output: Any) -> None:
            outputs = output if isinstance(output, tuple) else (output,)
            value = inputs[0] if side == "in" else outputs[{"out": 0, "shares": 1, "ids": 2}[side]]
            if value.dim() == 4 and value.shape[2] == tokens:  # Gemma 3 puts heads first before it norms them
                value = value.transpose(1, 2)
            kept[name] = value.reshape((tokens, heads, -1) if heads else (tokens, -1)).float().clone()

        module.register_forward_hook(record)

    keep("embed_out", layers[0], "in")
    config = model.config.get_text_config()
    for index, layer in enumerate(layers):
        keep(f"layer.{index}.layer_out", layer, "out")
        if index < len(layers) - 2:
            continue
        for path, module in layer.named_modules():
            heads = config.linear_num_value_heads if "linear_attn" in path else config.num_attention_heads
            for name, side, pattern in HOOKS:
                if not re.fullmatch(pattern, path):
                    continue
                count = heads if name in BY_HEAD else 0
                if name == "k_proj" and hasattr(layer, "self_attn"):
                    count = module.out_features // layer.self_attn.head_dim
                keep(f"layer.{index}.{name}", module, side, count)


def write_reference(folder: Path, model: Any, tokens: list[int], hooked: bool) -> None:
    kept = {"tokens": torch.tensor(tokens, dtype=torch.float32)}
    if hooked:
        hook_layers(model, len(tokens), kept)
    output = model(torch.tensor([tokens]), output_hidden_states=hooked, output_attentions=hooked, use_cache=False)
    if hasattr(output, "logits"):
        kept["logits"] = output.logits[0]
    if hooked:
        kept["final_norm"] = output.hidden_states[-1][0]
        config = model.config.get_text_config()
        types = getattr(config, "layer_types", None) or ["full_attention"]
        first = next(i for i, name in enumerate(types) if name in ("full_attention", "sliding_attention"))
        kept[f"layer.{first}.attn_probs"] = output.attentions[0][0]
    (folder / "expected").mkdir()
    save_file({name: value.contiguous() for name, value in kept.items()}, folder / "expected/reference.safetensors")


def write_long_generation(folder: Path, model: Any, tokens: list[int]) -> None:
    """Writes a greedy generation that passes the length at which longrope switches, each step run with no cache."""
    ids, steps = list(tokens), []
    for _ in range(14):
        steps.append(model(torch.tensor([ids]), use_cache=False).logits[0, -1])
        ids.append(int(steps[-1].argmax()))
    kept = {"tokens": torch.tensor(ids, dtype=torch.float32), "logits": torch.stack(steps)}
    save_file(kept, folder / "expected/generation.safetensors")


def write_embeddings(folder: Path, case: Case) -> None:
    """Writes sentence-transformers' modules in the layout of released models."""
    width = case.config["hidden_size"]
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": width, **(case.pooling or {})})
    for outputs, activation in case.dense:
        path, biased = f"{len(modules)}_Dense", activation.endswith("Tanh")
        config = {"in_features": width, "out_features": outputs, "bias": biased, "activation_function": activation}
        write_json(folder / path / "config.json", config)
        save_file(
            {f"linear.{name}": value for name, value in torch.nn.Linear(width, outputs, biased).state_dict().items()},
            folder / path / "model.safetensors",
        )
        modules, width = [*modules, (path, "Dense")], outputs
    modules.append((f"{len(modules)}_Normalize", "Normalize"))
    listed = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate(modules)
    ]
    write_json(folder / "modules.json", listed)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 32, "do_lower_case": False})
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float32})
    write_json(folder / "expected/embeddings.json", {"texts": TEXTS, "embeddings": model.encode(TEXTS).tolist()}, None)


def write_poolings(path: Path) -> None:
    """Writes what each pooling mode makes of the same rows, with and without a prompt of two tokens."""
    from sentence_transformers.sentence_transformer.modules import Pooling

    rows = torch.randn(1, 6, 3)
    results = [
        {
            "config": {"pooling_mode": [mode, "max"], "include_prompt": included},
            "embedding": Pooling(3, [mode, "max"], included)({"token_embeddings": rows, "prompt_length": 2})[
                "sentence_embedding"
            ][0].tolist(),
        }
        for mode in Pooling.POOLING_MODES
        for included in (True, False)
    ]
    write_json(path, {"rows": rows.flatten().tolist(), "results": results}, None)


def write_adapter(folder: Path, settings: dict[str, Any], tokens: list[int]) -> None:
    base = folder.name.split("-")[0]
    model = peft.get_peft_model(load(HERE / "models" / base, CASES[base]), peft.LoraConfig(**settings))
    for name, parameter in model.named_parameters():
        if "lora_" in name:
            parameter.normal_(0, 0.2)
    model.peft_config["default"].base_model_name_or_path = base
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    config.update({key: value for key, value in settings.items() if key == "alpha_pattern"})  # its order matters
    write_json(folder / "adapter_config.json", {**config, "target_modules": sorted(config["target_modules"])})
    write_reference(
        folder, peft.PeftModel.from_pretrained(load(HERE / "models" / base, CASES[base]), folder), tokens, False
    )


def write_doppler_adapter(folder: Path, source: Path) -> None:
    """Writes a PEFT adapter again in Doppler's form, with tensors both as numbers and in base64."""
    config = json.loads((source / "adapter_config.json").read_text())
    tensors, digest = [], hashlib.sha256()
    for name, tensor in load_file(source / "adapter_model.safetensors").items():
        *_, layer, _, module, half, _ = name.split(".")
        packed = tensor.numpy().tobytes()
        digest.update(packed)
        content = (
            {"data": tensor.flatten().tolist()} if module == "k_proj" else {"base64": base64.b64encode(packed).decode()}
        )
        tensors.append(
            {"name": f"layer.{layer}.{module}.{half.lower()}", "shape": tensor.shape, "dtype": "f32", **content}
        )
    manifest = {
        "id": "tiny",
        "name": "tiny",
        "baseModel": config["base_model_name_or_path"],
        "rank": config["r"],
        "alpha": config["lora_alpha"],
        "targetModules": sorted({name.split(".")[-1] for name in config["target_modules"]}),
        "checksum": digest.hexdigest(),
        "tensors": tensors,
    }
    write_json(folder / "manifest.json", manifest, None)
    shutil.copytree(source / "expected", folder / "expected")


def fresh(folder: Path) -> Path:
    torch.manual_seed(zlib.crc32(folder.name.encode()))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def main(names: list[str]) -> None:
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    for name in names or [*CASES, *ADAPTERS, "poolings"]:
        print(name, flush=True)
        if name == "poolings":
            torch.manual_seed(0)
            write_poolings(HERE / "poolings.json")
        elif name in ADAPTERS:
            tokenizer = Tokenizer.from_file(str(HERE / "models/llama/tokenizer.json"))
            write_adapter(fresh(HERE / "adapters" / name), ADAPTERS[name], tokenizer.encode(TEXT).ids)
            if name == "llama-all":
                write_doppler_adapter(fresh(HERE / "adapters/llama-doppler"), HERE / "adapters" / name)
        else:
            folder, case = fresh(HERE / "models" / name), CASES[name]
            write_checkpoint(folder, case)
            tokens = write_tokenizer(folder).encode(TEXT).ids
            write_reference(folder, load(folder, case), tokens, True)
            if name == "phi3_long":
                write_long_generation(folder, load(folder, case), tokens)
            if case.pooling:
                write_embeddings(folder, case)


if __name__ == "__main__":
    main(sys.argv[1:])
