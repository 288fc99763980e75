"""Reading a remote Parquet file in a few large requests. For a local file, nothing here does anything."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from corpora.io.compression import split_compression
from corpora.io.locations import File, is_local
from corpora.io.prefetch import HELD_BYTES
from corpora.io.remote import remote_file
from corpora.io.storage import BUFFER_BYTES, Storage, concurrently

MAX_FOOTERS_AHEAD = 256
_TAIL_BYTES = 1 << 16
"""pyarrow reads this much from the end first, in the hope that it holds the footer."""
_HEAD_BYTES = 1 << 10


def hold_footer(storage: Storage, file: File) -> None:
    """Keep a file's footer and first bytes in memory, so that opening it again for another piece costs no request."""
    size = file.size or 0
    if is_local(file.url) or size < BUFFER_BYTES or split_compression(file.name)[1] or storage.held.of(file.url):
        return
    tail = storage.read_range(file.url, size - _TAIL_BYTES, size)
    if tail is None or not tail.endswith(b"PAR1"):  # opening the file will say what is wrong with it
        return
    parts = {size - _TAIL_BYTES: tail}
    footer_bytes = int.from_bytes(tail[-8:-4], "little") + 8
    ranges = [(0, _HEAD_BYTES)]
    if _TAIL_BYTES < footer_bytes <= min(size, HELD_BYTES):
        ranges.append((size - footer_bytes, size - _TAIL_BYTES))
    concurrently(lambda each: parts.update({each[0]: storage.read_range(file.url, *each) or b""}), ranges)
    storage.held.add(file.url, parts)


def hold_footers(storage: Storage, files: Iterable[File]) -> None:
    """Fetch the footers of the first files, many at a time. Workers that are forked later inherit them."""
    remote = [file for file in dict.fromkeys(files) if not is_local(file.url)]
    concurrently(
        lambda file: None if storage.held.is_full() else hold_footer(storage, file), remote[:MAX_FOOTERS_AHEAD]
    )


def prefetched_groups(stream: BinaryIO, metadata: Any, groups: Sequence[int], columns: Sequence[str]) -> Iterator[int]:
    """Yield `groups`. While the caller decodes `columns` of one row group, those of the next are downloaded."""
    remote = remote_file(stream)
    if remote is None:
        yield from groups
        return
    ranges = [list(map(chunk_range, wanted_chunks(metadata.row_group(group), columns))) for group in groups]
    remote.prefetch(each for of_group in ranges for each in of_group)
    for group, of_group in zip(groups, ranges, strict=True):
        remote.release(min((start for start, _ in of_group), default=0))
        yield group


def prefetch_columns(stream: BinaryIO, metadata: Any, columns: Sequence[str]) -> None:
    """Download whole columns ahead of a reader that takes one after the other. They are kept in memory."""
    if remote := remote_file(stream):
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        remote.prefetch(chunk_range(chunk) for group in groups for chunk in wanted_chunks(group, columns))


def wanted_chunks(row_group: Any, columns: Sequence[str]) -> list[Any]:
    """The column chunks of a row group that hold `columns`. A nested column has one for each of its fields."""
    chunks, prefixes = map(row_group.column, range(row_group.num_columns)), tuple(f"{name}." for name in columns)
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]


def chunk_range(chunk: Any) -> tuple[int, int]:
    """Where a column chunk starts and ends in its file."""
    has_dictionary = chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < chunk.data_page_offset
    start = chunk.dictionary_page_offset if has_dictionary else chunk.data_page_offset
    return start, start + chunk.total_compressed_size
