"""Identifying a file by its content, for results that must stay valid when the file is touched or copied."""

import xxhash

from corpora.core.errors import DataError
from corpora.io.storage import Storage


def content_hash(storage: Storage, path: str) -> str | None:
    """A hash of the stored bytes of the version that `storage` reads. None if the file cannot be opened."""
    hasher = xxhash.xxh3_128()
    try:
        with storage.open(path) as file:
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
    except DataError:  # reading it for its documents will report or count that
        return None
    return hasher.hexdigest()
