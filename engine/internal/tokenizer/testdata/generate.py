"""Write tiny tokenizers with each family's real pipeline, and what Hugging Face's tokenizers makes of some texts.

python generate.py                          rewrites the fixtures beside this script
python generate.py OUT TOKENIZER_JSON...    writes thousands of cases for the fixtures and for these files;
                                            DOPPLERNB_TOKENIZER_CASES=OUT makes the tests read them
"""

import gzip
import json
import random
import sys
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

HERE = Path(__file__).parent
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
SPACES = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEXTS = [
    "",
    " ",
    "Hello, world! The quick brown fox doesn't jump; she'll say I'M sure they'VE won't.",
    "  two  spaces,\ttabs\t\tand\n\nlines \r\n end   ",
    "1234567 + 3.14159 = 2026-12-25, ٣٤٥ ½ Ⅷ",
    "naïve café, cafe\u0301, İstanbul ΟΔΟΣ Straße ǅ ﬁn 'ſ",
    "你好，世界。こんにちは 안녕 Привет مرحبا नमस्ते",
    "🙂👩\u200d👩\u200d👧 🇫🇷 \U00020000\ufffd",
    "func main() {\n\tfmt.Println(camelCase_name[0], `x`) // a/b\n}\n",
    "<s>a</s> b <s> <s><s>x<|end|>\n<|end|><|end",
    "a <left> b <right> c word sword word_ (word) <Norm> x<Norm>y <norm>",
    "\x00\x04\x1c\x7f\x85\xa0\xad\u2003\u2028\u200b\u3000\ufeff ▁ ▁a Ġ",
    "a" * 101 + " e" + "\u0323\u0301\u0316" * 12 + "o\u034f\u0308",
]
ADDED = [
    AddedToken("<|end|>", special=True, normalized=False),
    AddedToken("<|end|>\n", normalized=False),
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("word", single_word=True, normalized=False),
    AddedToken("<Norm>", normalized=True),
]
SPECIAL = ["<unk>", "<s>", "</s>"]
BOS = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])


def train(model: Any, trainer: Any, corpus: list[str], **stages: Any) -> Tokenizer:
    tokenizer = Tokenizer(model)
    for stage, step in stages.items():
        setattr(tokenizer, stage, step)
    tokenizer.train_from_iterator(corpus, trainer)
    return tokenizer


def byte_level(split: Any, ignore_merges: bool = False, **stages: Any) -> Tokenizer:
    """Merges are learnt across the words that split makes, so that a wrong split changes the ids."""
    trainer = trainers.BpeTrainer(
        vocab_size=640, special_tokens=SPECIAL, initial_alphabet=pre.ByteLevel.alphabet(), max_token_length=4
    )
    unsplit = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = train(models.BPE(), trainer, TEXTS, pre_tokenizer=unsplit, decoder=decoders.ByteLevel(), **stages)
    tokenizer.pre_tokenizer = pre.Sequence([split, unsplit]) if isinstance(split, pre.Split) else split
    file = json.loads(tokenizer.to_str())
    file["model"]["ignore_merges"] = ignore_merges
    file["model"]["vocab"]["Ġquick"] = len(file["model"]["vocab"])  # no merge leads to it
    return Tokenizer.from_str(json.dumps(file))


def sentence_piece(byte_fallback: bool = True, **stages: Any) -> Tokenizer:
    trainer = trainers.BpeTrainer(vocab_size=250, special_tokens=SPECIAL, max_token_length=6)
    model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=byte_fallback)
    file = json.loads(train(model, trainer, TEXTS[:6], post_processor=BOS, **stages).to_str())
    vocabulary = file["model"]["vocab"]
    vocabulary |= {f"<0x{value:02X}>": len(vocabulary) + value for value in range(256)}
    return Tokenizer.from_str(json.dumps(file))


def word_piece(**stages: Any) -> Tokenizer:
    trainer = trainers.WordPieceTrainer(vocab_size=330, special_tokens=SPECIAL)
    return train(models.WordPiece(unk_token="<unk>"), trainer, TEXTS[:7], **stages)


