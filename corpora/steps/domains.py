"""The step `block_domains:FILE`, which drops the documents of some web sites."""

import io
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import xxhash

from corpora.core.documents import Documents
from corpora.core.errors import DataError, OptionError
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.core.step import Outcome, Step
from corpora.io.compression import open_decompressed
from corpora.io.locations import File, absolute
from corpora.io.storage import Storage
from corpora.steps.terms import kind_of

REASON = "blocked domain"
MAX_LABELS = 127
"""A name in the DNS has no more parts than this."""
_URL = "url"
_BARE_HOST = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_ANY_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)*|[0-9a-f:]+")
_HOSTS_FILE_ADDRESSES = ("0.0.0.0", "127.0.0.1", "::", "::1")


@dataclass(frozen=True, eq=False)
class BlockDomains(Step):
    hashes: Array
    """The sorted 64-bit hashes of the listed domains. They take 8 bytes a domain, and forked workers share them."""

    name = "block_domains"
    reason_start = REASON

    @classmethod
    def from_argument(cls, location: str, storage: Storage) -> "BlockDomains":
        """From a file of a domain a line. Comments, addresses and the lines of a hosts file are understood."""
        if not location:
            raise OptionError("block_domains needs a file of domains. Write it as block_domains:blocklist.txt.")
        file = File(location, absolute(location))
        with open_decompressed(storage, file) as stream:
            lines = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
            hashes = np.fromiter(map(_hash, _domains(lines, file)), np.uint64)
        if not len(hashes):
            raise DataError(f"{redact_url(file.url)} lists no domain, so it would block nothing. Give a domain a line.")
        hashes.sort()
        return cls(hashes)

    @property
    def needs(self) -> Set[str]:
        return {_URL}

    def settings(self) -> list[Any]:
        return [{"step": self.name, "domains": len(self.hashes), "digest": xxhash.xxh3_128_hexdigest(self.hashes.data)}]

    def check_types(self, types: Mapping[str, pa.DataType]) -> None:
        if (kind := kind_of(types[_URL])) not in ("text", "always null"):
            raise OptionError(f"block_domains reads the column url, which is {kind} here. It must be text.")

    def __call__(self, documents: Documents) -> Outcome:
        owners, hashes = [], []
        for index, url in enumerate(documents.column(_URL).to_pylist()):
            labels = host_of(url or "").rsplit(".", MAX_LABELS)[-MAX_LABELS:]
            hashes += [_hash(".".join(labels[start:])) for start in range(len(labels))]
            owners += [index] * len(labels)
        wanted = np.array(hashes, np.uint64)
        nearest = self.hashes[np.searchsorted(self.hashes, wanted).clip(max=len(self.hashes) - 1)]
        is_blocked = np.zeros(documents.size, bool)
        is_blocked[np.array(owners, np.int64)[nearest == wanted]] = True
        return Outcome(drops={REASON: is_blocked})


def _domains(lines: Iterator[str], file: File) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        entry = line.strip().lower()
        if _BARE_HOST.fullmatch(entry):  # nearly every line of a large list
            yield entry
            continue
        words = entry.partition("#")[0].split()
        for word in words[1:] if words[1:] and words[0] in _HOSTS_FILE_ADDRESSES else [" ".join(words)] * bool(words):
            host = host_of(word.strip('",').lstrip("*."))
            if not _ANY_HOST.fullmatch(host) or _has_path(word):
                raise DataError(
                    f"{redact_url(file.url)}, line {number}: {line.strip()[:60]!r} is not a domain such as "
                    "example.com. Correct or remove the line, and save the file as UTF-8."
                )
            yield host


def _has_path(entry: str) -> bool:
    """An entry such as example.com/page means one page, and must not block its whole site."""
    return "/" in entry.rpartition("://")[2].rstrip("/")


def host_of(url: str) -> str:
    """In lower case and in ASCII, without a final dot. Empty where the address has none."""
    url = url.strip()
    try:
        host = (urlsplit(url if re.match(r"([a-zA-Z][\w+.-]*:)?//", url) else f"//{url}").hostname or "").rstrip(".")
    except ValueError:
        return ""
    try:
        return host if host.isascii() or len(host) > 253 else host.encode("idna").decode()
    except UnicodeError:
        return host


def _hash(domain: str) -> int:
    return xxhash.xxh3_64_intdigest(domain.encode())
