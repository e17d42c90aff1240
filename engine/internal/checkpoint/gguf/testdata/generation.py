"""Writes generation.gguf: a vocabulary with the keys that stand for generation_config.json."""

from pathlib import Path

import gguf
import numpy as np

TOKENS = {"<unk>": 2, "<bos>": 3, "<eos>": 3, "a": 1, "<|tool_response>": 4, "<image|>": 3, "<audio|>": 3}


def main() -> None:
    writer = gguf.GGUFWriter(Path(__file__).with_suffix(".gguf"), "llama")
    for add in (writer.add_block_count, writer.add_context_length, writer.add_embedding_length, writer.add_head_count):
        add(1)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(TOKENS))
    writer.add_token_types(list(TOKENS.values()))
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_array("tokenizer.ggml.suppress_tokens", [6, 5])
    writer.add_sampling_min_p(0.25)
    writer.add_sampling_mirostat(2)
    writer.add_sampling_xtc_probability(0.0)
    writer.add_sampling_penalty_repeat(1.5)
    writer.add_sampling_penalty_last_n(64)
    writer.add_tensor("token_embd.weight", np.zeros((len(TOKENS), 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
