"""A time limit for libraries that have their own timeouts and retries, such as fsspec's file systems."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import copy_context
from typing import Any, TypeVar

from corpora.io.retries import Transient

T = TypeVar("T")


def unless_silent(action: Callable[[], T], probe: Callable[[], object], seconds: float) -> T:
    """The result of `action`. Raises `Transient` if its host gives no answer within `seconds`.

    A long listing may rightly take longer than that. So a slow `action` is joined by `probe`, which should make one
    small request, and is then waited for if the probe gets an answer in time.
    """
    result = _in_background(action)
    if not wait([result], seconds / 5).done:
        answer: Future[Any] = _in_background(probe)
        if not wait([result, answer], seconds * 4 / 5, FIRST_COMPLETED).done:
            raise Transient("Timeout")
        if not result.done() and isinstance(failure := answer.exception(), Transient):
            raise failure
    return result.result()


def _in_background(action: Callable[[], T]) -> "Future[T]":
    """It uses a daemon thread, since a pool's thread would keep the process from ending until the library gives up."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    return future
