"""Writes a checkpoint with random weights at a released model's shape, and prints the paths written.

Speed depends on shapes and not on values, so these stand in for models on a machine with no network.
What is already there is reused; nothing appears under its final name until it is whole.
"""

import argparse
import itertools
import json
import math
import os
import string
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
import shapes
import tokenizers
import torch
from safetensors.torch import save_file
from shapes import SHAPES, Shape

DEFAULT_FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dopplernb-benchmarks"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
END_OF_TEXT = "<|endoftext|>"
REFERENCE_TOKENS = 200

# A matrix's deviation is its gain over the root of its input size, so a gain of 1 keeps activations at their size.
# The vocabulary's gain spreads the logits. Attention averages over tokens, so at full gain it makes all positions
# alike within a few layers.
GAINS = {"embed_tokens": 2.0, "lm_head": 2.0, "o_proj": 0.3, "out_proj": 0.3}


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Gives a place to write a file or folder, and moves it to path if the writing succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        draft = Path(scratch) / path.name
        yield draft
        draft.rename(path)


def random_weights(shape: Shape) -> Iterator[tuple[str, torch.Tensor]]:
    """Yields the same weights on every call, so that a model's files can be written at once."""
    generator = torch.Generator(DEVICE).manual_seed(0)
    for name, dimensions in shape.weights():
        values = torch.empty(dimensions, device=DEVICE)
        if len(dimensions) == 1:
            values.uniform_(0.5, 1.5, generator=generator).sub_(int(shape.adds_one(name)))
        else:
            gain = GAINS.get(name.split(".")[-2], 1.0)
            values.normal_(std=gain / math.sqrt(dimensions[-1]), generator=generator)
        # Rounding through f16 first leaves values that both 16-bit formats hold exactly.
        yield name, values.half().bfloat16()


def byte_level_tokenizer(size: int) -> tokenizers.Tokenizer:
    """Returns a BPE tokenizer of size tokens: the bytes, then ever longer runs of letters, then the end of text."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    alphabet = sorted(byte_level.alphabet())
    runs = (run for length in itertools.count(2) for run in itertools.product(string.ascii_lowercase, repeat=length))
    words = ["".join(run) for run in itertools.islice(runs, size - len(alphabet) - 1)]
    vocabulary = {token: index for index, token in enumerate([*alphabet, *words, END_OF_TEXT])}

    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [(word[:-1], word[-1]) for word in words]))
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens([END_OF_TEXT])
    return tokenizer


def write_safetensors(shape: Shape, path: Path) -> None:
    """Writes one weight at a time, where the library would first hold them all."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, dimensions in shape.weights():
        start, end = end, end + 2 * math.prod(dimensions)
        header[name] = {"dtype": "BF16", "shape": dimensions, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, weight in random_weights(shape):
            file.write(weight.view(torch.int16).cpu().numpy().data)


def write_folder(shape: Shape, folder: Path) -> None:
    folder.mkdir()
    write_safetensors(shape, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(shape.config(), indent=2))
    byte_level_tokenizer(shape.vocabulary).save(str(folder / "tokenizer.json"), pretty=False)


def interleave_rotary_halves(matrix: torch.Tensor, head_size: int) -> torch.Tensor:
    """Reorders each head's rows: llama.cpp's Llama rotates neighbours, where transformers pairs the two halves."""
    return matrix.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).reshape(matrix.shape)


def as_llama_cpp_has_it(shape: Shape, name: str, weight: torch.Tensor) -> torch.Tensor:
    if weight.dim() != 2:
        weight = weight.float().squeeze() + int(shape.adds_one(name))
        return -weight.exp() if name.endswith("A_log") else weight
    if shape.architecture == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
        weight = interleave_rotary_halves(weight, shape.head_size)
    return weight.half()


def describe_in_gguf(shape: Shape, writer: gguf.GGUFWriter) -> None:
    cache_heads: int | list[int] = shape.cache_heads
    rotated = shape.head_size
    if shape.architecture == "gemma3":
        writer.add_sliding_window(shapes.GEMMA_WINDOW)
    elif shape.architecture == "lfm2":
        cache_heads = [0 if shape.layer_type(index) == "conv" else shape.cache_heads for index in range(shape.layers)]
        writer.add_shortconv_l_cache(shapes.LFM2_TAPS)
    elif shape.architecture == "qwen35":
        rotated = int(rotated * shapes.QWEN35_ROTATED_SHARE)
        writer.add_rope_dimension_sections([*shapes.QWEN35_ROPE_SECTIONS, 0])
        writer.add_ssm_conv_kernel(shapes.QWEN35_TAPS)
        writer.add_ssm_state_size(shapes.QWEN35_LINEAR_HEAD_SIZE)
        writer.add_ssm_group_count(shapes.QWEN35_LINEAR_HEADS)
        writer.add_ssm_time_step_rank(shapes.QWEN35_LINEAR_HEADS)
        writer.add_ssm_inner_size(shapes.QWEN35_LINEAR_HEADS * shapes.QWEN35_LINEAR_HEAD_SIZE)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.inner)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(cache_heads)
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_rope_dimension_count(rotated)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(shape.context)
    writer.add_rope_freq_base(shape.rope_theta)
    writer.add_layer_norm_rms_eps(shape.norm_epsilon)
    writer.add_tokenizer_model("no_vocab")


