"""Stamps: short strings without secrets that tell one version of a file from another."""

import os
from typing import NamedTuple

from corpora.core.errors import InputChanged
from corpora.core.redaction import redact_url
from corpora.io.locations import digest


class Version(NamedTuple):
    """What a listing, a reply or the file system says about a file."""

    size: int | None
    """The stored bytes, if they are known."""
    tag: str | None = None
    """What changes with the content: a hash, a digest of the ETag, or a local file's stamp."""
    modified: str | None = None
    is_gzip_encoded: bool = False
    """Whether the server sends it with `Content-Encoding: gzip`."""
    content_hash: str | None = None
    """Worked out by us, for a file whose server gives neither an ETag nor a time."""

    @property
    def has_validator(self) -> bool:
        return bool(self.tag or self.modified)

    @property
    def stamp(self) -> str | None:
        """None if there is no validator and the file has not been hashed."""
        if self.tag:
            return self.tag
        if self.modified:
            return f"modified:{digest(self.modified)}:{self.size}"
        return self.content_hash and f"content:{self.content_hash}"

    def updated(self, url: str, later: "Version") -> "Version":
        """This version with what a later reply adds to it. Raises `InputChanged` if that reply is of another."""
        validators = (self.tag, later.tag) if self.tag and later.tag else (self.modified, later.modified)
        for old, new in (validators, (self.size, later.size), (self.content_hash, later.content_hash)):
            if old is not None and new is not None and old != new:
                raise changed(url)
        named = self if self.stamp else later  # keep the kind of stamp that was given out
        return Version(
            later.size if self.size is None else self.size,
            named.tag,
            named.modified,
            self.is_gzip_encoded or later.is_gzip_encoded,
            self.content_hash or later.content_hash,
        )

    def vouches_for(self, other: "Version") -> bool:
        """Whether the two have a validator in common, so that comparing them would show a change."""
        return bool((self.tag and other.tag) or (self.modified and other.modified))


class Versions:
    """The first version that was seen of each file. Every later sight of the file is compared with it."""

    def __init__(self) -> None:
        self.first: dict[str, Version] = {}
        self.commits: dict[tuple[str, ...], str] = {}
        """The commit that each revision of a Hub repository stood for when it was first used."""
        self.immutable_roots: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "first": self.first.copy()}  # a reading thread may add to it meanwhile

    def note(self, url: str, version: Version) -> Version:
        """Remember an entry of a listing. A file that has changed is refused only if it is opened."""
        return self.first.setdefault(url, version)

    def check(self, url: str, version: Version) -> Version:
        """Compare a version that is about to be read with the first one, and return all that is known of it."""
        if url.startswith(self.immutable_roots):
            return version
        known = self.first[url] = self.note(url, version).updated(url, version)
        return known


def local_stamp(status: os.stat_result) -> str:
    """Make a local file's stamp.

    It includes the change time and the inode, which reveal a replacement that keeps the size and the modification time.
    """
    return f"local:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def local_version(status: os.stat_result) -> Version:
    return Version(status.st_size, local_stamp(status))


def etag_stamp(etag: str) -> str:
    """Make the stamp of an ETag. Quotes and the `W/` prefix are dropped, since servers and listings differ in them."""
    return "etag:" + digest(etag.removeprefix("W/").strip('"'))


def changed(url: str) -> InputChanged:
    return InputChanged(
        f"{redact_url(url)} changed while it was in use, and going on would mix two versions of it. "
        "Run again when nothing is writing to it."
    )
