"""Write the weights of the tiny Llama as PyTorch's shards, in the folder shards: python torch_shards.py"""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file

HERE = Path(__file__).parent


def main() -> None:
    folder = HERE / "shards"
    folder.mkdir(exist_ok=True)
    weights = load_file(HERE.parent / "internal/arch/testdata/models/llama/model.safetensors")
    places: dict[str, str] = {}
    for number in (1, 2):
        file = f"pytorch_model-{number:05}-of-00002.bin"
        shard = {name: weights[name].clone() for name in sorted(weights)[number - 1 :: 2]}
        shard |= {name: x.T.contiguous().T for name, x in shard.items() if "proj.weight" in name and ".0." in name}
        torch.save(shard, folder / file, _use_new_zipfile_serialization=number == 1)
        places |= dict.fromkeys(shard, file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}) + "\n")


if __name__ == "__main__":
    main()
