"""Recognizing the tokenizer files that are no `tokenizer.json`, to say what each is and how to convert it.

They are not loaded, because none holds all that decides the ids: the template or the way to split a text is missing.
"""

import re
from contextlib import suppress
from pathlib import Path

import msgspec

from corpora.io.file_kinds import LFS_POINTER, SIGNATURE_BYTES, WEB_PAGE, kind_of
from corpora.tokenization.folders import SETTINGS_FILES

# Protobuf: field 1 of the model is a piece, whose own field 1 is its text and field 2 its score.
_SENTENCEPIECE = re.compile(rb"\n.\n.{2,100}?\x15", re.DOTALL)
_TIKTOKEN = re.compile(rb"([A-Za-z0-9+/]+=* \d+\r?\n){2}")
_VOCABULARY_FILES = ("*.model", "*.tiktoken", "vocab.json", "vocab.txt")


def explain_file(path: Path) -> str | None:
    """A message for a file that was given as a tokenizer, if it is of a kind that we know."""
    try:
        with open(path, "rb") as file:
            head = file.read(SIGNATURE_BYTES)
    except OSError:
        return None
    if kind := kind_of(head):
        remedy = kind.remedy if kind in (LFS_POINTER, WEB_PAGE) else "Give a tokenizer.json, or the folder with one"
        return f"It is {kind.description}. {remedy}."
    if _SENTENCEPIECE.match(head):
        conversion = _conversion("LlamaTokenizerFast", path, "T5TokenizerFast")
        return f"It is a SentencePiece model. Run `pip install sentencepiece protobuf`. {conversion}"
    if _TIKTOKEN.match(head):
        return (
            "It is a tiktoken vocabulary, which lacks the pattern that splits a text and the special tokens. Give the "
            "model's Hub name or its tokenizer.json. Or take those two from the model's code, and in Python pass "
            f'tokenizer=tiktoken.Encoding("name", pat_str=..., special_tokens=..., '
            f"mergeable_ranks=tiktoken.load.load_tiktoken_bpe({str(path)!r}))."
        )
    if path.name in SETTINGS_FILES:
        return f"It holds only settings. Give the tokenizer's folder, {path.parent}."
    if path.name == "vocab.txt":
        return f"It is a WordPiece vocabulary. {_conversion('BertTokenizerFast', path.parent, 'ElectraTokenizerFast')}"
    if path.name == "merges.txt" or head.startswith(b"#version:") or _is_vocabulary(path):
        conversion = _conversion("GPT2TokenizerFast", path.parent, "RobertaTokenizerFast")
        return f"It is half of a BPE tokenizer, whose folder holds both vocab.json and merges.txt. {conversion}"
    return None


def explain_folder(folder: Path) -> str | None:
    """A message for a folder without a `tokenizer.json`, if it holds a vocabulary in another form."""
    for path in (path for pattern in _VOCABULARY_FILES for path in sorted(folder.glob(pattern))):
        if explanation := explain_file(path):
            return f"It has no tokenizer.json, but a {path.name}. {explanation}"
    return None


def _conversion(class_name: str, path: Path, other_class_name: str) -> str:
    return (
        f'Convert it with `transformers.{class_name}.from_pretrained({str(path)!r}).save_pretrained("converted")`, '
        f"and give that folder. Use the class of your model's family, such as {other_class_name}, if it is another."
    )


def _is_vocabulary(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return bool(msgspec.json.decode(path.read_bytes(), type=dict[str, int]))
    return False
