"""Calling the Hub's client for an upload, with our timeouts and retries, and without the secrets in its messages."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from json import JSONDecodeError
from typing import Any, TypeVar

import huggingface_hub
import requests
from huggingface_hub import constants

from corpora.core.errors import CorporaError, NetworkError
from corpora.core.redaction import redact_url
from corpora.io.retries import Transient, is_busy, retrying, seconds_to_wait, timeout_seconds

T = TypeVar("T")

_CONFLICT = 412


class HubBusy(Transient):
    """A failed call that may succeed later. `status` is None if there was no reply."""

    def __init__(self, cause: str, status: int | None, seconds: float = 0) -> None:
        super().__init__(cause, seconds)
        self.status = status


def call_once(action: Callable[[], T]) -> T:
    """Call the client. A failure becomes `HubBusy`, or a `NetworkError` if trying again cannot help."""
    try:
        return action()
    except CorporaError:
        raise
    except Exception as error:  # the client raises those of requests or httpx, by its version
        failure = _failure_of(error)
    # Raise outside the handler, so that the client's error, which may quote a signed address, is not chained to ours.
    raise failure


def call(action: Callable[[], T]) -> T:
    """Call the client until it succeeds, or the tries are used up."""
    return retrying(constants.ENDPOINT, partial(call_once, action))


def _failure_of(error: BaseException) -> Exception:
    if isinstance(error, RuntimeError) and error.__cause__:  # the client wraps the failure of a large file
        error = error.__cause__
    response = getattr(error, "response", None)
    # A ValueError means that the client refused a card or a file, so stop. The exception is JSONDecodeError, which
    # comes from an outage's error page and is worth a retry.
    if response is None and isinstance(error, ValueError) and not isinstance(error, JSONDecodeError):
        return _stopped(_without_secrets(str(error)), "Put that right")
    if response is None:
        return HubBusy(type(error).__name__, None)
    status, reason = response.status_code, _without_secrets(getattr(error, "server_message", None) or "")
    cause = f"HTTP {status}: {reason}" if reason else f"HTTP {status}"
    if is_busy(status) or status == _CONFLICT:
        return HubBusy(cause, status, seconds_to_wait(status, response.headers))
    return _stopped(cause, "Check that your token may write there" if status in (401, 403, 404) else "Put that right")


def _stopped(cause: str, remedy: str) -> NetworkError:
    return NetworkError(
        f"The upload to {redact_url(constants.ENDPOINT)} stopped ({cause}). {remedy}, and run the command again: "
        "it uploads only the rest."
    )


def _without_secrets(text: str) -> str:
    """Remove the signed addresses and the access token that a server's explanation may repeat from the request."""
    text = re.sub(r"\w+://\S+", lambda url: redact_url(url[0]), text)
    return re.sub(r"\?\S+", "", text).replace(huggingface_hub.get_token() or "\0", "<token>")


@contextmanager
def guarded_client() -> Iterator[None]:
    """Give each of the client's requests our timeout, and silence its warnings, which quote signed addresses.

    Most of the client's methods take no timeout, so we replace the HTTP session that they share.
    """
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(max(logger.getEffectiveLevel(), logging.ERROR))
    try:
        with _httpx_timeouts() if hasattr(huggingface_hub, "set_client_factory") else _requests_timeouts():
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _httpx_timeouts() -> Iterator[None]:
    stock, seconds = huggingface_hub.get_session(), timeout_seconds()

    def limit(request: Any) -> None:
        request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), seconds)

    def make_client(*more_hooks: Any) -> Any:
        hooks = {**stock.event_hooks, "request": [*stock.event_hooks["request"], *more_hooks]}
        return type(stock)(event_hooks=hooks, follow_redirects=stock.follow_redirects, timeout=stock.timeout)

    huggingface_hub.set_client_factory(partial(make_client, limit))
    try:
        yield
    finally:
        huggingface_hub.set_client_factory(make_client)


@contextmanager
def _requests_timeouts() -> Iterator[None]:
    """For huggingface_hub before 1.0."""
    configure = huggingface_hub.configure_http_backend
    configure(_TimedSession)
    try:
        yield
    finally:
        configure()


class _TimedSession(requests.Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        return super().send(request, **{**options, "timeout": timeout_seconds()})
