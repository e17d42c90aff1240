"""Write presets.json.gz: the ids that llama-tokenize, which must be on PATH, gives with each kind of GGUF tokenizer.

Each case is a file's metadata. In the byte-level vocabulary every two neighbouring bytes of the text can merge, so that
a word that ends elsewhere changes the ids.
"""

import base64
import gzip
import json
import random
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import gguf
from tokenizers.pre_tokenizers import ByteLevel

HERE = Path(__file__).parent
# llama.cpp's versions of some patterns know only ASCII's capitals and take ~ for no symbol, so the text avoids both.
TEXT = (
    "Hello, world! The fox doesn't jump; she'll say I'M sure.  two  spaces,\ttabs\t\tand\n\nlines \r\n end   \n"
    "1234567 + 3.14159 = 2026-12-25, ٣٤٥ ½ $5<=x^2~3`y`|z naïve οδος привет "
    "გამარჯობა مرحبا، 你好，世界。こんにちは 안녕 "
    "🙂 func main() {\n\tfmt.Println(camelCase_name[0], HTTPServer's) //\n/a/b…\n}\n ‘q’ (a|b) ！ "
)
PRESETS = """
gpt-2 phi-2 olmo mpt granite-docling jais trillion gigachat mellum a.x-4.0 smollm starcoder refact command-r
codeshell exaone minerva-7b llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 dbrx smaug-bpe chatglm-bpe
qwen2 deepseek-r1-qwen stablelm2 hunyuan megrez kormo solar-open qwen35 tekken gpt-4o llama4 minimax-m2
seed-coder bloom poro-chat gpt3-finnish viking falcon deepseek-coder deepseek-llm deepseek-v3 hunyuan-dense default"""


def byte_level() -> dict[str, Any]:
    [(spelt, _)] = ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str(TEXT)
    pairs = sorted(set(pairwise(spelt)))
    random.Random(0).shuffle(pairs)
    tokens = ["<s>", "</s>", *sorted(ByteLevel.alphabet()), *map("".join, pairs), "Ġfox"]  # no merge leads to the last
    types = [3, 3] + [1] * (len(tokens) - 2)
    merges = [" ".join(pair) for pair in pairs]
    return {
        "model": "gpt2",
        "tokens": tokens,
        "token_type": types,
        "merges": merges,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }


def unigram() -> dict[str, Any]:
    folders = json.loads(gzip.decompress((HERE / "../../../tokenizer/testdata/folders.json.gz").read_bytes()))
    file = json.loads(base64.b64decode(folders["blobs"][folders["folders"]["unigram"]["files"]["tokenizer.json"]]))
    tokens, scores = zip(*file["model"]["vocab"], strict=True)
    return {
        "model": "t5",
        "tokens": [*tokens, "[PAD9]"],
        "scores": [*scores, -10000.0],
        "token_type": [2, 3, 3] + [1] * (len(tokens) - 3) + [5],
        "precompiled_charsmap": list(base64.b64decode(file["normalizer"]["normalizers"][0]["precompiled_charsmap"])),
        "unknown_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "add_bos_token": True,
        "add_space_prefix": True,
        "remove_extra_whitespaces": True,
    }


def tokenize(metadata: dict[str, Any]) -> list[int]:
    with tempfile.NamedTemporaryFile() as file:
        writer = gguf.GGUFWriter(file.name, "llama")
        for key, value in metadata.items():
            add = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32, list: writer.add_array}
            add[type(value)](f"tokenizer.ggml.{key}", bytes(value) if key == "precompiled_charsmap" else value)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        command = ["llama-tokenize", "--model", file.name, "--ids", "--stdin", "--no-escape", "--log-disable"]
        return json.loads(subprocess.run(command, input=TEXT.encode(), capture_output=True, check=True).stdout)


if __name__ == "__main__":
    shared = byte_level()
    cases = [{"pre": name} for name in PRESETS.split()] + [{}, unigram()]
    fixture = {
        "text": TEXT,
        "shared": shared,
        "cases": [{"metadata": case, "ids": tokenize(shared | case)} for case in cases],
    }
    (HERE / "presets.json.gz").write_bytes(gzip.compress(json.dumps(fixture, ensure_ascii=False).encode(), mtime=0))
