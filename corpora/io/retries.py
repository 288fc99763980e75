"""How long to wait for a server, and when to try again."""

import logging
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from corpora.core.errors import NetworkError, OptionError, Unreachable
from corpora.core.redaction import redact_url

T = TypeVar("T")

MAX_BACKOFF_SECONDS = 60.0
MAX_RETRY_AFTER_SECONDS = 900.0
QUICK_CHECK_SECONDS = 5.0

_is_quick = ContextVar("is_quick", default=False)
_quiet_until: dict[str, float] = {}
"""When each host may be asked again. What a server tells one thread holds for all of them."""

logger = logging.getLogger("corpora")


class Transient(Exception):
    """A failure that may pass. Its message holds no secret, and `seconds` is how long the server told us to wait."""

    def __init__(self, cause: str, seconds: float = 0) -> None:
        super().__init__(cause)
        self.seconds = seconds


@contextmanager
def quick_check() -> Iterator[None]:
    """Within the block, a request gets one try of five seconds, and raises `Unreachable` if that fails.

    It is for checking a finished cache entry, which can be used when its host is down.
    """
    token = _is_quick.set(True)
    try:
        yield
    finally:
        _is_quick.reset(token)


def is_quick_check() -> bool:
    return _is_quick.get()


def timeout_seconds() -> float:
    seconds = _setting("TIMEOUT", 30)
    return min(seconds, QUICK_CHECK_SECONDS) if is_quick_check() else seconds


def is_busy(status: int) -> bool:
    return status in (408, 429) or status >= 500


def seconds_to_wait(status: int, headers: Mapping[str, str]) -> float:
    """What a busy server asks for, in `Retry-After` or in the Hub's `RateLimit: "api";r=0;t=55`."""
    import urllib3

    try:
        seconds = urllib3.Retry().parse_retry_after(headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        seconds = 0
    # The Hub sends RateLimit with every reply, so it means "wait" only in a 429.
    limits = headers.get("RateLimit", "").split(",") if status == 429 else []
    used_up = [limit for limit in limits if re.search(r";\s*r=0\b", limit)] or limits
    resets = [int(reset) for limit in used_up for reset in re.findall(r";\s*t=([0-9]+)", limit)]
    return min(max([seconds, *resets]), MAX_RETRY_AFTER_SECONDS)


def keep_quiet(host: str, seconds: float) -> None:
    _quiet_until[host] = max(time.monotonic() + seconds, _quiet_until.get(host, 0))


def wait_for_turn(host: str) -> None:
    if (wait := _quiet_until.get(host, 0) - time.monotonic()) > 0 and not is_quick_check():
        time.sleep(wait)


def retrying(url: str, action: Callable[[], T], *, where: str = "") -> T:
    """Call `action` until it raises no `Transient`, waiting longer after each failure."""
    failures = 0
    while True:
        try:
            return action()
        except Transient as error:
            cause, seconds = str(error), error.seconds
        failures += 1
        # Errors are raised outside the handler, so that they carry no library's error, which may quote a secret.
        if is_quick_check():
            raise Unreachable(f"{redact_url(url)} cannot be reached ({cause}).")
        if not wait_to_retry(url, cause, failures, seconds):
            raise Unreachable(
                f"{redact_url(url)}: gave up{where} after {failures} tries ({cause}). "
                "Check the address and the network, and run again; CORPORA_HTTP_RETRIES allows more tries."
            )


def wait_to_retry(url: str, cause: str, failures: int, seconds: float = 0) -> bool:
    """Sleep for at least `seconds`, and longer after each failure. False, at once, when the tries are used up."""
    if failures > _setting("RETRIES", 8):
        return False
    backoff = min(_setting("BACKOFF", 0.25) * 2 ** (failures - 1), MAX_BACKOFF_SECONDS)
    jitter = random.SystemRandom().uniform(1, 1.25)  # leaves the user's seeded generator alone
    wait = max(backoff * jitter, seconds)
    level = logging.WARNING if seconds > 10 else logging.INFO  # a long silence would look like a hang
    logger.log(level, "%s: %s; trying again in %.1f s", redact_url(url), cause, wait)
    time.sleep(wait)
    return True


def refused(url: str, cause: str) -> NetworkError:
    return NetworkError(f"{redact_url(url)}: {cause}. Check the address, and your token or access to it.")


def _setting(name: str, default: float) -> float:
    """Read a setting from the environment, which reaches every worker and does not enter cache keys."""
    text = os.environ.get(f"CORPORA_HTTP_{name}")
    try:
        return float(text or default)
    except ValueError:
        raise OptionError(f"CORPORA_HTTP_{name} is {text!r}. Set it to a number, such as {default}.") from None
