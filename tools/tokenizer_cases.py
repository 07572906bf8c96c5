"""Compares the Go tokenizer with Python's tokenizers and transformers.

    python tools/tokenizer_cases.py record              # renews the cases of the Go tests
    python tools/tokenizer_cases.py compare [NAME...]   # fetches published tokenizers, and runs the Go test on them

A NAME that ends in .jinja is a chat template on disk, which is tried with a small tokenizer.
"""

# ruff: noqa: RUF001 (lookalike characters are what is tested)

import argparse
import gzip
import io
import json
import random
import re
import subprocess
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from huggingface_hub import hf_hub_download
from jinja2 import TemplateError
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Encoding, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p
from transformers import PreTrainedTokenizerFast

PACKAGE = Path(__file__).resolve().parent.parent / "data/text/tokenizer"
PUBLISHED = [
    "Xenova/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-t5/t5-small",
    "google/flan-t5-small",
]
PROSE = [
    "The parcel came late, and it's damaged; I'LL want 1,250.75 back by 2031-04-05!",
    "Le café était déjà fermé à l'aéroport. Größere Straßen führen zum Ångström-Haus.",
    "İstanbul'da ΟΔΥΣΣΕΥΣ встретил Ёжика. Tiếng Việt có nhiều dấu.",
    "東京で会議があります。我们明天见！ 안녕하세요 ｶﾞｷﾞｸﾞ ＡＢＣ①㍿㋿ ﬁne ½ x²",
    "مرحبًا بالعالم שָׁלוֹם नमस्ते दुनिया สวัสดีครับ ٣٤٥",
    "👩‍👩‍👧‍👦 🇮🇪 👍🏽 ❤️ 🫠 1️⃣ ™ … “quoted” — snake_case a.b@c.org/x?y=1",
]
ODD = [*" \t\n\r\x00\x1c\x7f\x85\xa0\xad\u034f\u200b\u200d\u2028\u2581\u3000\ufeff\ufffd", "  ", "\r\n", " \n\n "]
SPECIAL = [
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "<s>",
    "</s>",
    "<unk>",
    "<mask>",
    "<|im_end|>",
    "<|endoftext|>",
    "Parcel",
    "late",
]
LLAMA3_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
LLAMA3_WORDS += r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
TEMPLATES = {
    "marked replies": """{{ bos_token }}
{% for m in messages %}
  {% if m.role == 'assistant' %}
<s>bot
{% generation %}{{ m.content | trim }}{{ eos_token }}{% endgeneration %}

  {% else %}
<s>{{ m['role'] | upper }}
{{ m.content.strip() + eos_token }}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}<s>bot
{% endif %}
""",
    "alternating": """{%- set ns = namespace(rest=messages, system='') -%}
{%- if messages[0].role == 'system' %}{% set ns.rest = messages[1:] %}
{% set ns.system = messages[0].content %}{% endif -%}
{%- for m in ns.rest -%}
{%- if (m.role == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('roles must alternate') }}{% endif -%}
{%- if m.role == 'user' %}[Q]{{ ns.system if loop.first }} {{ m.content }}[A]
{%- else %}{% generation %}{{ m.content ~ eos_token }}{% endgeneration %}{% endif -%}
{%- endfor -%}""",
}


def fragment(rng: random.Random) -> str:
    words = rng.choice(PROSE).split()
    start = rng.randrange(len(words))
    phrase = " ".join(words[start : start + rng.randint(1, 6)])
    point = rng.choice([rng.randrange(0x20, 0x3400), rng.randrange(0xA000, 0xD800), rng.randrange(0xE000, 0x20100)])
    repeated = rng.choice(".-=a0! ") * rng.choice([2, 3, 5, 7, 12, 23, 101])
    forms = [phrase, f"{phrase} ", phrase.upper(), unicodedata.normalize("NFD", phrase)]
    return rng.choice([*forms, rng.choice(ODD), rng.choice(ODD), rng.choice(SPECIAL), chr(point), repeated, " "])


def text(rng: random.Random) -> str:
    return "".join(fragment(rng) for _ in range(rng.randint(1, 8)))


def described(e: Encoding) -> dict[str, Any]:
    return {"ids": e.ids, "typeIDs": e.type_ids, "words": [-1 if w is None else w for w in e.word_ids]}


