"""Quantises SmolLM2 with llama.cpp, and records its perplexities: python quantise.py LLAMA_CPP_SOURCE TEXT_FILE FOLDER.

llama-quantize and llama-perplexity must be on PATH. DOPPLERNB_TEST_GGUF=FOLDER then holds the engine to those figures.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

LENGTH, CHUNKS = 256, 8


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def main(source: Path, text: Path, folder: Path) -> None:
    names = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    paths = [Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name)) for name in names]
    folder.mkdir(parents=True, exist_ok=True)
    whole = folder / "F16.gguf"
    run(sys.executable, source / "convert_hf_to_gguf.py", paths[0].parent, "--outtype", "f16", "--outfile", whole)
    perplexities = {}
    for kind in ("Q4_K_M", "Q8_0"):
        model = folder / f"{kind}.gguf"
        run("llama-quantize", whole, model, kind)
        log = run("llama-perplexity", "-m", model, "-f", text, "-c", LENGTH, "--chunks", CHUNKS, "--device", "none")
        perplexities[model.name] = float(re.findall(r"PPL = ([\d.]+)", log)[-1])
    record = {"text": text.read_text(), "length": LENGTH, "chunks": CHUNKS, "perplexities": perplexities}
    (folder / "perplexity.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
