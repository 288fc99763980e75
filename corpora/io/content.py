"""Identifying a file by its content, for results that must stay valid when the file is touched or copied."""

from collections.abc import Callable
from typing import Any

import xxhash

from corpora.core.errors import DataError
from corpora.io.storage import Storage


def content_hash(storage: Storage, url: str, new_hasher: Callable[[], Any] = xxhash.xxh3_128) -> str | None:
    """A hash of the stored bytes of the version that `storage` reads. None if the file cannot be opened."""
    hasher = new_hasher()
    try:
        with storage.open(url) as file:
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
    except DataError:  # reading it for its documents will report or count that
        return None
    return hasher.hexdigest()