def suite(name: str, source: str, count: int) -> dict[str, Any]:
    """Encodes texts, pairs cut to a limit, and lists of words."""
    rng, tokenizer = random.Random(0), Tokenizer.from_str(source)
    tokenizer.no_padding()
    texts = ["", *PROSE, *(text(rng) for _ in range(count - len(PROSE) - 1))]
    cases = [{"texts": [t], **described(tokenizer.encode(t))} for t in texts]
    spaced = [word for word, _ in (tokenizer.pre_tokenizer or p.Whitespace()).pre_tokenize_str("\n")] == ["Ċ"]
    for _ in range(count // 10):
        words = text(rng).split()
        fed = [f" {word}" for word in words] if spaced else words
        cases.append({"split": words, **described(tokenizer.encode(fed, is_pretokenized=True))})
    for _ in range(count // 5):
        pair, limit = [text(rng), text(rng)], rng.randint(8, 90)
        tokenizer.enable_truncation(limit, direction=(tokenizer.truncation or {}).get("direction", "right"))
        cases.append({"texts": pair, "limit": limit, **described(tokenizer.encode(*pair))})
    return {"name": name, "tokenizer": json.loads(source), "cases": cases}


def chats(name: str, source: str, tokenizer: Any, count: int) -> dict[str, Any]:
    rng, cases = random.Random(0), []
    for _ in range(count):
        roles = ["system"] * rng.randint(0, 1) + (["user", "assistant"] * 3)[: rng.randint(1, 6)]
        # A known difference: Python's trim also removes U+001C to U+001F.
        messages = [{"role": role, "content": re.sub("[<\x1c]", "", text(rng)) + "."} for role in roles]
        options = {"add_generation_prompt": roles[-1] != "assistant"}
        try:
            rendered = tokenizer.apply_chat_template(messages, tokenize=False, **options)
        except TemplateError:
            cases.append({"messages": messages, "refused": True})
            continue
        marked = name in TEMPLATES
        e = tokenizer.apply_chat_template(messages, return_dict=True, return_assistant_tokens_mask=marked, **options)
        replies = [bool(mark) for mark in e["assistant_masks"]] if marked else None
        cases.append({"messages": messages, "rendered": rendered, "ids": e["input_ids"], "replies": replies})
    tokens = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    settings = {"chat_template": tokenizer.chat_template, "tokens": tokens}
    return {"name": name, "tokenizer": json.loads(source), "settings": settings, "cases": cases}


def small_charsmap() -> bytes:
    rules = {"ﬁ": "fi", "①": "1", "e\u0301": "é", "ｶ": "カ", "ｶﾞ": "ガ", "\u200b": "", "\xa0": " ", "\r": " ", "™": "TM"}
    lines = ["\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule) for rule in rules.items()]
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "rules.tsv")
        table.write_text("\n".join(lines) + "\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(PROSE[:1]),
            model_writer=model,
            model_type="char",
            normalization_rule_tsv=str(table),
            minloglevel=2,
        )
    return sentencepiece_model_pb2.ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap


def trained(model: Any, normalizer: Any, splitter: Any, processor: Any = None, **options: Any) -> Tokenizer:
    tokenizer, rng = Tokenizer(model), random.Random(1)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.post_processor = normalizer, splitter, processor
    special = ["<unk>", "<s>", "</s>", AddedToken("<mask>", lstrip=True, rstrip=True)]
    trainer = getattr(trainers, f"{type(model).__name__}Trainer".replace("BPE", "Bpe"))
    corpus = PROSE[:4] * 5 + [fragment(rng) for _ in range(100)]
    tokenizer.train_from_iterator(
        corpus, trainer(vocab_size=420, special_tokens=special, show_progress=False, **options)
    )
    tokenizer.add_tokens([AddedToken("Parcel"), AddedToken("late", single_word=True)])
    return tokenizer


def byte_level(normalizer: Any = None, splitter: Any = None, processor: Any = None, **options: Any) -> Tokenizer:
    splitter = splitter or p.ByteLevel(add_prefix_space=False)
    return trained(models.BPE(**options), normalizer, splitter, processor, initial_alphabet=p.ByteLevel.alphabet())


def with_bytes(tokenizer: Tokenizer) -> Tokenizer:
    """Gives a tokenizer byte fallback, with some of the bytes missing."""
    spec = json.loads(tokenizer.to_str())
    vocabulary, spec["model"]["byte_fallback"] = spec["model"]["vocab"], True
    for byte in range(0xF0):
        if isinstance(vocabulary, dict):
            vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
        else:
            vocabulary.append([f"<0x{byte:02X}>", 0.0])
    return Tokenizer.from_str(json.dumps(spec))


def small_tokenizers() -> Iterator[tuple[str, Tokenizer]]:
    ends, unknown = (("</s>", 2), ("<s>", 1)), {"unk_token": "<unk>"}
    template = processors.TemplateProcessing("<s> $A", "$B:1 </s> $A:0 <s>:2", list(ends))
    bert = processors.BertProcessing(*ends)
    yield "bert", trained(models.WordPiece(**unknown), n.BertNormalizer(), p.BertPreTokenizer(), bert)
    cased = trained(models.WordPiece(**unknown), n.BertNormalizer(lowercase=False), p.Whitespace(), template)
    cased.enable_truncation(20, direction="left")
    yield "cased, cut from the left", cased
    yield "roberta", byte_level(None, p.ByteLevel(), processors.RobertaProcessing(*ends))
    yield "gpt2", byte_level(None, p.Sequence([p.Digits(True), p.ByteLevel(False)]), processors.ByteLevel())
    for name, words in {"llama3": LLAMA3_WORDS, "nested classes": r" ?[^(\s|[.,!?…。])]+", "lines": r"^.|\s+$"}.items():
        splitter = p.Sequence([p.Split(Regex(words), "isolated"), p.ByteLevel(False, use_regex=False)])
        yield (
            name,
            byte_level(n.NFC(), splitter, processors.Sequence([processors.ByteLevel(), template]), ignore_merges=True),
        )
    spaces = n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")])
    yield "llama2", with_bytes(trained(models.BPE(fuse_unk=True, **unknown), spaces, None, template))
    yield "mistral", with_bytes(trained(models.BPE(**unknown), None, p.Metaspace(prepend_scheme="first", split=False)))
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    folded = n.Sequence([n.NFKD(), n.StripAccents(), n.Lowercase(), n.Strip()])
    yield "affixes", trained(models.BPE(), folded, p.Sequence([p.WhitespaceSplit(), p.Digits()]), **affixes)
    precompiled = n.Sequence([n.Precompiled(small_charsmap()), n.Replace(Regex(" {2,}"), " ")])
    yield "t5", trained(models.Unigram(), precompiled, p.Metaspace(), template, **unknown)
    yield (
        "unigram bytes",
        with_bytes(trained(models.Unigram(), n.Sequence([n.Nmt(), n.NFKC()]), p.Metaspace(), **unknown)),
    )
    for behavior in ["removed", "contiguous", "merged_with_previous", "merged_with_next"]:
        splits = [p.CharDelimiterSplit("\n"), p.Punctuation(behavior), p.Split(Regex(r"\S"), behavior, invert=True)]
        yield behavior, trained(models.WordLevel(**unknown), n.NFD(), p.Sequence(splits))


def chat_suite(name: str, template: str, count: int) -> dict[str, Any]:
    small = byte_level()
    wrapped = PreTrainedTokenizerFast(tokenizer_object=small, bos_token="<s>", eos_token="</s>", chat_template=template)
    return chats(name, small.to_str(), wrapped, count)


def published(name: str, count: int) -> Iterator[dict[str, Any]]:
    if name.endswith(".jinja"):
        yield chat_suite(Path(name).stem, Path(name).read_text(encoding="utf-8"), count // 50)
        return
    source = Path(hf_hub_download(name, "tokenizer.json")).read_text(encoding="utf-8")
    yield suite(name, source, count)
    if "chat_template" in Path(hf_hub_download(name, "tokenizer_config.json")).read_text(encoding="utf-8"):
        yield chats(f"{name} chats", source, PreTrainedTokenizerFast.from_pretrained(name), count // 10)


def save(path: Path, suites: list[dict[str, Any]]) -> None:
    path.write_bytes(gzip.compress(json.dumps(suites, ensure_ascii=False).encode(), compresslevel=6, mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["record", "compare"])
    parser.add_argument("names", nargs="*", default=PUBLISHED)
    parser.add_argument("--texts", type=int, help="for each tokenizer (default: 60 to record, 2000 to compare)")
    args = parser.parse_args()
    if args.job == "record":
        suites = [suite(name, small.to_str(), args.texts or 60) for name, small in small_tokenizers()]
        suites += [chat_suite(name, template, 8) for name, template in TEMPLATES.items()]
        save(PACKAGE / "testdata/python.json.gz", suites)
        return
    with tempfile.TemporaryDirectory() as folder:
        cases = Path(folder, "cases.json.gz")
        save(cases, [found for name in args.names for found in published(name, args.texts or 2000)])
        command = ["go", "test", "-v", "-count=1", "-run", "TestIDsEqualPythons", ".", "-cases", str(cases)]
        raise SystemExit(subprocess.run(command, cwd=PACKAGE, check=False).returncode)


if __name__ == "__main__":
    main()