def families() -> dict[str, Tokenizer]:
    def isolate(pattern: str) -> pre.Split:
        return pre.Split(Regex(pattern), "isolated")

    gpt2 = pre.ByteLevel(add_prefix_space=False)
    mark = normalizers.Replace(" ", "▁")
    unmark = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    llama_decoder = decoders.Sequence([*unmark, decoders.Strip(" ", 1, 0)])
    return {
        "gpt2": byte_level(gpt2, post_processor=processors.ByteLevel()),
        "roberta": byte_level(pre.ByteLevel(), post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1))),
        "smollm2": byte_level(pre.Sequence([pre.Digits(individual_digits=True), gpt2])),
        "llama3": byte_level(
            isolate(CONTRACTIONS + r"\p{N}{1,3}" + SPACES),
            ignore_merges=True,
            post_processor=processors.Sequence([processors.ByteLevel(), BOS]),
        ),
        "qwen": byte_level(isolate(CONTRACTIONS + r"\p{N}" + SPACES), normalizer=normalizers.NFC()),
        "tekken": byte_level(isolate(TEKKEN), ignore_merges=True, post_processor=BOS),
        "granite": byte_level(pre.Split(Regex(CONTRACTIONS + r"\p{N}{1,3}" + SPACES), "removed", invert=True)),
        "llama2": sentence_piece(
            normalizer=normalizers.Sequence([normalizers.Prepend("▁"), mark]), decoder=llama_decoder
        ),
        "mistral": sentence_piece(
            pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False), decoder=llama_decoder
        ),
        "gemma": sentence_piece(
            normalizer=mark, pre_tokenizer=pre.Split(" ", "merged_with_previous"), decoder=decoders.Sequence(unmark)
        ),
        "metaspace": sentence_piece(
            byte_fallback=False,
            normalizer=normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]),
            pre_tokenizer=pre.Sequence([pre.Punctuation("merged_with_previous"), pre.Metaspace()]),
            decoder=decoders.Metaspace(),
        ),
        "bert": word_piece(
            normalizer=normalizers.BertNormalizer(),
            pre_tokenizer=pre.BertPreTokenizer(),
            post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1)),
            decoder=decoders.WordPiece(),
        ),
        "no-decoder": word_piece(
            normalizer=normalizers.Sequence(
                [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
            ),
            pre_tokenizer=pre.Sequence([pre.Whitespace(), pre.Digits()]),
        ),
    }


def fixture(file: str, shuffles: int) -> dict[str, Any]:
    """Each case has a text, its ids and their decoding. Cases with no text are random ids."""
    tokenizer = Tokenizer.from_str(file)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    chance = random.Random(0)

    def scrap() -> str:
        text = chance.choice(TEXTS[1:])
        start = chance.randrange(len(text))
        return text[start : start + chance.choice([1, 1, 2, 4, 9])]

    texts = TEXTS + ["".join(scrap() for _ in range(chance.randint(1, 12))) for _ in range(shuffles)]
    cases: list[dict[str, Any]] = [{"text": text, "ids": tokenizer.encode(text).ids} for text in texts]
    cases += [{"ids": chance.choices(range(tokenizer.get_vocab_size() + 9), k=12)} for _ in range(shuffles // 2)]
    for case in cases:
        case["decoded"] = tokenizer.decode(case["ids"], skip_special_tokens=False)
    return {"tokenizer": json.loads(file), "cases": cases}


def write(path: Path, files: dict[str, str], shuffles: int) -> None:
    fixtures = {name: fixture(file, shuffles) for name, file in files.items()}
    path.write_bytes(gzip.compress(json.dumps(fixtures, ensure_ascii=False, separators=(",", ":")).encode(), mtime=0))


def main() -> None:
    files = {}
    for name, tokenizer in families().items():
        tokenizer.add_tokens(ADDED)
        files[name] = tokenizer.to_str()
    if len(sys.argv) == 1:
        write(HERE / "families.json.gz", files, shuffles=16)
    else:
        write(Path(sys.argv[1]), files | {path: Path(path).read_text() for path in sys.argv[2:]}, shuffles=4000)


if __name__ == "__main__":
    main()
