"""Downloading in background threads, so that the network is busy while a worker decodes and tokenizes.

What is fetched ahead is only a cache. A read that it cannot serve makes a request of its own, as it would without it.
"""

import threading
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from contextvars import copy_context
from functools import partial
from typing import NamedTuple

AHEAD_BYTES = 16 << 20
"""How far a download may run ahead of its reader."""
FIRST_AHEAD_BYTES = 2 << 20
BEHIND_BYTES = 2 << 20
"""How much of what was already read a sequential download keeps, since readers step back a little."""
GAP_BYTES = 1 << 18
MAX_GAP_BYTES = 4 << 20
MAX_DOWNLOADS_AHEAD = 8
HELD_BYTES = 32 << 20

Chunks = Generator[bytes, None, None]


class Download:
    """One run of a file's bytes, which a thread fetches. A reader gets each byte as soon as it has arrived.

    If `is_sequential`, bytes are forgotten soon after they are read, and the lead over the reader starts small, so that
    reading only the start of a large file stays cheap. Otherwise bytes stay until `release`.
    """

    def __init__(self, fetch: Callable[[], Chunks], start: int, *, is_sequential: bool) -> None:
        self._is_sequential = is_sequential
        self._chunks: list[bytes] = []
        self._starts: list[int] = []
        self._start = self._first = self._end = self._furthest_read = start
        self._is_finished = self._is_closed = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        # A daemon, so that a stream which the user has abandoned does not keep the process alive.
        threading.Thread(target=copy_context().run, args=(self._run, fetch), name="corpora-fetch", daemon=True).start()

    def read(self, position: int, size: int) -> bytes:
        """Up to `size` bytes, or none if it does not have that position. It raises what the download raised."""
        with self._changed:
            self._furthest_read = max(self._furthest_read, position)
            if self._is_sequential:
                self.release(position - BEHIND_BYTES)
            self._changed.notify_all()
            self._changed.wait_for(lambda: position < self._end or self._is_finished)
            if position >= self._end and self._error:
                raise self._error
            if not self._first <= position < self._end:
                return b""
            index = bisect_right(self._starts, position) - 1
            offset = position - self._starts[index]
            return self._chunks[index][offset : offset + size]

    def release(self, position: int) -> None:
        """Forget the bytes before `position`, also those that are still to arrive."""
        with self._changed:
            self._first = max(self._first, position)
            count = max(bisect_right(self._starts, self._first) - 1, 0)
            del self._chunks[:count], self._starts[:count]

    def close(self) -> None:
        """The thread ends after the read that it is in. Nothing waits for it, since that read may have stalled."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _run(self, fetch: Callable[[], Chunks]) -> None:
        try:
            with closing(fetch()) as chunks:
                for chunk in chunks:
                    if not self._add(chunk):
                        break
        except BaseException as error:  # `read` raises it in the reader's thread
            self._error = error
        with self._changed:
            self._is_finished = True
            self._changed.notify_all()

    def _add(self, chunk: bytes) -> bool:
        """Hand over a chunk, and wait until there is room for another. False if no more are wanted."""
        with self._changed:
            self._chunks.append(chunk)
            self._starts.append(self._end)
            self._end += len(chunk)
            self.release(self._first)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_closed or self._end - self._furthest_read < self._lead())
            return not self._is_closed

    def _lead(self) -> int:
        """How many bytes may be fetched beyond the last read."""
        if not self._is_sequential:
            return AHEAD_BYTES
        return min(FIRST_AHEAD_BYTES + self._furthest_read - self._start, AHEAD_BYTES)


class ByteRun(NamedTuple):
    """The bytes of one request."""

    start: int
    end: int
    is_sequential: bool


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> list[ByteRun]:
    """Join neighbouring ranges into few requests. A gap is downloaded too if it is small, or smaller than the range.

    The columns of a Parquet row group are read in turns, so a joined run must be kept in memory until the group is
    done. A range that is too large for that gets a request of its own, and is forgotten as it is read.
    """
    runs: list[ByteRun] = []
    for start, end in sorted(each for each in ranges if each[0] < each[1]):
        is_large, largest_gap = end - start > AHEAD_BYTES, max(GAP_BYTES, min(end - start, MAX_GAP_BYTES))
        if runs and not (is_large or runs[-1].is_sequential) and start - runs[-1].end <= largest_gap:
            runs[-1] = runs[-1]._replace(end=max(end, runs[-1].end))
        else:
            runs.append(ByteRun(start, end, is_large))
    return runs


class Prefetcher:
    """Downloads the ranges of a file that a reader has announced, keeping a few requests ahead of the reader."""

    def __init__(self, fetch: Callable[[int, int], Chunks], ranges: Iterable[tuple[int, int]]) -> None:
        self._fetch, self._runs = fetch, merge_ranges(ranges)
        self._starts = [run.start for run in self._runs]
        self._downloads: dict[int, Download] = {}
        self._released = 0

    def read(self, position: int, size: int) -> bytes:
        """Up to `size` bytes, or none if that position was not announced or has been released."""
        index = bisect_right(self._starts, position) - 1
        if index < 0 or not self._released <= position < self._runs[index].end:
            return b""
        self._start_from(index)
        return self._downloads[index].read(position, size)

    def release(self, position: int) -> None:
        """The reader is done with the bytes before `position`."""
        self._released = max(self._released, position)
        for index, download in list(self._downloads.items()):
            download.release(position)
            if self._runs[index].end <= position:
                self._downloads.pop(index).close()

    def close(self) -> None:
        while self._downloads:
            self._downloads.popitem()[1].close()

    def _start_from(self, first: int) -> None:
        """Start the download of a run, and of those after it until they amount to `AHEAD_BYTES`."""
        bytes_ahead = 0
        for index, run in enumerate(self._runs[first : first + 1 + MAX_DOWNLOADS_AHEAD], first):
            if index not in self._downloads:
                fetch = partial(self._fetch, run.start, run.end)
                self._downloads[index] = Download(fetch, run.start, is_sequential=run.is_sequential)
            bytes_ahead += run.end - run.start if index > first else 0
            if bytes_ahead >= AHEAD_BYTES:
                break


class HeldRanges:
    """Small parts of remote files that each piece of a file reads again, such as Parquet's footer.

    Beyond `HELD_BYTES`, the files that were added first are forgotten. It has no lock, which a fork could leave taken.
    """

    def __init__(self) -> None:
        self._files: dict[str, dict[int, bytes]] = {}

    def of(self, url: str) -> dict[int, bytes]:
        """A file's parts, by their first byte."""
        return self._files.get(url, {})

    def add(self, url: str, parts: dict[int, bytes]) -> None:
        while self._files and self.is_full():
            self._files.pop(next(iter(self._files.copy()), ""), None)
        self._files[url] = parts

    def is_full(self) -> bool:
        return sum(len(part) for parts in self._files.copy().values() for part in parts.values()) >= HELD_BYTES
