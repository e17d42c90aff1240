"""Writes GPT-2's shape with random weights. Its layers are of none of the kinds that shapes.py describes."""

from pathlib import Path

import torch
from checkpoint import byte_level_tokenizer, staged


class GPT2Checkpoint:
    def __init__(self, root: Path, shrunken: bool = False) -> None:
        self.name = "gpt2-shrunken" if shrunken else "gpt2"
        self.layers, self.heads, self.width, self.vocabulary = (3, 4, 128, 1024) if shrunken else (12, 12, 768, 50257)
        self.root = root

    def folder(self) -> Path:
        """A Hugging Face folder in f32, as the released one is. It is written if need be."""
        path = self.root / self.name
        if not path.exists():
            with staged(path) as draft:
                self.write(draft)
        return path

    def write(self, folder: Path) -> None:
        import transformers  # here, since the import is slow and most runs find the folder written

        config = transformers.GPT2Config(
            n_layer=self.layers,
            n_head=self.heads,
            n_embd=self.width,
            vocab_size=self.vocabulary,
            bos_token_id=self.vocabulary - 1,
            eos_token_id=self.vocabulary - 1,
        )
        transformers.logging.disable_progress_bar()
        torch.manual_seed(0)
        transformers.GPT2LMHeadModel(config).save_pretrained(folder)
        byte_level_tokenizer(self.vocabulary).save(str(folder / "tokenizer.json"), pretty=False)
