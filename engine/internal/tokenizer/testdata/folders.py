"""Write folders.json.gz: tiny tokenizer folders of each kind, and what transformers' AutoTokenizer makes of some texts.

python folders.py SHUFFLES OUT writes more cases elsewhere; DOPPLERNB_FOLDER_CASES=OUT makes the tests read them.
"""

import base64
import gzip
import io
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import import_protobuf

HERE = Path(__file__).parent
FAMILIES = json.loads(gzip.decompress((HERE / "families.json.gz").read_bytes()))
CORPUS = [case["text"] for case in FAMILIES["gpt2"]["cases"][:13]]
TEXTS = [
    *CORPUS,
    "<think>The fox</think> <THINK> a <pad> b<tool> [SEP] [MASK]<image><audio> <user>x <unk>? <mask> <|endoftext|>",
    " Ｈｅllo…  ﬁ\u0301 ½\u00a0e\u0301\u0301\u0301 ｶﾞ \u200b\r\n it ' s n't .",
]
# Keys of one character and of two, a deletion, and a key that starts another.
RULES = {"Ｈ": "H", "ｅ": "e", "…": "...", "ﬁ": "fi", "½": "1/2", "\u00a0": " ", "\t": " ", "\n": " ", "\r": " "}
RULES |= {"\u200b": "", "e\u0301": "é", "ｶ": "カ", "ｶﾞ": "ガ", "ﬁ\u0301": "fí"}
ENDS = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "</s>")

Files = dict[str, Any]  # text, bytes, or a value to write as JSON


def sentence_piece(**settings: Any) -> bytes:
    def codes(text: str) -> str:
        return " ".join(f"{ord(letter):X}" for letter in text)

    out = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.writelines(f"{codes(old)}\t{codes(new)}\n" for old, new in RULES.items())
        rules.flush()
        if "normalization_rule_name" not in settings:
            settings["normalization_rule_tsv"] = rules.name
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS[2:6] * 3), model_writer=out, hard_vocab_limit=False, minloglevel=2, **settings
        )
    model = parsed(out.getvalue())
    model.normalizer_spec.ClearField("normalization_rule_tsv")  # a path
    return model.SerializeToString()


def parsed(model: bytes) -> Any:
    return import_protobuf().ModelProto.FromString(model)


def unigram(model: bytes, *, byte_fallback: bool, **stages: Any) -> Any:
    proto = parsed(model)
    tokenizer = Tokenizer(models.Unigram([(piece.piece, piece.score) for piece in proto.pieces], 0, byte_fallback))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap), normalizers.Replace(Regex(" {2,}"), " ")]
    )
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    for stage, step in stages.items():
        setattr(tokenizer, stage, step)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    return json.loads(tokenizer.to_str())


def whole(family: str) -> Files:
    """Only the special tokens stay, so that the side files have the others to add."""
    file = FAMILIES[family]["tokenizer"]
    return {"tokenizer.json": file | {"added_tokens": file["added_tokens"][:3]}}


def config(tokenizer_class: str = "PreTrainedTokenizerFast", **settings: Any) -> Files:
    return {"tokenizer_config.json": {"tokenizer_class": tokenizer_class, **settings}}


def token(content: str, **flags: bool) -> dict[str, Any]:
    plain = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized", "special"], False)
    return {"content": content} | plain | flags


def numbered(family: str, *tokens: dict[str, Any]) -> dict[int, Any]:
    return dict(enumerate(tokens, len(FAMILIES[family]["tokenizer"]["model"]["vocab"])))


def side_files() -> dict[str, Files]:
    qwen, bert, llama = whole("qwen"), whole("bert"), whole("llama2")
    thinking = numbered("qwen", token("<think>"), token("</think>", rstrip=True), token("<tool>", special=True))
    size = len(bert["tokenizer.json"]["model"]["vocab"])
    names = {"unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>", "pad_token": "<unk>", "mask_token": "<unk>"}
    older = {
        "added_tokens.json": {"<think>": size, "<pad>": size + 1},
        "special_tokens_map.json": {"pad_token": "<pad>", "mask_token": {"content": "[MASK]", "lstrip": True}},
    }
    return {
        "decoder": qwen | config(added_tokens_decoder=thinking),
        "decoder with other flags": qwen | config(added_tokens_decoder={1: token("<s>", lstrip=True, rstrip=True)}),
        "decoder with a gap": qwen | config(added_tokens_decoder={9000: token("<tool>"), 8000: token("<think>")}),
        "decoder hides older files": bert | older | config(added_tokens_decoder={}),
        "older files": bert | older | config(pad_token="<tool>"),
        "older list": bert | config() | {"special_tokens_map.json": {"additional_special_tokens": ["<tool>", "fox"]}},
        "named": qwen
        | config(
            image_token="<image>",
            audio_token="<audio>",
            additional_special_tokens=["<tool>", "fox"],
            extra_special_tokens={"user": "<user>"},
            pad_token="<pad>",
            eos_token=token("</think>", lstrip=True) | {"__type": "AddedToken"},
        ),
        "extra list": qwen | config(extra_special_tokens=["<tool>", "<think>"], additional_special_tokens=["<pad>"]),
        "split_special_tokens": qwen | config(added_tokens_decoder=thinking, split_special_tokens=True),
        "add_eos_token beside tokenizer.json": llama | config(eos_token="</s>", add_eos_token=True),
        "add_prefix_space": whole("gpt2") | config("GPT2Tokenizer", add_prefix_space=True, **ENDS),
        "add_prefix_space with no class": whole("gpt2") | config(add_prefix_space=True),
        "llama with no prefix": llama | config("LlamaTokenizerFast", add_prefix_space=False),
        "llama not legacy": llama | config("LlamaTokenizer", legacy=False),
        "mistral not legacy": llama | config("LlamaTokenizer", legacy=False) | model_type("mistral"),
        "bert cased": bert | config("BertTokenizer", do_lower_case=False, tokenize_chinese_chars=False, **names),
        "bert with accents": bert | config("BertTokenizerFast", strip_accents=False, **names),
        "do_lower_case with no class": qwen | config(do_lower_case=True),
        "clean_up": bert | config(clean_up_tokenization_spaces=True),
        "clean_up of BPE": qwen | config(clean_up_tokenization_spaces=True),
    }


