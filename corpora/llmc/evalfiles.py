"""llm.c's eval files: a header of 256 int32 words, and then a record of uint16 words for each example.

header    20240522, 1, the number of examples, the bytes of the longest record, zeros
record    65535, its bytes, its index, its label, 4, and five times a length and that many tokens:
          the context, and each completion
"""

import os
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corpora.core.errors import DataError
from corpora.core.ragged import Array
from corpora.io.atomic import atomic_path, sha256_of
from corpora.io.binary import Location, cast_checked, file_start, refuse_other_kind
from corpora.io.pinned import PinnedFile
from corpora.llmc.shards import EVAL_MAGIC, HEADER_BYTES, is_shard

COMPLETIONS = 4
LIMIT = 2**16 - 1
"""The largest uint16. It limits the number of examples and the bytes of a record, and marks each record's start."""
_OPENING_WORDS = 5
_SHORTEST_BYTES = 2 * (_OPENING_WORDS + 2 * (1 + COMPLETIONS))


class EvalExample(NamedTuple):
    label: int
    context: Array
    completions: list[Array]


class EvalFile:
    """The examples of an eval file. Opening checks every record's structure, and keeps only where each one lies."""

    def __init__(self, filename: Location) -> None:
        self.path = os.path.abspath(filename)
        num_examples, num_words = _read_header(self.path)
        # Pin the file by its hash, so that another rank may rewrite it with the same examples. Hashing costs little
        # here, since opening reads the whole file anyway.
        self._file = PinnedFile(self.path, sha256_of(Path(self.path)))
        words = self._file.map("<u2", HEADER_BYTES, num_words)
        self._starts = [0]
        self.lengths = np.empty(num_examples, np.int64)
        """The tokens of each example's context and longest completion."""
        for index in range(num_examples):
            example = self._parse(words[self._starts[-1] :], index)
            self.lengths[index] = len(example.context) + max(map(len, example.completions))
            self._starts.append(self._starts[-1] + words.item(self._starts[-1] + 1) // 2)
        if self._starts[-1] != num_words:
            raise _damaged(self.path, f"more follows the {num_examples:,} examples that its header counts")

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> EvalExample:
        index = range(len(self))[index]
        start, stop = self._starts[index : index + 2]
        return self._parse(self._file.read("<u2", HEADER_BYTES + 2 * start, stop - start), index)

    def _parse(self, words: Array, index: int) -> EvalExample:
        """The record at the start of `words`."""
        if len(words) < _OPENING_WORDS or words.item(1) > words.nbytes:
            raise _damaged(self.path, f"it ends within example {index:,} of {len(self):,}")
        delimiter, num_bytes, stored_index, label, count = opening = words[:_OPENING_WORDS].tolist()
        if (delimiter, stored_index, count) != (LIMIT, index, COMPLETIONS) or label >= COMPLETIONS:
            expected = f"[{LIMIT}, its bytes, {index}, a label from 0 to 3, {COMPLETIONS}]"
            raise _damaged(self.path, f"example {index:,} opens with {opening}, not {expected}")
        parts: list[Array] = []
        at = _OPENING_WORDS
        while len(parts) <= COMPLETIONS and at < num_bytes // 2:
            parts.append(words[at + 1 : at + 1 + words.item(at)])
            at += 1 + words.item(at)
        if len(parts) <= COMPLETIONS or 2 * at != num_bytes:
            raise _damaged(self.path, f"the lengths within example {index:,} do not make its {num_bytes:,} bytes")
        if not all(map(len, parts)):
            raise _damaged(self.path, f"example {index:,} has an empty context or completion, which cannot be scored")
        return EvalExample(label, parts[0], parts[1:])


def write_evalfile(filename: Location, datas: Iterable[Mapping[str, Any]]) -> None:
    """Write an llm.c eval file of multiple-choice examples. The file appears whole or not at all.

    The format holds up to 65,535 examples of up to 65,535 bytes each, and ids below 65,535.

    Args:
        filename: The file to write.
        datas: The examples. Each is a mapping with `ctx_tokens`, four lists of `ending_tokens`, and a `label` from 0 to
            3, which is the number of the right ending.

    >>> example = {"ctx_tokens": [464, 3797], "ending_tokens": [[3332], [4966], [13112], [25531]], "label": 0}
    >>> write_evalfile("tiny_val.bin", [example])  # doctest: +SKIP
    """
    with atomic_path(filename) as temporary, open(temporary, "wb") as file:
        file.seek(HEADER_BYTES)
        sizes = [file.write(_record(filename, index, data)) for index, data in enumerate(datas)]
        if not sizes:
            raise DataError(f"{filename} was given no examples. An eval file needs at least one.")
        file.seek(0)
        file.write(struct.pack("<4i", EVAL_MAGIC, 1, len(sizes), max(sizes)))


def _record(filename: Location, index: int, data: Mapping[str, Any]) -> bytes:
    if index == LIMIT:
        raise DataError(f"{filename} can hold {LIMIT:,} examples, and was given more. Write several files.")
    where = f"{filename}, example {index:,},"
    try:
        label, parts = data["label"], [data["ctx_tokens"], *data["ending_tokens"]]
        counted = [word for part in parts for word in (len(part), *part)]
    except (KeyError, TypeError):
        raise DataError(f"{where} must be a mapping with label, ctx_tokens and lists of ending_tokens.") from None
    if len(parts) != 1 + COMPLETIONS:
        raise DataError(f"{where} has {len(parts) - 1} completions. The format takes exactly {COMPLETIONS}.")
    if np.ndim(label) or label not in range(COMPLETIONS):
        raise DataError(f"{where} has the label {label!r}. Give the number of the right completion, from 0 to 3.")
    if not all(map(len, parts)):
        raise DataError(f"{where} has an empty context or completion, which cannot be scored. Correct or remove it.")
    num_bytes = 2 * (_OPENING_WORDS + len(counted))
    if num_bytes > LIMIT:
        raise DataError(f"{where} takes {num_bytes:,} bytes, over the format's {LIMIT:,}. Shorten or remove it.")
    words = cast_checked(counted, np.uint16, where)
    if LIMIT in words:
        raise DataError(f"{where} holds the id {LIMIT}, which the format keeps to open records. Use ids below it.")
    return struct.pack("<5H", LIMIT, num_bytes, index, int(label), COMPLETIONS) + words.tobytes()


def _read_header(path: str) -> tuple[int, int]:
    """The number of examples, and of words after the header. Raises `DataError` if the file is too small for them."""
    start, size = file_start(path, HEADER_BYTES)
    if size < HEADER_BYTES:
        refuse_other_kind(path)
        raise _damaged(path, f"it has {size:,} bytes, fewer than a header's {HEADER_BYTES:,}")
    magic, version, num_examples = struct.unpack_from("<3i", start)
    if (magic, version) != (EVAL_MAGIC, 1):
        refuse_other_kind(path)
        remedy = "It is a token shard: read it with DataLoader" if is_shard(path) else "`corpora evalfile` writes one"
        raise DataError(
            f"{path} is not an llm.c eval file: its magic number and version are {magic} and {version}, not "
            f"{EVAL_MAGIC} and 1. {remedy}."
        )
    if not 0 < num_examples <= LIMIT:
        raise _damaged(path, f"its header counts {num_examples:,} examples, but the format holds 1 to {LIMIT:,}")
    if size % 2 or size < HEADER_BYTES + num_examples * _SHORTEST_BYTES:
        raise _damaged(path, f"its {size:,} bytes do not suit the {num_examples:,} examples that its header counts")
    return num_examples, (size - HEADER_BYTES) // 2


def _damaged(path: str, cause: str) -> DataError:
    return DataError(f"{path} is cut or damaged: {cause}. Fetch or write it again.")