def write_gguf(shape: Shape, path: Path) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture)
    describe_in_gguf(shape, writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[shape.architecture.upper()], shape.layers)
    for name, dimensions in shape.weights():
        dtype = np.dtype(np.float16 if len(dimensions) == 2 else np.float32)
        own_name = names.get_name(name.replace("dt_bias", "dt_proj.bias"), try_suffixes=[".weight", ".bias"])
        squeezed = [length for length in dimensions if length > 1]
        writer.add_tensor_info(own_name, squeezed, dtype, math.prod(dimensions) * dtype.itemsize)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, weight in random_weights(shape):
        writer.write_tensor_data(as_llama_cpp_has_it(shape, name, weight).cpu().numpy())
    writer.close()


def write_reference(shape: Shape, folder: Path, path: Path) -> None:
    import transformers  # here, since importing it takes longer than writing a small checkpoint

    torch.set_float32_matmul_precision("highest")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, attn_implementation="eager")
    ids = torch.randint(shape.vocabulary, (REFERENCE_TOKENS,), generator=torch.Generator().manual_seed(1))
    # Widening is exact, and doing it after the move halves the copy. RoPE's frequencies are f32 throughout.
    model.to(DEVICE).float()
    with torch.inference_mode():
        logits = model(ids[None].to(DEVICE), use_cache=False).logits[0].cpu()  # [tokens, vocabulary]
    save_file({"ids": ids.float(), "logits": logits}, path)


class Checkpoint:
    """One set of random weights in several forms. Each method writes its form if need be, and returns the path."""

    def __init__(self, name: str, root: Path, shrunken: bool = False) -> None:
        self.name = f"{name}-shrunken" if shrunken else name
        self.shape = SHAPES[name].shrunken() if shrunken else SHAPES[name]
        self.root = root

    def folder(self) -> Path:
        """A Hugging Face folder in bf16."""
        path = self.root / self.name
        if not path.exists():
            with staged(path) as draft:
                write_folder(self.shape, draft)
        return path

    def reference(self) -> Path:
        """Random token `ids`, as F32, and the `logits` that transformers gives for them in strict f32."""
        path = self.folder() / "reference.safetensors"
        if not path.exists():
            with staged(path) as draft:
                write_reference(self.shape, self.folder(), draft)
        return path

    def f16(self) -> Path:
        """A GGUF file in f16, which llama.cpp's Vulkan backend runs faster than bf16."""
        path = self.root / f"{self.name}.f16.gguf"
        if not path.exists():
            with staged(path) as draft:
                write_gguf(self.shape, draft)
        return path

    def quantised(self, mix: str) -> Path:
        """A GGUF file as llama-quantize makes it, in a mix such as q4_k_m."""
        path = self.root / f"{self.name}.{mix}.gguf"
        if not path.exists():
            with staged(path) as draft:
                run_program("llama-quantize", self.f16(), draft, mix.upper())
        return path


class ProgramError(Exception):
    """Another program could not be started, or failed."""


def run_program(*arguments: object) -> str:
    """Returns a program's standard output. Its standard error is shown only if it fails."""
    command = [str(argument) for argument in arguments]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise ProgramError(f"cannot start {command[0]}: {error.strerror}; see benchmarks/README.md") from error
    if result.returncode != 0:
        # A crash names its cause first, and llama.cpp's long log names it last.
        lines = result.stderr.splitlines()
        excerpt = "\n".join(lines if len(lines) <= 20 else [*lines[:10], "...", *lines[-10:]])
        raise ProgramError(f"{' '.join(command)} ended with status {result.returncode}:\n{excerpt}")
    return result.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where to write (default: %(default)s)")
    parser.add_argument("--reference", action="store_true", help="also write token ids and transformers' logits")
    parser.add_argument("--f16", action="store_true", help="also write a GGUF file in f16")
    parser.add_argument("--q4_k_m", action="store_true", help="also write a GGUF file with llama-quantize")
    parser.add_argument("--shrink", action="store_true", help="write a tiny model with the same kinds of layer")
    options = parser.parse_args()

    try:
        for name in options.shapes:
            checkpoint = Checkpoint(name, options.folder, options.shrink)
            print(checkpoint.folder())
            if options.reference:
                print(checkpoint.reference())
            if options.f16:
                print(checkpoint.f16())
            if options.q4_k_m:
                print(checkpoint.quantised("q4_k_m"))
    except ProgramError as error:
        raise SystemExit(error) from error


if __name__ == "__main__":
    main()