def model_type(name: str) -> Files:
    return {"config.json": {"model_type": name}}


def older_formats() -> dict[str, Files]:
    words = FAMILIES["bert"]["tokenizer"]["model"]["vocab"]
    lines = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words, key=words.get)[3:]]
    word_list = {"vocab.txt": "\n".join(lines) + "\n"}
    model = FAMILIES["gpt2"]["tokenizer"]["model"]
    merges = "#version: 0.2\n" + "".join(f"{left} {right}\n" for left, right in model["merges"])
    byte_level = {"vocab.json": model["vocab"], "merges.txt": merges}
    added = {"added_tokens.json": {"<|endoftext|>": len(model["vocab"]), "<think>": len(model["vocab"]) + 1}}
    return {
        "vocab.txt": word_list | model_type("bert"),
        "vocab.txt cased": word_list | config("BertTokenizer", do_lower_case=False, cls_token="[MASK]"),
        "vocab.json": byte_level | model_type("gpt2"),
        "vocab.json with BOS": byte_level | config("GPT2Tokenizer", add_bos_token=True, add_prefix_space=True),
        "vocab.json of Qwen 2": byte_level | added | config("LlamaTokenizer") | model_type("qwen2"),
        "vocab.json of RoBERTa": byte_level | config("RobertaTokenizer"),
    }


def sentence_pieces() -> dict[str, Files]:
    plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    plain |= {"model_type": "bpe", "vocab_size": 440, "allow_whitespace_only_pieces": True}
    llama = {"tokenizer.model": sentence_piece(**plain, user_defined_symbols=["<user>"], control_symbols=["<tool>"])}
    gemma = sentence_piece(**plain, add_dummy_prefix=False, bos_piece="<bos>", eos_piece="<eos>", pad_id=3)
    scored = sentence_piece(vocab_size=150)
    with_bytes = sentence_piece(vocab_size=400, byte_fallback=True, user_defined_symbols=["<user>"])
    renamed = {3: token("<think>", special=True), 440: token("</think>", normalized=True)}
    return {
        "tokenizer.model of Llama": llama | config("LlamaTokenizer", add_bos_token=True),
        "tokenizer.model of Llama, legacy": llama | config("LlamaTokenizer", legacy=True, add_eos_token=True),
        "tokenizer.model of Gemma": {"tokenizer.model": gemma} | config("GemmaTokenizer", add_bos_token=True),
        "tokenizer.model of Mistral": llama
        | config("LlamaTokenizer", add_bos_token=True, legacy=False, added_tokens_decoder=renamed)
        | model_type("mistral"),
        "tokenizer.model alone": llama | model_type("llama"),
        "tokenizer.model with no prefix": {"tokenizer.model": gemma} | config(),
        "tokenizer.model that normalises": {"tokenizer.model": sentence_piece(model_type="bpe", vocab_size=170)}
        | config(),
        "tokenizer.model, unigram": {"tokenizer.model": with_bytes} | config(add_eos_token=True),
        "unigram": config()
        | {
            "tokenizer.json": unigram(
                scored,
                byte_fallback=False,
                pre_tokenizer=pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]),
                decoder=decoders.Metaspace(),
            )
        },
        "unigram with bytes": config()
        | {
            "tokenizer.json": unigram(
                with_bytes,
                byte_fallback=True,
                pre_tokenizer=pre.Metaspace(split=False),
                decoder=decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()]),
            )
        },
    }


def as_bytes(contents: Any) -> bytes:
    if isinstance(contents, bytes):
        return contents
    return (contents if isinstance(contents, str) else json.dumps(contents, ensure_ascii=False)).encode()


def main(shuffles: int, out: Path) -> None:
    chance = random.Random(0)

    def scrap() -> str:
        text = chance.choice(TEXTS[1:])
        start = chance.randrange(len(text))
        return text[start : start + chance.choice([1, 2, 4, 9, 20])]

    texts = TEXTS + ["".join(scrap() for _ in range(chance.randint(1, 12))) for _ in range(shuffles)]
    blobs: dict[bytes, int] = {}  # folders share most of their files
    folders = {}
    for name, files in (side_files() | older_formats() | sentence_pieces()).items():
        stored = {file: as_bytes(contents) for file, contents in files.items()}
        with tempfile.TemporaryDirectory() as folder:
            for file, contents in stored.items():
                (Path(folder) / file).write_bytes(contents)
            tokenizer = AutoTokenizer.from_pretrained(folder)
        ids = [tokenizer.encode(text) for text in texts]
        folders[name] = {
            "files": {file: blobs.setdefault(contents, len(blobs)) for file, contents in stored.items()},
            "ids": ids,
            "decoded": [tokenizer.decode(each) for each in ids],
        }
    fixture = {"texts": texts, "blobs": [base64.b64encode(blob).decode() for blob in blobs], "folders": folders}
    out.write_bytes(gzip.compress(json.dumps(fixture, ensure_ascii=False, separators=(",", ":")).encode(), mtime=0))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main(0, HERE / "folders.json.gz")
    else:
        main(int(sys.argv[1]), Path(sys.argv[2]))
