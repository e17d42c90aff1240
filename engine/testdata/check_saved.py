"""Holds saved folders against transformers: python check_saved.py FOLDER. TestTransformersLoadsSavedFolders runs it.

Beside each folder is a JSON file with what the engine computed from the model before it was saved.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

TOLERANCE = 1e-4


def check(folder: Path) -> float:
    ours = json.loads(Path(f"{folder}.json").read_text())
    config = transformers.AutoConfig.from_pretrained(folder)
    usual = "AutoModelForCausalLM" if ours["site"] == "logits" else "AutoModel"
    model_class = getattr(transformers, (config.architectures or [usual])[0])
    model, report = model_class.from_pretrained(
        folder, attn_implementation="eager", experts_implementation="eager", output_loading_info=True
    )
    missing = [name for name in report["missing_keys"] if "pooler" not in name]  # nothing here has BERT's
    assert not missing, f"it lacks {missing}"
    with torch.no_grad():
        theirs = model(torch.tensor([ours["ids"]]))[0][0, -1]
    error = float((theirs - torch.tensor(ours["values"])).abs().max() / theirs.abs().max())
    assert error < TOLERANCE, f"it is off by {error:.2g}"
    if "text" in ours:
        transformers.AutoTokenizer.from_pretrained(folder)
        # AutoTokenizer rebuilds the steps of some classes, whoever saved them.
        plain = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        assert plain(ours["text"]).input_ids == ours["encoded"], "its tokenizer gives other ids"
    return error


def main(root: Path) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    errors, faults = [], []
    for folder in sorted(path for path in root.iterdir() if path.is_dir()):
        try:
            errors.append(check(folder))
        except Exception as fault:
            faults.append(f"{folder.name}: {fault!r:.400}")
    print(f"{len(errors)} folders agree, within {max(errors):.2g}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
