"""Remembering, between runs, what was worked out about a tokenizer.

Reading a `tokenizer.json` with `tokenizers`, fingerprinting it and probing the fast engine take half of a command's
start. Each answer is kept in a file whose name follows all that the answer depends on: the tokenizer's content, the
libraries, and the code of this package. So any change to those runs every check again.
"""

import importlib.util
import os
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tokenizers
import xxhash

from corpora import __version__
from corpora.io.atomic import write_atomically
from corpora.io.user_cache import user_cache

T = TypeVar("T")

_CHECKSUM_BYTES = 8


def remembered(kind: type[T], source: bytes, question: Any, work_out: Callable[[], T]) -> T:
    """The answer that an earlier run stored, or else that of `work_out`, which is stored unless it raises.

    `source` is the content of a `tokenizer.json`, and `question` is a JSON value of what else the answer depends on.
    """
    name = xxhash.xxh3_128(msgspec.json.encode([kind.__name__, question, _environment()]))
    name.update(source)
    path = user_cache() / "tokenizers" / name.hexdigest()
    with suppress(OSError, msgspec.DecodeError):
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if xxhash.xxh3_64_digest(content) == checksum:
            return msgspec.msgpack.decode(content, type=kind)
    answer = work_out()
    with suppress(OSError):  # without a cache that can be written, every run works the answer out
        content = msgspec.msgpack.encode(answer)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, xxhash.xxh3_64_digest(content) + content)
    return answer


@cache
def _environment() -> list[Any]:
    """The versions of all the code that an answer comes from."""
    own_code = xxhash.xxh3_128()
    for path in sorted(Path(__file__).parent.glob("*.py")):
        own_code.update(path.read_bytes())
    return [__version__, own_code.hexdigest(), tokenizers.__version__, unicodedata.unidata_version, _gigatoken_files()]


def _gigatoken_files() -> list[Any]:
    """gigatoken states no version, and its metadata is slow to look up. Another version has other files."""
    spec = importlib.util.find_spec("gigatoken")
    entries = (entry for folder in (spec and spec.submodule_search_locations) or () for entry in os.scandir(folder))
    return sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime_ns) for entry in entries if entry.is_file())
