"""Recognising a file by its content, wherever it lies and whatever it is called."""

import hashlib
import os
import re
from contextlib import suppress

from corpora.io.atomic import write_atomically
from corpora.io.content import content_hash
from corpora.io.locations import File, digest, identity, is_local
from corpora.io.storage import Storage
from corpora.io.user_cache import user_cache

REMEMBERED_BYTES = 1 << 24
"""The hash of a local file of this size or more is kept in the user's cache, under the file's stamp."""
_SHA256 = re.compile("[0-9a-f]{64}")


def sha256_of_input(storage: Storage, file: File) -> str | None:
    """The SHA-256 of a stamped file, or None if it cannot be read. The Hub tells it for large files."""
    stamp = file.stamp or ""
    if stamp.startswith("hub:") and _SHA256.fullmatch(stamp[4:]):
        return stamp[4:]
    if not is_local(file.url) or (file.size or 0) < REMEMBERED_BYTES:
        return _read_sha256(storage, file.url)
    note = user_cache() / "file-hashes" / f"{place_of(file)}-{digest(stamp)}"
    with suppress(OSError, ValueError):
        if _SHA256.fullmatch(known := note.read_text()):
            return known
    if sha256 := _read_sha256(storage, file.url):
        with suppress(OSError):  # without the note, the next run only hashes again
            note.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(note, sha256.encode())
    return sha256


def place_of(file: File) -> str:
    """A digest of where a file lies, which shows no path and no secret."""
    return digest(os.path.abspath(file.url) if is_local(file.url) else identity(file.url))


def remote_version(file: File) -> str | None:
    """A digest of a remote file's address and stamp. While it stays the same, the file need not be hashed again."""
    return None if is_local(file.url) or file.stamp is None else digest(f"{identity(file.url)} {file.stamp}")


def _read_sha256(storage: Storage, url: str) -> str | None:
    return content_hash(storage, url, hashlib.sha256)
