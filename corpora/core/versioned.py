"""Decoding the JSON of a stored format: a build's manifest, a drop list's summary, a saved report."""

from typing import Any, TypeVar

import msgspec

from corpora.core.errors import BuildError, CorporaError

T = TypeVar("T")


class _Header(msgspec.Struct):
    format_version: Any


def decode_versioned(
    data: bytes | str,
    kind: type[T],
    version: int,
    *,
    file: str,
    what: str,
    remedy: str,
    oldest: int | None = None,
    error: type[CorporaError] = BuildError,
) -> T:
    """The content of `file`, which should be `what`, as in "a report". Anything else raises `error`.

    The version is read first, so that a later release's file is not taken for a damaged one. With `oldest`, `kind`
    describes every version from that one up to `version`.
    """
    try:
        found = msgspec.json.decode(data, type=_Header).format_version
        if found in range(oldest or version, version + 1):
            return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as cause:
        raise error(f"{file} is damaged, or is not {what} ({cause}). {remedy}") from None
    raise error(
        f"{file} has format_version {found!r}, and this release reads {'up to ' if oldest else ''}{version}. "
        f"Upgrade llm-corpora, or check that it is {what}."
    )
