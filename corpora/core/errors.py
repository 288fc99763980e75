"""The errors and the warning that users see."""

import difflib
import warnings
from collections.abc import Iterable, Sequence

from corpora.core.redaction import redact


class CorporaError(Exception):
    """The base of every error that a user can cause or cure. Its message names the cause and the remedy.

    >>> try:  # doctest: +SKIP
    ...     corpora.build("notes", "tokens")
    ... except corpora.CorporaError as error:
    ...     print(error)
    """

    def __init__(self, *args: object) -> None:
        # Remove passwords and signatures from addresses here, for all errors, since any message may quote one.
        super().__init__(*(redact(arg) if isinstance(arg, str) else arg for arg in args))


class OptionError(CorporaError, ValueError):
    """An option is unknown, has a wrong value, or does not go with another.

    >>> corpora.build("c4", "tokens", num_shard=1)  # doctest: +SKIP
    OptionError: Unknown option 'num_shard'. Did you mean 'num_shards'? ...
    """


class DataError(CorporaError):
    """A file or a row is missing, cut or malformed.

    Args:
        message: The file, the cause and the remedy.
        reason: The name under which `on_error="skip"` counts the error in the ledger.

    >>> DataError("a.jsonl does not exist. Check the path.", "missing file").reason
    'missing file'
    """

    def __init__(self, message: str, reason: str = "unreadable file") -> None:
        super().__init__(message)
        self.reason = reason


class NetworkError(CorporaError):
    """A server refused us, or kept failing. The data may be fine, so `on_error="skip"` never skips this error."""


class Unreachable(NetworkError):
    """A host gave no usable answer. A finished cache entry may be used in place of what it would have sent."""


class Offline(Unreachable):
    """The user has forbidden the request with `HF_HUB_OFFLINE`."""


class InputChanged(CorporaError):
    """An input was replaced while it was in use. Going on would mix two versions, so it is never skipped."""


class StepError(CorporaError):
    """A user's step failed, or returned something wrong. The data may be fine, so this error is never skipped."""


class BuildError(CorporaError):
    """An output folder is busy, unfinished or made with other settings, or the work on it failed."""


class CorporaWarning(UserWarning):
    """The result differs from what one might assume: something was skipped, or is missing.

    >>> warnings.simplefilter("error", corpora.CorporaWarning)  # doctest: +SKIP
    """


def warn(message: str) -> None:
    warnings.warn(redact(message), CorporaWarning, stacklevel=2)


def first_few(names: Sequence[str]) -> str:
    """A list for a message: the first five names, and how many more there are."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def unknown(what: str, found: object, valid: Iterable[object]) -> OptionError:
    """The error for a name that is not among `valid`: it gives the nearest one, and lists them all."""
    names = [str(name) for name in valid]
    hint = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(str(found), names, n=1))
    return OptionError(f"Unknown {what} {found!r}.{hint} Valid: {', '.join(names)}.")
