"""Files that fsspec reaches, such as those in buckets. No error from here quotes a secret."""

import errno
import re
import socket
import zlib
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from tarfile import TarError
from typing import Any, TypeVar
from urllib.parse import unquote
from zipfile import BadZipFile

from corpora.core.errors import CorporaError, DataError, NetworkError
from corpora.core.redaction import redact_url, split_chain, split_login
from corpora.io.remote import Reply
from corpora.io.retries import Transient
from corpora.io.stamps import Version, etag_stamp

T = TypeVar("T")

# What the file systems of S3, Google Cloud, Azure, SFTP, FTP, WebHDFS, the Hub and memory call these, in lower case.
_TAGS = ("etag", "generation", "md5hash", "blob_id")
_TIMES = ("lastmodified", "last_modified", "mtime", "updated", "modified", "modify", "modificationtime", "created")
_TRANSIENT_NAME = re.compile("Connect|Timeout|Disconnected|Payload|IncompleteRead|ResponseStreaming|ServiceRequest")
# s3fs gives EBUSY for a busy server.
_TRANSIENT_ERRNOS = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.EBUSY)


class FsspecOrigin:
    """One file of a file system. `call` calls its argument with the file system and the path within it."""

    def __init__(
        self,
        url: str,
        call: Callable[[Callable[[Any, str], Any]], Any],
        options: Mapping[str, Any],
        read_version: Callable[[Mapping[str, Any]], Version],
    ) -> None:
        self.url, self._call, self._options, self._read_version = url, call, options, read_version

    def version(self) -> Version:
        details = self._call(details_of)
        if details["type"] == "directory":
            raise FileNotFoundError("it is a folder")
        return self._read_version(details)

    def request(self, start: int, end: int | None) -> Reply:
        version = self.version()
        stream = self._call(lambda filesystem, path: filesystem.open(path, "rb"))
        self._guarded(lambda: stream.seek(start))
        fetched = None

        def read(size: int) -> bytes:
            # fsspec fetches each block with a request of its own, and shows no reply. So ask after each new block.
            nonlocal fetched
            data = self._guarded(lambda: stream.read(size))
            block = getattr(getattr(stream, "cache", None), "miss_count", 0)
            if block != fetched or not data or stream.tell() == version.size:
                fetched = block
                try:
                    version.updated(self.url, self.version())
                except FileNotFoundError:
                    raise Transient("the file has gone") from None
            return data

        return Reply(version, start, None, read, stream.close)

    def _guarded(self, action: Callable[[], T]) -> T:
        return guarded(self.url, self._options, action)


def details_of(filesystem: Any, path: str) -> dict[str, Any]:
    filesystem.invalidate_cache(path)  # fsspec keeps listings for the life of the process
    return filesystem.info(path)


def list_below(filesystem: Any, path: str, *, recursive: bool) -> dict[str, Any]:
    """The details of what lies in a folder, by its name below that folder."""
    from fsspec import AbstractFileSystem

    filesystem.invalidate_cache()  # fsspec keeps listings for the life of the process
    if recursive:
        # The plain `find` passes over a folder that it may not read. Those of buckets raise, and lack this option.
        options = {"on_error": "raise"} if type(filesystem).find is AbstractFileSystem.find else {}
        found = filesystem.find(path, detail=True, **options)
    else:
        found = {details["name"]: details for details in filesystem.ls(path, detail=True)}
    return {name.lstrip("/").removeprefix(path.strip("/")).lstrip("/"): each for name, each in found.items()}


def version_of(details: Mapping[str, Any]) -> Version:
    """The version in an entry of a listing."""
    if "version" in details and isinstance(details["version"], Version):  # from our own file system for the Hub
        return details["version"]
    values = {key.lower(): value for key, value in details.items() if value}
    tag = next((etag_stamp(str(values[key])) for key in _TAGS if key in values), None)
    time = next((values[key] for key in _TIMES if key in values), None)
    if isinstance(time, datetime):  # one file system gives a number in listings and a datetime for a single file
        time = time.timestamp()
    return Version(details["size"], tag, None if time is None else str(time))


def guarded(url: str, options: Mapping[str, Any], action: Callable[[], T]) -> T:
    """Call a file system, and replace its errors with ours. Each has its own kinds, which may quote a secret."""
    failure: Exception
    try:
        return action()
    except (CorporaError, Transient):
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        failure = FileNotFoundError(_without_secrets(str(error), url, options))
    except (BadZipFile, TarError, zlib.error, EOFError) as error:
        failure = DataError(f"{redact_url(url)}: the archive is cut or corrupt ({error}). Fetch or write it again.")
    except Exception as error:
        kind = type(error).__name__
        if _may_pass(error):
            failure = Transient(kind)
        else:
            cause = _without_secrets(str(error), url, options).strip().rstrip(".")
            remedy = "Check the address, and the credentials in storage_options or the environment"
            if kind == "NoCredentialsError":
                remedy = 'Set up your credentials, or pass storage_options={"anon": True} for a public bucket'
            elif isinstance(error, ImportError):
                remedy = "Install the package that it names"
            failure = NetworkError(f"{redact_url(url)} cannot be opened ({kind}: {cause}). {remedy}.")
    raise failure  # outside the handler, so that the library's error is not chained to it


def _may_pass(error: Exception) -> bool:
    """Whether the host was out of reach or busy, as opposed to refusing the request."""
    kind = type(error).__name__
    return (
        isinstance(error, ConnectionError | TimeoutError | socket.gaierror)
        or getattr(error, "errno", None) in _TRANSIENT_ERRNOS
        or bool(_TRANSIENT_NAME.search(kind))
        or kind == "FileExpired"
    )


def _without_secrets(text: str, url: str, options: Mapping[str, Any]) -> str:
    passwords = [split_login(link)[1].split(":", 1)[-1] for link in split_chain(url)]
    # A library that splits the address at the wrong "@" or "/" quotes only a part of the password.
    parts = [part for password in passwords for part in re.split("[@/?#:]", password)]
    secrets = {*passwords, *map(unquote, passwords), *parts, *_strings(options)}
    text = re.sub(r"\?\S*=\S*", "", text.replace(url, redact_url(url)))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) > 2 else text
    return text


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for each in value.values():
            yield from _strings(each)
    elif isinstance(value, str):
        yield value
