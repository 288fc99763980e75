"""The list of a build's input files. It may have millions of lines, so the manifest holds only its digest."""

import hashlib
import json
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash
from isal import igzip, isal_zlib

from corpora.core.ragged import Array
from corpora.io.locations import File, is_local
from corpora.io.stamps import local_stamp
from corpora.routing import Input
from corpora.token_files.manifest import FORMAT_VERSION

OTHER_VERSION = "has changed, or has another address"
MAX_NAMED_INPUTS = 5
"""The most changed inputs that an error names."""
_NO_VERSION = b"null]\n"
_LINES_AT_ONCE = 4096


class Listing(NamedTuple):
    compressed: bytes
    """JSON lines of `[source, file, size, version]`. The versions are null until `with_versions` fills them in."""
    digest: str
    unit_bytes: Array
    """For each unit, the size of its files, or -1 where that is unknown."""
    unit_lines: Array
    """For each unit, the line of its first file. Its other files follow."""
    marks: Array
    """For each line, the `mark_of` its file when the list was made."""


def list_inputs(inputs: Sequence[Input], format_version: int = FORMAT_VERSION) -> Listing:
    unit_bytes, unit_lines, marks = array("q"), array("q"), array("Q")

    def lines() -> Iterator[bytes]:
        encoder = msgspec.json.Encoder()
        for each in inputs:
            previous: Sequence[File] | None = None
            for unit in each.units:
                files = each.source.files(unit)
                if files != previous:  # the pieces of a large file share its line
                    statuses = list(map(_status, files))
                    first_line, previous = len(marks), files
                    marks.extend(map(_mark, statuses))
                    entries = [_entry(*pair, format_version) for pair in zip(files, statuses, strict=True)]
                    sizes = [-1 if size is None else size for _, size, _ in entries]
                    yield encoder.encode_lines((each.record.name, *entry) for entry in entries)
                unit_lines.append(first_line)
                unit_bytes.append(-1 if -1 in sizes else sum(sizes))

    return Listing(*_compress(lines()), np.asarray(unit_bytes), np.asarray(unit_lines), np.asarray(marks))


def with_versions(listing: Listing, versions: Array) -> Listing:
    """The list of a finished build. `versions` has a number for each line, which is 0 for a file that was not read."""
    with igzip.open(BytesIO(listing.compressed)) as planned:
        lines = (
            line.removesuffix(_NO_VERSION) + b'"%016x"]\n' % version if version else line
            for line, version in zip(planned, versions.data, strict=True)
        )
        compressed, digest = _compress(iter(lambda: b"".join(islice(lines, _LINES_AT_ONCE)), b""))
    return listing._replace(compressed=compressed, digest=digest)


def mark_of(file: File) -> int:
    """A digest of a local file's size, times and inode, as they are now. It is 0 for a remote or a missing file."""
    return _mark(_status(file))


def changed_inputs(stored: Path, listing: Listing, *, by_version: bool = True) -> list[str]:
    """A line for each of the first inputs that differ between a stored list, if undamaged, and `listing`."""
    num_fields = 4 if by_version else 3
    try:
        with igzip.open(stored) as old, igzip.open(BytesIO(listing.compressed)) as new:
            pairs = (map(json.loads, pair) for pair in zip_longest(old, new, fillvalue=b"[]") if pair[0] != pair[1])
            differing = ((was, now) for was, now in pairs if was[:num_fields] != now[:num_fields])
            changes = list(islice(differing, MAX_NAMED_INPUTS))
            while old.read(1 << 20):  # gzip checks for damage only at the end
                pass
    except (OSError, EOFError, ValueError, TypeError, isal_zlib.error):  # type: ignore[misc]
        return []
    lines: list[str] = []
    for was, now in changes:
        if not (was and now):
            return [*lines, f"input {was[1]}: is gone" if was else f"input {now[1]}: is new"]
        if was[:2] != now[:2]:  # everything after this is shifted
            return [*lines, f"input {now[1]}: stands where {was[1]} stood, so a file is new or gone"]
        lines.append(f"input {now[1]}: {_change(was, now)}")
    return lines


def _change(was: list[Any], now: list[Any]) -> str:
    if now[2:] == [None, None]:
        return "is gone"
    if was[2:] == [None, None]:
        return "is new"
    if was[2] != now[2] and None not in (was[2], now[2]):
        return f"had {was[2]} bytes, has {now[2]}"
    return "has another modification time" if isinstance(now[3], int) else OTHER_VERSION


def _status(file: File) -> os.stat_result | None:
    try:
        return os.stat(file.url) if is_local(file.url) else None
    except OSError:  # leave the error for the task that reads the file
        return None


def _mark(status: os.stat_result | None) -> int:
    return 0 if status is None else xxhash.xxh3_64_intdigest(local_stamp(status).encode())


def _entry(file: File, status: os.stat_result | None, format_version: int) -> tuple[str, int | None, int | str | None]:
    """A file's name, size and version. In format version 1, that is a local file's time or a remote file's address."""
    if not is_local(file.url):
        return file.name, file.size, re.sub(r"(?<=://)[^/@]*@|\?.*", "", file.url) if format_version == 1 else None
    if status is None:
        return file.name, None, None
    return file.name, status.st_size, status.st_mtime_ns if format_version == 1 else None


def _compress(chunks: Iterable[bytes]) -> tuple[bytes, str]:
    """The chunks as a gzip file, and the SHA-256 of what it holds."""
    content, hasher, compressor = BytesIO(), hashlib.sha256(), isal_zlib.compressobj(1, wbits=31)
    for chunk in chunks:
        hasher.update(chunk)
        content.write(compressor.compress(chunk))
    content.write(compressor.flush())
    return content.getvalue(), hasher.hexdigest()
