"""The engines that define what is exact: `tokenizers`, and a `transformers` tokenizer called as it is."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np

from corpora.core.errors import DataError
from corpora.core.ragged import Tokens, offsets_of
from corpora.tokenization.structure import load_backend

_FIRST_PROCESS = os.getpid()
_BACKEND_LOCKS: dict[int, threading.Lock] = {}
"""One for each process id, since a lock that another thread holds during a fork is never released in the child."""

MAX_UNCUT_BYTES = 4 << 20
"""The longest text that an engine is given whole. `tokenizers` takes 100 to 500 bytes of memory for each of them."""


class StretchTooLong(DataError):
    """A document has a stretch that cannot be cut into pieces, and that would take gigabytes to encode whole."""

    text_index: int = 0
    """Which of the texts of the failed call holds it. `Tokenizer.encode` sets it."""


class Engine(Protocol):
    def encode(self, texts: Sequence[bytes], max_uncut_bytes: int = MAX_UNCUT_BYTES) -> Tokens:
        """The int32 ids of some UTF-8 texts. Raises `StretchTooLong` for one that would take too much memory."""


class ReferenceEngine:
    """`tokenizers`, without the template. It loads the `tokenizer.json` only when the first text needs it."""

    def __init__(self, source: bytes, *, threads: bool, split_special_tokens: bool) -> None:
        self._source, self._threads, self._split_special_tokens = source, threads, split_special_tokens

    @cached_property
    def _backend(self) -> Any:
        return load_backend(self._source)

    def encode(self, texts: Sequence[bytes], max_uncut_bytes: int = MAX_UNCUT_BYTES) -> Tokens:
        # Engines share a backend, which takes a tenth of a second to load, so each sets its option for each call.
        with _BACKEND_LOCKS.setdefault(os.getpid(), threading.Lock()):
            self._backend.encode_special_tokens = self._split_special_tokens
            return encode_with(self._rows, texts, max_uncut_bytes)

    def _rows(self, texts: list[str]) -> list[list[int]]:
        # The batch call is the quicker one, but it uses a pool of threads unless that is switched off. Workers already
        # share out the cores, and a pool that was made before a fork hangs after it.
        is_main = os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None
        if (self._threads and is_main) or os.environ.get("TOKENIZERS_PARALLELISM") == "false":
            return [row.ids for row in self._backend.encode_batch_fast(texts, add_special_tokens=False)]
        return [self._backend.encode(text, add_special_tokens=False).ids for text in texts]


class PythonEngine:
    """A `transformers` tokenizer that has its own code. It applies its template itself."""

    def __init__(self, original: Any, *, add_special_tokens: bool, split_special_tokens: bool) -> None:
        self._original = original
        self._options = {"add_special_tokens": add_special_tokens, "split_special_tokens": split_special_tokens}

    def encode(self, texts: Sequence[bytes], max_uncut_bytes: int = MAX_UNCUT_BYTES) -> Tokens:
        return encode_with(self.rows, texts, max_uncut_bytes)

    def rows(self, texts: list[str]) -> list[list[int]]:
        return self._original(texts, verbose=False, **self._options)["input_ids"] if texts else []


def refuse_long_stretches(texts: Sequence[bytes], limit: int) -> None:
    if (longest := max(map(len, texts), default=0)) > limit:
        raise StretchTooLong(
            f"The text has a stretch of {longest:,} bytes that this tokenizer must encode whole, which could take "
            f"gigabytes of memory. The limit is {limit:,} bytes. Split the text.",
            "too long to encode",
        )


def encode_with(encode: Callable[[list[str]], list[list[int]]], texts: Sequence[bytes], max_uncut_bytes: int) -> Tokens:
    """`Engine.encode`, from a function that takes and gives Python's lists."""
    refuse_long_stretches(texts, max_uncut_bytes)
    try:
        rows = encode([text.decode() for text in texts])
    except MemoryError:
        raise
    except Exception as error:  # `tokenizers` raises nothing more specific.
        raise DataError(
            f"The tokenizer failed on a text: {error}. Use one that covers this text, or that has an unknown token.",
            "tokenizer failed",
        ) from error
    offsets = offsets_of([len(row) for row in rows])
    return Tokens(np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1]), offsets)
