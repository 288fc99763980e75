"""Answers from the Hub that the processes of a machine share, so that the ranks of a job do not each ask."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from corpora.core.errors import Unreachable
from corpora.io.locations import digest
from corpora.io.retries import QUICK_CHECK_SECONDS, is_quick_check

MAX_START_SECONDS = 30.0
"""How far apart processes may ask and still count as starting together."""

_asked_before: set[str] = set()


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
    """What `lasting` has kept on disk, or None. It asks nobody."""
    return (_load(_path(question)) or {}).get("answer")


def current(question: str, ask: Callable[[], str]) -> str:
    """An answer that may change. Another process's answer is used only if it was asked for after this call began.

    The ranks of a job reach this point some seconds apart. So a process's first call also takes the answer that
    another child of the same parent got while this process was starting.
    """
    path, began = _path(question), time.time()
    # A thread is at least as old as the CPU time that it has used.
    started = began if question in _asked_before else began - min(time.thread_time(), MAX_START_SECONDS)
    _asked_before.add(question)
    with _locked(path):
        record = _load(path)
        if record and (started if record["parent"] == os.getppid() else began) < record["time"] <= time.time():
            if "answer" in record:
                return record["answer"]
            if is_quick_check():
                raise Unreachable(record["failure"])
        asked = time.time()
        try:
            return _save(path, {"parent": os.getppid(), "time": asked, "answer": ask()})["answer"]
        except Unreachable as error:  # tell those who wait for the lock, or each would wait for the host in turn
            _save(path, {"parent": None, "time": time.time(), "failure": str(error)})
            raise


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
    """The lock only saves requests, so the block also runs when the lock cannot be had."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # filelock's Timeout is an OSError
            path.parent.mkdir(parents=True, exist_ok=True)
            patience = QUICK_CHECK_SECONDS + 1 if is_quick_check() else 60
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=patience))
        yield
