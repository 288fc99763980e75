"""Answers from the Hub that the processes of a machine share, so that the ranks of a job do not each ask."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from huggingface_hub import constants

from corpora.core.errors import Unreachable
from corpora.io.locations import digest
from corpora.io.retries import QUICK_CHECK_SECONDS, is_quick_check

TOGETHER_SECONDS = 2.0
"""Children of one parent start together if they were created within this time of each other."""
MAX_AGE_SECONDS = 5.0
"""How old an answer may be for a process that started together with the one that got it."""

_asked_before: set[str] = set()


class _ProcessStart(NamedTuple):
    parent: int
    time: float

    def is_together_with(self, other: "_ProcessStart") -> bool:
        return self.parent == other.parent and abs(self.time - other.time) <= TOGETHER_SECONDS


class _Check(NamedTuple):
    """The last time that a process asked a question of `current`."""

    time: float
    start: _ProcessStart | None
    """Of that process, if it asked for the first time."""
    answer: str
    failure: str | None


def lasting(question: str, ask: Callable[[], Any]) -> Any:
    """An answer that never changes: from the disk, or else from `ask`, which gives a JSON value, or None if unsure."""
    path = _path(question)
    if (record := _load(path)) is None:
        with _locked(path):
            if (record := _load(path)) is None:
                answer = ask()
                return None if answer is None else _save(path, {"answer": answer})["answer"]
    return record["answer"]


def saved(question: str) -> Any:
    """What `lasting` or `remember` has kept on disk, or None. It asks nobody."""
    return (_load(_path(question)) or {}).get("answer")


def remember(question: str, answer: Any) -> None:
    """Keep a JSON value for `saved`, in place of any earlier one."""
    if saved(question) != answer:
        with _locked(path := _path(question)):
            _save(path, {"answer": answer})


def current(question: str, ask: Callable[[], str]) -> str:
    """An answer that may change. Another process's answer is used only if it was asked for after this call began.

    The ranks of a job reach this point a little apart. So a process's first call also takes the recent answer to the
    first call of a process that started together with it, provided that both were running by then.
    """
    path, began = _path(f"the last check of {question}"), time.time()
    start = None if question in _asked_before else _process_start()
    _asked_before.add(question)
    with _locked(path):
        if last := _last_check(path):
            oldest = began
            if start and last.start and start.is_together_with(last.start):
                oldest = max(began - MAX_AGE_SECONDS, start.time)
            if oldest < last.time <= time.time():
                if last.failure is None:
                    return last.answer
                if is_quick_check():
                    raise Unreachable(last.failure)
        asked = time.time()
        try:
            answer = ask()
        except Unreachable as error:  # tell those who wait for the lock, or each would wait for the host in turn
            _save(path, _Check(time.time(), None, "", str(error))._asdict())
            raise
        _save(path, _Check(asked, start, answer, None)._asdict())
        return answer


def _last_check(path: Path) -> _Check | None:
    """Read the saved check. A record of another shape, which another release may have written, is ignored."""
    record = _load(path) or {}
    try:
        return msgspec.convert([record[name] for name in _Check._fields], _Check)
    except (KeyError, TypeError, msgspec.ValidationError):
        return None


def _process_start() -> _ProcessStart:
    """Who created this process, and when. The time may be too late, which only costs a request, but not too early."""
    age = time.thread_time()  # a lower bound, for systems that do not tell
    if sys.platform == "linux":
        with suppress(OSError):
            # Field 22 is the start in ticks since boot, rounded down. Some sandboxes always give 0.
            if ticks := int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19]):
                age = time.clock_gettime(time.CLOCK_BOOTTIME) - (ticks + 1) / os.sysconf("SC_CLK_TCK")
    return _ProcessStart(os.getppid(), time.time() - age)


def _path(question: str) -> Path:
    return Path(constants.HF_ASSETS_CACHE, "corpora", "hub-v1", f"{digest(question)}.json")


def _load(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):  # also a file that is being written, which is read again under the lock
        return None


def _save(path: Path, record: dict[str, Any]) -> dict[str, Any]:
    with suppress(OSError):  # with a read-only cache, each process asks for itself
        path.write_text(json.dumps(record))
    return record


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock on `path` if possible. The lock only saves requests, so the block also runs without it."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError
            path.parent.mkdir(parents=True, exist_ok=True)
            patience = QUICK_CHECK_SECONDS + 1 if is_quick_check() else 60
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=patience))
        yield
