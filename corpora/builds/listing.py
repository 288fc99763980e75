"""The list of a build's input files. It may have millions of lines, so the manifest holds only its digest."""

import hashlib
import json
from array import array
from collections.abc import Sequence
from io import BytesIO
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash
from isal import igzip, isal_zlib

from corpora.builds.sources import Input
from corpora.errors import BuildError
from corpora.ragged import Array
from corpora.sources.base import stamp


class InputChanged(BuildError):
    """A file is no longer as it was listed. The task that found this has left nothing behind."""


class Listing(NamedTuple):
    compressed: bytes
    """JSON lines of `[source, file, size, modification time or address]`."""
    digest: str
    unit_bytes: Array
    """For each unit, the size of its files, or -1 where that is unknown."""
    unit_marks: Array
    """For each unit, its `mark_of` at the time."""


def list_inputs(inputs: Sequence[Input]) -> Listing:
    content, hasher, unit_bytes, unit_marks = BytesIO(), hashlib.sha256(), array("q"), array("I")
    compressor, encoder = isal_zlib.compressobj(1, wbits=31), msgspec.json.Encoder()
    for each in inputs:
        previous = None
        for unit in each.units:
            stamps = _stamps(each, unit)
            sizes = [-1 if size is None else size for _, _, size, _ in stamps]
            unit_bytes.append(-1 if -1 in sizes else sum(sizes))
            unit_marks.append(_mark(stamps))
            if stamps != previous:  # a large file is cut into several units
                lines = encoder.encode_lines(stamps)
                hasher.update(lines)
                content.write(compressor.compress(lines))
            previous = stamps
    content.write(compressor.flush())
    return Listing(content.getvalue(), hasher.hexdigest(), np.asarray(unit_bytes), np.asarray(unit_marks))


def mark_of(source: Input, unit: Any) -> int:
    """A checksum of a unit's lines in the list, as its files are now."""
    return _mark(_stamps(source, unit))


def _stamps(source: Input, unit: Any) -> list[tuple[str, str, int | None, int | str | None]]:
    return [(source.record.name, *stamp(file)) for file in source.pipeline.files(unit)]


def _mark(stamps: object) -> int:
    return xxhash.xxh32_intdigest(msgspec.json.encode(stamps))


def changed_inputs(stored: Path, listing: Listing, most: int = 5) -> list[str]:
    """A line for each of the first inputs that differ between a stored list and `listing`."""
    try:
        with igzip.open(stored) as old, igzip.open(BytesIO(listing.compressed)) as new:
            pairs = ((was, now) for was, now in zip_longest(old, new, fillvalue=b"null") if was != now)
            changes = [(json.loads(was), json.loads(now)) for was, now in islice(pairs, most)]
    except (OSError, EOFError, ValueError, isal_zlib.error):  # type: ignore[misc]
        changes = []
    lines: list[str] = []
    for was, now in changes:
        if not (was and now):
            return [*lines, f"input {was[1]}: is gone" if was else f"input {now[1]}: is new"]
        if was[:2] != now[:2]:  # everything after this is shifted
            return [*lines, f"input {now[1]}: stands where {was[1]} stood, so a file is new or gone"]
        what = f"had {was[2]} bytes, has {now[2]}" if was[2] != now[2] else "has another modification time or address"
        lines.append(f"input {now[1]}: {'is gone' if now[3] is None else what}")
    return lines or ["the input files differ"]
