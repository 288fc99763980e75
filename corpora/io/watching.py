"""Noticing that mapped files have changed, without a `stat` call for each file at each read.

A mapping goes on showing the old file after a rename, but it shows a write in place at once. A batch reads from
hundreds of shards, and checking each of them costs more than the reading. So one question to Linux's inotify tells
whether anything has happened in their folders, and the files are checked only if it has.
"""

import ctypes
import os
import select
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from corpora.io.pinned import PinnedFile

RECHECK_SECONDS_PER_FILE, MIN_RECHECK_SECONDS = 0.0002, 0.005
"""inotify misses some writes, such as another machine's. Checking this often too costs a few percent at most."""

# IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_OPEN, IN_MOVED_FROM, IN_MOVED_TO, IN_DELETE and IN_MOVE_SELF. Opening is
# among them because a write through a mapping causes no event of its own.
_EVENTS = 0x2 | 0x4 | 0x8 | 0x20 | 0x40 | 0x80 | 0x200 | 0x800


class ChangeWatch:
    """Checks some files around reads from their mappings. Without inotify, every read checks the files it touches."""

    def __init__(self, files: Sequence[PinnedFile | None]) -> None:
        self._files = files
        self._folders = {os.fsencode(os.path.dirname(os.path.realpath(file.path))) for file in files if file}
        self._checked: set[int] = set()
        self._events: _FolderEvents | None = None
        self._num_wakings = -1
        self._expiry = 0.0
        self._pid = os.getpid()

    def check(self, numbers: Iterable[int]) -> None:
        """Raise `InputChanged` if one of these files has changed. Call it before and after a read."""
        if (now := time.monotonic()) >= self._expiry or self._pid != os.getpid():
            self._start_over(now)
        if self._events is None:
            self._checked = set()
        elif (num_wakings := self._events.num_wakings()) != self._num_wakings:
            self._checked, self._num_wakings = set(), num_wakings
        checked = self._checked
        if len(checked) < len(self._files):
            for number in set(numbers) - checked:
                if file := self._files[number]:
                    file.check()
                checked.add(number)

    def _start_over(self, now: float) -> None:
        """Watching again follows a folder that was replaced by a copy, and gives a forked worker its own watches."""
        events = _events_of_process(os.getpid())
        self._events = events if events and events.watch(self._folders) else None
        self._checked, self._pid = set(), os.getpid()
        self._expiry = now + max(MIN_RECHECK_SECONDS, RECHECK_SECONDS_PER_FILE * len(self._files))

    def __reduce__(self) -> tuple[Any, ...]:
        return ChangeWatch, (self._files,)


class _FolderEvents:
    """An inotify instance. A user may have few of them, so all the watches of a process share one."""

    def __init__(self, libc: ctypes.CDLL, descriptor: int) -> None:
        self._libc, self._descriptor = libc, descriptor
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._lock = threading.Lock()
        self._num_wakings = 0

    def watch(self, folders: Iterable[bytes]) -> bool:
        """Whether all of them are now watched."""
        return all(self._libc.inotify_add_watch(self._descriptor, folder, _EVENTS) >= 0 for folder in folders)

    def num_wakings(self) -> int:
        """A number that has grown whenever something has happened in a watched folder."""
        with self._lock:
            if self._poll.poll(0):
                self._num_wakings += 1
                with suppress(BlockingIOError):
                    os.read(self._descriptor, 1 << 16)
            return self._num_wakings


@cache
def _events_of_process(pid: int) -> _FolderEvents | None:
    """None without inotify. A forked child makes its own, since reading its parent's would take the parent's events."""
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    return _FolderEvents(libc, descriptor) if descriptor >= 0 else None
