"""Which tokenizers gigatoken can serve exactly, and the `tokenizer.json` that makes it do so.

gigatoken skips the settings that it does not know, so only shapes that are listed here reach it. What it would get
wrong within such a shape is given an id past the vocabulary, the alarm. Text that raises the alarm is encoded again by
`tokenizers`.
"""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from tokenizers.pre_tokenizers import ByteLevel

from corpora.tokenization.cuts import is_sentencepiece
from corpora.tokenization.guard import Guard
from corpora.tokenization.patterns import SPLITS, in_usual_spelling
from corpora.tokenization.structure import AddedToken, Structure, byte_level

NFC = [{"type": "NFC"}]
SINGLE_DIGITS = {"type": "Digits", "individual_digits": True}


class Unsuited(Exception):
    """The fast engine cannot be proved exact for this tokenizer. The message says why, for the ledger."""


class Translation(NamedTuple):
    source: bytes
    alarm: int
    """Ids from this one on are no tokens."""
    guard: Guard | None


def translate(structure: Structure, split_special_tokens: bool) -> Translation:
    """Raises `Unsuited` for any tokenizer that is not of a known shape."""
    if structure.model["type"] != "BPE":
        raise Unsuited(f"its model is {structure.model['type']}, not BPE")
    if len(set(structure.vocab.values())) < len(structure.vocab):
        raise Unsuited("some of its tokens share an id")
    structure = structure._replace(pre_tokenizers=in_usual_spelling(structure.pre_tokenizers))
    alarm = max(structure.tokens().values(), default=0) + 1
    added = _added_tokens(structure, split_special_tokens, alarm)
    steps, vocab, guard = structure.pre_tokenizers, structure.vocab, None
    if structure.model.get("byte_fallback"):
        if not is_sentencepiece(structure):
            raise Unsuited("it has byte fallback, but does more to a text than mark its spaces")
        alphabet = [f"<0x{byte:02X}>" for byte in range(256)]
        # gigatoken would apply a merge of "<0x41>" to the letter A as well.
        if not set(alphabet).isdisjoint(chain.from_iterable(map(_pair, structure.merges))):
            raise Unsuited("some of its merges take a byte token")
    else:
        _require_byte_level(structure)
        alphabet = sorted(ByteLevel.alphabet())
        vocab = _spelt_in(alphabet, vocab)
        guard = Guard(nfc=structure.normalizers == NFC, digits=steps[0] == SINGLE_DIGITS)
        if guard.digits:
            # gigatoken has no such step, but an added token splits a text in the same way.
            steps = steps[1:]
            added += [AddedToken(vocab.get(digit, alarm), digit) for digit in "0123456789"]
    missing = [symbol for symbol in alphabet if symbol not in vocab]
    model = structure.model | {
        "vocab": vocab | {symbol: alarm + 1 + number for number, symbol in enumerate(missing)},
        "merges": _ranked(structure.merges),
    }
    content = {
        "model": model,
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": structure.normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps} if len(steps) > 1 else next(iter(steps), None),
    }
    return Translation(msgspec.json.encode(content), alarm, guard)


def _require_byte_level(structure: Structure) -> None:
    plain = byte_level(add_prefix_space=False, use_regex=True)
    shapes = [[plain], [byte_level(add_prefix_space=True, use_regex=True)], [SINGLE_DIGITS, plain]]
    shapes += [[*steps, byte_level(add_prefix_space=False, use_regex=False)] for steps in SPLITS.values()]
    if structure.pre_tokenizers not in shapes:
        found = " + ".join(step["type"] for step in structure.pre_tokenizers) or "none"
        raise Unsuited(f"its pre-tokenizer ({found}) is not one that gigatoken is proved on")
    if structure.normalizers not in ([], NFC):
        raise Unsuited(f"its normalizer is {' + '.join(step['type'] for step in structure.normalizers)}, not NFC")
    if {"continuing_subword_prefix", "end_of_word_suffix"} & set(structure.model):
        raise Unsuited("its BPE marks the starts or ends of words")


def _spelt_in(alphabet: list[str], vocab: dict[str, int]) -> dict[str, int]:
    """Without the entries that no merge can reach. gigatoken would take a raw " " for "Ġ"."""
    foreign = re.compile(f"[^{re.escape(''.join(alphabet))}]")
    if not foreign.search("".join(vocab)):
        return vocab
    return {token: number for token, number in vocab.items() if not foreign.search(token)}


def _pair(merge: Any) -> tuple[str, ...]:
    """A merge's two tokens, in either of the file's spellings."""
    return tuple(merge.split(" ") if isinstance(merge, str) else merge)


def _ranked(merges: list[Any]) -> list[Any]:
    """The same merges, so listed that gigatoken ranks them as `tokenizers` does."""
    results = {merge.replace(" ", "") if isinstance(merge, str) else merge[0] + merge[1] for merge in merges}
    if len(results) == len(merges):
        return merges
    # Of a repeated merge, `tokenizers` keeps the last and gigatoken the first.
    pairs = list(map(_pair, merges))
    pairs = list(dict.fromkeys(reversed(pairs)))[::-1]
    # While the results' ids ascend, gigatoken ranks merges by them, and so ties two with one result. A repeat of the
    # first merge ends the ascent and has no other effect.
    return pairs + pairs[:1]


def _added_tokens(structure: Structure, split_special_tokens: bool, alarm: int) -> list[AddedToken]:
    """The added tokens that match as plain strings keep their ids. The others raise the alarm.

    Special tokens that are to be split are left out, so that gigatoken encodes them as the text that they are.
    """
    # `tokenizers` finds the raw tokens first and the normalized ones in what is left; gigatoken finds all at once.
    raw = [token.content for token in structure.added if not token.normalized]
    normalized = [token.content for token in structure.added if token.normalized]
    if _can_overlap(raw, normalized) or _can_overlap(normalized, raw):
        raise Unsuited("its added tokens can overlap")
    if SINGLE_DIGITS in structure.pre_tokenizers and any(text[0].isdigit() for text in raw + normalized):
        raise Unsuited("it splits digits, and an added token starts with one")
    added, ordinary = [], [token.content for token in structure.added if not token.special]
    for token in structure.added:
        is_plain = not (token.single_word or token.lstrip or token.rstrip or (token.special and split_special_tokens))
        if token.normalized and structure.normalizers:
            if not token.content.isascii() or (structure.normalizers != NFC and " " in token.content):
                raise Unsuited(f"its added token {token.content!r} can arise from normalizing other text")
            # NFC can join a token's last character to an accent after it, unless that is a space.
            is_plain &= structure.normalizers == NFC and token.content.endswith(" ")
        # `tokenizers` still matches such a token before it passes over it, which hides any other that starts inside.
        if token.special and split_special_tokens and not _can_overlap([token.content], ordinary):
            continue
        added.append(AddedToken(token.id if is_plain else alarm, token.content))
    return added


def _can_overlap(firsts: Iterable[str], seconds: list[str]) -> bool:
    """Whether one of `seconds` can start inside one of `firsts`."""
    whole = tuple(seconds)
    beginnings = {text[:stop] for text in seconds for stop in range(1, len(text))}
    tails = (text[start:] for text in firsts for start in range(len(text)))
    return bool(whole) and any(tail in beginnings or tail.startswith(whole) for tail in tails)
