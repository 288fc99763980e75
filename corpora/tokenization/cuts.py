"""Cutting a text into pieces whose tokens, joined, are the tokens of the whole.

`tokenizers` needs over 100 bytes of memory for each byte of a text, so long documents go to it in pieces. So does the
neighbourhood of a character that the fast engine is not trusted with. A cut is at one space between two ordinary
letters, and only for tokenizers in which no step looks across such a place.
"""

import re
from collections.abc import Iterator
from typing import Literal

from corpora.tokenization.patterns import SPLITS, in_usual_spelling
from corpora.tokenization.structure import Step, Structure

Cut = Literal["keep space", "drop space"]
"""The space starts the next piece, or is dropped because the tokenizer puts one before every text."""

# Letters that every normalizer keeps letters.
_LETTER = re.compile(
    "[A-Za-z\u03b1-\u03c9\u0410-\u044f\u0561-\u0586\u10d0-\u10f0"  # Latin, Greek, Cyrillic, Armenian, Georgian
    "\u05d0-\u05ea\u0627-\u063a\u1208-\u1246"  # Hebrew, Arabic, Ethiopic
    "\u0915-\u0928\u0995-\u09a8\u0a15-\u0a28\u0a95-\u0aa8\u0b15-\u0b28"  # Devanagari to Oriya
    "\u0bae-\u0bb5\u0c15-\u0c28\u0c95-\u0ca8\u0d15-\u0d28\u0d9a-\u0db1"  # Tamil to Sinhala
    "\u0e01-\u0e2e\u0e99-\u0e9f\u1000-\u1020\u1780-\u17a2"  # Thai, Lao, Myanmar, Khmer
    "\u3041-\u304b\u4e00-\u9fa5\uac00-\ud7a3]"  # kana, Han, Hangul
)
# Finds the spaces that may be between two letters, so that a long table of numbers is passed over in one call.
_POSSIBLE_CUT = re.compile(rb" (?<=[A-Za-z\x80-\xff] )(?=[A-Za-z\x80-\xff])")
_SPACE_BY_LETTER = re.compile(r"[^\W\d_][\s▁]|[\s▁][^\W\d_]")
_LOCAL_NORMALIZERS = {"NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "BertNormalizer", "Precompiled"}
_SPLITTERS_AT_SPACES = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}

MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
MARK_START = {"type": "Prepend", "prepend": "▁"}
SPLIT_AT_SPACES = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}


def find_cut(structure: Structure) -> Cut | None:
    """How this tokenizer's texts can be cut, if they provably can."""
    cut = _cut_between_words(structure) or _cut_between_merges(structure)
    for token in structure.added:
        sees_neighbours = token.rstrip or cut == "drop space"
        if _SPACE_BY_LETTER.search(f" {token.content} " if sees_neighbours else token.content):
            return None
    return cut


def pieces(text: bytes, size: int, cut: Cut | None) -> Iterator[bytes]:
    """UTF-8 `text` in pieces that end at the first possible cut after `size` bytes, which must be at least 4."""
    start, space = 0, size - 1
    while cut and (found := _POSSIBLE_CUT.search(text, space + 1)):
        space = found.start()
        before, after = text[space - 4 : space], text[space + 1 : space + 5]
        if _LETTER.match(before.decode(errors="ignore")[-1:]) and _LETTER.match(after.decode(errors="ignore")):
            yield text[start:space]
            start = space + (cut == "drop space")
            space = start + size - 1
    yield text[start:]


def _cut_between_words(structure: Structure) -> Cut | None:
    """Where the pre-tokenizer splits at such a space, the model never sees both sides."""
    steps = [step for step in structure.pre_tokenizers if step["type"] not in ("Digits", "Punctuation")]
    if not steps or not all(map(_is_local, structure.normalizers)):
        return None
    first = steps[0]
    drops_spaces = first["type"] in _SPLITTERS_AT_SPACES
    splits = drops_spaces or any(in_usual_spelling(steps)[: len(known)] == known for known in SPLITS.values())
    # This one puts spaces around Han characters, which only a splitter that drops spaces cannot tell from the cut's.
    if not drops_spaces and any(step["type"] == "BertNormalizer" for step in structure.normalizers):
        return None
    if first["type"] in ("ByteLevel", "Metaspace"):
        splits = first["use_regex" if first["type"] == "ByteLevel" else "split"]
    # A later step that treats the start of a text specially would do so in every piece.
    marks_start = any(step.get("prepend_scheme") == "first" for step in steps[1:])
    return "keep space" if splits and not marks_start else None


def _cut_between_merges(structure: Structure) -> Cut | None:
    """SentencePiece's BPE sees a text as one word, but merges only what its vocabulary holds."""
    if not is_sentencepiece(structure):
        return None
    if any(_LETTER.match(letter) for letter in re.findall("(.)▁", "\n".join(structure.vocab))):
        return None
    return "drop space" if MARK_START in structure.normalizers else "keep space"


def is_sentencepiece(structure: Structure) -> bool:
    """Whether this is BPE over characters with byte fallback, and with spaces marked and nothing else changed."""
    if {key for key in structure.model if key not in ("unk_token", "fuse_unk")} != {"type", "byte_fallback"}:
        return False
    normalizers, steps = structure.normalizers, structure.pre_tokenizers
    if normalizers in ([MARK_SPACES], [MARK_START, MARK_SPACES]):
        marks_spaces = steps in ([], [SPLIT_AT_SPACES])
    else:
        marks_spaces = not normalizers and [step.get("replacement") for step in steps] == ["▁"]
    return marks_spaces and structure.model["type"] == "BPE" and "▁" in structure.vocab


def _is_local(normalizer: Step) -> bool:
    """Whether it treats each side of "a b" alike with and without the other."""
    if normalizer["type"] == "Strip":
        return not normalizer["strip_left"]
    if normalizer["type"] == "Replace":
        return normalizer["pattern"] in ({"Regex": " {2,}"}, {"String": "``"}, {"String": "''"})
    return normalizer["type"] in _LOCAL_NORMALIZERS
