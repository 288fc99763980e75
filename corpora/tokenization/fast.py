"""gigatoken, kept exact: wherever it is in doubt, `tokenizers` encodes that stretch of text."""

import mmap
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from corpora.core.errors import DataError
from corpora.core.ragged import Array, Tokens, offsets_of
from corpora.tokenization.cuts import Cut, find_cut, pieces
from corpora.tokenization.engines import MAX_UNCUT_BYTES, Engine, refuse_long_stretches
from corpora.tokenization.guard import Guard
from corpora.tokenization.probe import PROBE_TEXTS
from corpora.tokenization.remembering import remembered
from corpora.tokenization.structure import read_structure
from corpora.tokenization.translation import Unsuited, translate

REPAIR_BYTES = 256
"""About how much text around a doubtful place goes to the reference."""
UNCUT_FACTOR = 8
"""gigatoken may be given this many times as much uncut text as the reference, since it takes far less memory."""
CHECK_EVERY_BYTES = 4 << 20
MAX_GROWTH_BYTES = 192 << 20
UNWATCHED_BYTES = 32 << 20
"""Where memory cannot be watched, the most text that one word cache sees."""


class FastSetup(msgspec.Struct):
    """All that a `FastEngine` is made from: a `Translation`, and how texts may be cut."""

    source: bytes
    alarm: int
    guard: dict[str, bool] | None
    """The arguments of `Guard`."""
    cut: Cut | None


def checked_fast_engine(source: bytes, reference: Engine, *, split_special_tokens: bool) -> "FastEngine":
    """The engine of a `tokenizer.json`. Raises `Unsuited` unless its structure and a probe both allow one.

    A setup that has passed is remembered, so a later run neither repeats the checks nor loads the reference for them.
    """
    probed: list[FastEngine] = []

    def check() -> FastSetup:
        structure = read_structure(source)
        translated, alarm, guard = translate(structure, split_special_tokens)
        guard_options = None if guard is None else {"nfc": guard.nfc, "digits": guard.digits}
        setup = FastSetup(translated, alarm, guard_options, find_cut(structure))
        probed.append(FastEngine(setup, reference))
        probed[0].probe([token.content for token in structure.added[:4] + structure.added[-4:]])
        return setup

    setup = remembered(FastSetup, source, split_special_tokens, check)
    return probed[0] if probed else FastEngine(setup, reference)


class FastEngine:
    """Gives the reference's ids. Get one from `checked_fast_engine`.

    It encodes a text a call, which holds the GIL and starts no thread, so it survives a fork at any moment. Batches
    would be a tenth faster, but they come as awkward arrays, and importing those costs as much as encoding 30 MB.
    """

    def __init__(self, setup: FastSetup, reference: Engine) -> None:
        self._source, self._alarm, self.cut = setup.source, setup.alarm, setup.cut
        self._guard = None if setup.guard is None else Guard(**setup.guard)
        self._reference = reference
        self._renew()

    def encode(self, texts: Sequence[bytes], max_uncut_bytes: int = MAX_UNCUT_BYTES) -> Tokens:
        refuse_long_stretches(texts, max_uncut_bytes * UNCUT_FACTOR)
        self._limit_memory(sum(map(len, texts)))
        tokens, doubtful = self._attempt(texts)
        return _replace(tokens, {index: self._repair(texts[index], max_uncut_bytes) for index in doubtful})

    def _attempt(self, texts: Sequence[bytes]) -> tuple[Tokens, list[int]]:
        """gigatoken's ids, and the indices of the texts for which they may be wrong."""
        tokens = _join(list(map(self._encode, texts)))
        doubtful = set(self._guard.doubtful(texts).tolist() if self._guard else ())
        if tokens.ids.max(initial=0) >= self._alarm:
            alarms = np.flatnonzero(tokens.ids >= self._alarm)
            doubtful.update((np.searchsorted(tokens.offsets, alarms, "right") - 1).tolist())
        return tokens, sorted(doubtful)

    def _repair(self, text: bytes, max_uncut_bytes: int) -> Array:
        parts = list(pieces(text, REPAIR_BYTES, self.cut))
        if len(parts) == 1:
            return self._reference.encode(parts, max_uncut_bytes).ids
        tokens, doubtful = self._attempt(parts)
        repaired = {index: self._reference.encode([parts[index]], max_uncut_bytes).ids for index in doubtful}
        return _replace(tokens, repaired).ids

    def probe(self, added: list[str]) -> None:
        """Raise `Unsuited` if the ids differ from the reference's on hard texts, or around these added tokens."""
        texts = [text.encode() for text in (*PROBE_TEXTS, *(f"{token}a {token} b{token}{token}" for token in added))]
        try:
            same = all(map(np.array_equal, self.encode(texts), self._reference.encode(texts)))
        except DataError:
            same = False
        if not same:
            raise Unsuited("gigatoken gives other ids on the probe")

    def _renew(self) -> None:
        try:
            from gigatoken.gigatoken_rs import load_hf_json
        except ImportError:
            raise Unsuited("gigatoken is not installed") from None
        try:
            self._encode = load_hf_json(self._source).encode
        except (RuntimeError, ValueError) as error:
            raise Unsuited(f"gigatoken refuses it: {str(error).splitlines()[0]}") from None
        self._resident_at_start, self._encoded_bytes, self._next_check = _resident_bytes(), 0, CHECK_EVERY_BYTES

    def _limit_memory(self, num_bytes: int) -> None:
        """gigatoken remembers every word that it has seen. Forgetting them costs time, so do it only when needed."""
        if self._encoded_bytes >= self._next_check:
            self._next_check += CHECK_EVERY_BYTES
            if self._resident_at_start:
                is_full = _resident_bytes() - self._resident_at_start > MAX_GROWTH_BYTES
            else:
                is_full = self._encoded_bytes > UNWATCHED_BYTES
            if is_full:
                self._renew()
        self._encoded_bytes += num_bytes


def _resident_bytes() -> int:
    """This process's memory, or 0 where the system does not tell."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def _join(rows: Sequence[Array]) -> Tokens:
    ids = np.concatenate(rows).view(np.int32) if rows else np.empty(0, np.int32)
    return Tokens(ids, offsets_of(list(map(len, rows))))


def _replace(tokens: Tokens, rows: dict[int, Array]) -> Tokens:
    """`tokens` with other ids for some texts, whose indices ascend."""
    if not rows:
        return tokens
    lengths, parts, start = tokens.lengths, [], 0
    for index, ids in rows.items():
        parts += [tokens.ids[start : tokens.offsets[index]], ids]
        lengths[index], start = len(ids), tokens.offsets[index + 1]
    return Tokens(np.concatenate([*parts, tokens.ids[start:]]), offsets_of(lengths))
