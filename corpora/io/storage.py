"""Opening, listing and stamping files, wherever they are."""

import io
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from corpora.core.errors import DataError, NetworkError, OptionError, Unreachable
from corpora.core.redaction import redact_url
from corpora.io.local import LocalFile, walk_local
from corpora.io.locations import File, absolute, has_gzip_name, is_http, is_local, join
from corpora.io.prefetch import HeldRanges
from corpora.io.retries import is_quick_check, retrying, timeout_seconds
from corpora.io.stamps import Version, Versions, local_version

if TYPE_CHECKING:
    from corpora.io.hub import HubAddress, HubRepo
    from corpora.io.remote import RemoteFile, RemoteOrigin

T = TypeVar("T")

BUFFER_BYTES = 1 << 18
MISSING_FILE = "missing file"
CONCURRENT_REQUESTS = 16
KEPT_BYTES = 16 << 20
"""How much of what was downloaded to be hashed is kept in memory, to spare a second download."""
IMMUTABLE = "immutable"
"""The stamp of every file below a root that was declared immutable."""
BUCKET_SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "oss", "r2")


@dataclass(frozen=True)
class Storage:
    """The user's credentials, and the version of each file that this run reads.

    `token` goes to the Hugging Face Hub alone, and `options` to fsspec. The first version that it sees of a file, in
    a listing or on opening it, is the only one that it and its pickled copies read: another raises `InputChanged`.
    """

    token: str | bool | None = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    versions: Versions = field(default_factory=Versions, repr=False, compare=False)
    held: HeldRanges = field(default_factory=HeldRanges, init=False, repr=False, compare=False)
    _archives: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    _signed: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _downloaded: dict[str, bytes] = field(default_factory=dict, init=False, repr=False, compare=False)
    _hosts_heard: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.token, self.options, self.versions)  # the rest is of use to this process alone

    def open(self, url: str, start: int = 0) -> BinaryIO:
        """A seekable file, at byte `start`. A remote one is streamed, and retried from the offset that failed."""
        try:
            if is_local(url):
                file: BinaryIO = io.BufferedReader(LocalFile(url, self.versions), BUFFER_BYTES)
                file.seek(start)
                return file
            return self._open_remote(url, start)
        except (FileNotFoundError, NotADirectoryError):
            message = f"{redact_url(url)} does not exist. Check the path, or fetch the file again."
            raise DataError(message, MISSING_FILE) from None
        except OSError as error:
            if not is_local(url):  # our own disk has failed, so the file must not be skipped
                raise
            raise DataError(f"{url} cannot be opened: {error.strerror}. Check the path and its rights.") from None

    def read(self, url: str) -> bytes | None:
        """All of a small file, or None if it does not exist."""
        try:
            with self.open(url) as file:
                return file.read()
        except DataError as error:
            if error.reason != MISSING_FILE:
                raise
            return None

    def read_range(self, url: str, start: int, end: int) -> bytes | None:
        """A part of a remote file, in one request. None if the file is missing, or cannot be read cheaply in parts."""
        known = self.versions.first.get(url, Version(None))
        if not _allows_threads(url) or not known.has_validator or known.is_gzip_encoded:
            return None
        with suppress(FileNotFoundError), self._remote_file(url) as remote:
            if not remote.connect(start, end).is_gzip_encoded and remote.serves_ranges:
                return b"".join(iter(lambda: remote.read(end - remote.tell()), b""))
        return None

    def size(self, url: str) -> int | None:
        """The stored bytes of a file, 0 if its server does not say, and None if it does not exist."""
        version = self.version(url)
        return None if version is None else version.size or 0

    def version(self, url: str) -> Version | None:
        """The first version that was seen of a file, which is looked up if need be. None if it does not exist."""
        if known := self.versions.first.get(url):
            return known
        if self._hub_address(url):
            self.look_up([url])
            return self.versions.first.get(url)
        try:
            found = local_version(os.stat(url)) if is_local(url) else retrying(url, self._origin(url).version)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return found if url.startswith(self.versions.immutable_roots) else self.versions.note(url, found)

    def stamped(self, files: Iterable[File]) -> list[File]:
        """The files with their sizes and stamps. A file that does not exist has no stamp.

        If a server gives neither an ETag nor a time, the file is downloaded, and its hash is the stamp.
        """
        files, first, roots = list(files), self.versions.first, self.versions.immutable_roots
        urls = [file.url for file in files if not file.url.startswith(roots)]
        self.look_up(urls)
        concurrently(self._hash_content, {url for url in urls if url in first and first[url].stamp is None})

        def stamp(file: File) -> File:
            if file.url.startswith(roots):
                return file._replace(stamp=IMMUTABLE)
            version = first.get(file.url, Version(None))
            return file._replace(size=content_size(file.url, version), stamp=version.stamp)

        return [stamp(file) for file in files]

    def look_up(self, urls: Iterable[str]) -> None:
        """Find the versions of those files that have none yet, with few requests, or with many at a time."""
        on_hub: dict[tuple[HubRepo, str], dict[str, str]] = defaultdict(dict)
        folders: dict[str, list[str]] = defaultdict(list)
        tasks: list[Callable[[], object]] = []
        for url in dict.fromkeys(url for url in urls if url not in self.versions.first):
            if is_local(url):
                with suppress(OSError):  # reading it will say what is wrong
                    self.version(url)
            elif address := self._hub_address(url):
                on_hub[address.repo, self.commit(address.repo, address.revision)][url] = address.path
            elif "::" in url and not is_http(url):  # each thread would open the archive again
                self.version(url)
            elif is_http(url):
                tasks.append(partial(self.version, url))
            else:
                folders[url.rpartition("/")[0]].append(url)
        for (repo, commit), paths in on_hub.items():
            self._look_up_on_hub(repo, commit, paths)
        tasks += [partial(self._look_up_in_folder, folder, urls) for folder, urls in folders.items()]
        concurrently(lambda task: task(), tasks)

    def declare_immutable(self, root: str) -> None:
        """Files below `root` never change, so their stamps cost no request and no memory."""
        self.versions.immutable_roots = tuple({*self.versions.immutable_roots, join(root, "")})

    def commit(self, repo: "HubRepo", revision: str | None = None) -> str:
        """The commit that a revision stood for when it was first used, so that a run reads one state of it."""
        from corpora.io import hub

        key = (*repo, revision or "main")
        if key not in self.versions.commits:
            self.versions.commits[key] = hub.resolve(repo, revision, self.hub_token)
        return self.versions.commits[key]

    def walk(self, root: str, folder: str = "") -> Iterator[File]:
        """Yield the files below `folder` of `root`, in any order, named from `root`. HTTP cannot be listed."""
        return self._list(root, folder, recursive=True)

    def listdir(self, root: str, folder: str = "") -> list[File]:
        """As `walk`, without what lies in subfolders."""
        return list(self._list(root, folder, recursive=False))

    def ask(self, url: str, question: Callable[[Any, str], T]) -> T:
        """Call `question` with fsspec's file system for `url` and the path within it, with retries and our errors."""
        return retrying(url, lambda: self._call_filesystem(url, question))

    def note_listed(self, url: str, details: Mapping[str, Any]) -> int | None:
        """Remember the version in an entry of one of fsspec's listings, and return the file's size."""
        return self.versions.note(url, self._listed_version(url, details)).size

    def _call_filesystem(self, url: str, question: Callable[[Any, str], T]) -> T:
        """Call a file system once. It has its own timeouts and retries, so during a quick check we limit the wait."""
        from corpora.io.deadline import unless_silent
        from corpora.io.filesystems import details_of, guarded

        def call(action: Callable[[Any, str], Any]) -> Any:
            return guarded(url, self.options, lambda: action(*self._filesystem(url)))

        if not is_quick_check() or self._hub_address(url) or _archive_of(url):  # we make those requests ourselves
            return call(question)
        host = "/".join(redact_url(url).split("/")[:3])
        if host in self._hosts_heard:
            return call(question)
        answer = unless_silent(partial(call, question), partial(call, details_of), timeout_seconds())
        self._hosts_heard.add(host)
        return answer

    def _list(self, root: str, folder: str, *, recursive: bool) -> Iterator[File]:
        top, prefix = (join(root, folder), f"{folder}/") if folder else (root, "")
        if is_local(root):
            for name, path in walk_local(top, recursive=recursive):
                yield File(prefix + name, path, self.size(path))
            return

        from corpora.io.filesystems import list_below

        try:
            found = self.ask(top, partial(list_below, recursive=recursive))
        except FileNotFoundError:
            found = {}
        if not found:
            self.require_bucket(top)
        for name, details in found.items():
            if name and not name.endswith("/") and details["type"] != "directory":  # S3 lists markers of folders
                url = join(root, prefix + name)
                yield File(prefix + name, url, self.note_listed(url, details))

    def require_bucket(self, url: str) -> None:
        """Raise if `url` is in a bucket that does not exist, which file systems report as an empty folder."""
        scheme, _, rest = redact_url(url).partition("://")
        if scheme not in BUCKET_SCHEMES or "::" in url:
            return
        bucket = rest.partition("/")[0]
        try:
            exists = self.ask(url, lambda filesystem, _: filesystem.exists(bucket))
        except NetworkError:  # the right to read a folder does not include the right to see its bucket
            return
        if not exists:
            raise NetworkError(
                f"{redact_url(url)}: the bucket {bucket!r} does not exist. Check its name, and the endpoint and region."
            )

    def _look_up_on_hub(self, repo: "HubRepo", commit: str, paths: Mapping[str, str]) -> None:
        from corpora.io import hub

        entries = hub.look_up(repo, commit, [path for path in paths.values() if path], self.hub_token)
        for url, path in paths.items():
            if path in entries and entries[path].hash:
                self.versions.note(url, entries[path].version)

    def _look_up_in_folder(self, folder: str, urls: list[str]) -> None:
        if len(urls) > 1 and not is_local(folder):
            try:
                self.listdir(folder)
            except Unreachable:
                raise
            except NetworkError:  # a bucket may allow reading and forbid listing
                pass
        for url in urls:
            self.version(url)

    def _hash_content(self, url: str) -> None:
        from corpora.io.remote import download

        with SpooledTemporaryFile(KEPT_BYTES) as copy:
            known = self.versions.first[url]
            is_small = (known.size or 0) <= KEPT_BYTES
            size = self.versions.check(url, download(self._origin(url), known, copy if is_small else None)).size
            if is_small and (size or 0) + sum(map(len, list(self._downloaded.values()))) <= KEPT_BYTES:
                copy.seek(0)
                self._downloaded[url] = copy.read()

    def _open_remote(self, url: str, start: int) -> BinaryIO:
        stored: BinaryIO
        if url in self._downloaded:
            stored, version = io.BufferedReader(io.BytesIO(self._downloaded[url])), self.versions.first[url]
            stored.seek(start)
        else:
            remote = self._remote_file(url)
            version = remote.connect(start)
            stored = io.BufferedReader(remote, BUFFER_BYTES)
        if not _needs_unpacking(url, version):
            return stored
        from corpora.io.http_origin import Unpacked

        stored.seek(0)
        content = io.BufferedReader(Unpacked(stored), BUFFER_BYTES)
        content.seek(start)
        return content

    def _remote_file(self, url: str) -> "RemoteFile":
        from corpora.io.remote import RemoteFile

        return RemoteFile(
            self._origin(url),
            self.versions,
            is_immutable=url.startswith(self.versions.immutable_roots) or self._hub_address(url) is not None,
            allows_threads=_allows_threads(url),
            held=self.held.of(url),
        )

    def _origin(self, url: str) -> "RemoteOrigin":
        if not is_http(url) and not self._hub_address(url):
            from corpora.io.filesystems import FsspecOrigin

            return FsspecOrigin(
                url, partial(self._call_filesystem, url), self.options, partial(self._listed_version, url)
            )
        from corpora.io import hub
        from corpora.io.http_origin import HttpOrigin

        if is_http(url) and not hub.is_on_hub(url):
            headers = self._options_for(url).get("headers") or {}
            if not isinstance(headers, Mapping):
                raise OptionError('The headers in storage_options must be a mapping, such as {"X-Api-Key": "..."}.')
            origin = HttpOrigin(url, url, headers)
            if self.versions.first.get(url, Version(None)).is_gzip_encoded:
                origin.accept_gzip()
            return origin
        hub.refuse_if_offline(url)
        address = url
        if parts := self._hub_address(url):
            address = hub.file_url(parts.repo, self.commit(parts.repo, parts.revision), parts.path)
        return HttpOrigin(url, address, hub.headers(self.hub_token), self._signed)

    def _filesystem(self, url: str) -> tuple[Any, str]:
        import fsspec

        if address := self._hub_address(url):
            from corpora.io.hub_filesystem import HubFileSystem

            commit = self.commit(address.repo, address.revision)
            return HubFileSystem(address.repo, commit, self.hub_token), address.path
        if not (archive := _archive_of(url)):
            options = self.options if "::" in url else self._options_for(url)
            return fsspec.core.url_to_fs(
                url, **({"token": self.token, **options} if url.startswith("hf://") else options)
            )
        # An archive is kept open, since its index would be read again for each member. It is opened by us and not
        # by fsspec, so that its version is checked like that of any other file.
        key = (archive, os.getpid(), threading.get_ident())
        if key not in self._archives:
            kind = url.partition("://")[0]
            options = {"compression": fsspec.utils.infer_compression(redact_url(archive))} if kind == "tar" else {}
            options.update(self.options.get(kind, {}), skip_instance_cache=True)
            self._archives[key] = fsspec.filesystem(kind, fo=self.open(archive), **options)
        return self._archives[key], self._archives[key]._strip_protocol(url.partition("::")[0])

    def _listed_version(self, url: str, details: Mapping[str, Any]) -> Version:
        from corpora.io.filesystems import version_of

        if archive := _archive_of(url):  # a member has the stamp of its archive
            return Version(details["size"], self.stamped([File("", archive)])[0].stamp)
        return version_of(details)

    def _options_for(self, url: str) -> Mapping[str, Any]:
        # `datasets` users write both {"anon": True} and {"s3": {"anon": True}}.
        scheme = url.partition("://")[0]
        options = self.options.get(scheme, self.options)
        return {name: value for name, value in options.items() if name not in ("zip", "tar")}

    @property
    def hub_token(self) -> str | bool | None:
        options = self.options.get("hf", self.options)
        # Outside "hf", a token in the options may be meant for Google Cloud, so only one of the Hub's is taken.
        is_for_hub = "hf" in self.options or str(options.get("token")).startswith("hf_")
        return options.get("token", self.token) if is_for_hub else self.token

    def _hub_address(self, url: str) -> "HubAddress | None":
        if not url.startswith("hf://") and not (is_http(url) and "/resolve/" in url):
            return None
        from corpora.io import hub

        endpoint = self._options_for(url).get("endpoint") if url.startswith("hf://") else None
        if endpoint and not hub.is_on_hub(join(endpoint, "")):  # another Hub, which the client's file system reads
            return None
        return hub.parse_address(url)


def content_size(url: str, version: Version) -> int | None:
    """The bytes that `Storage.open` gives, if they are known."""
    return None if _needs_unpacking(url, version) else version.size


def _needs_unpacking(url: str, version: Version) -> bool:
    """Whether the bytes that the server sends must be gunzipped.

    S3 sends an object's stored Content-Encoding whatever is asked, but for `a.gz` that header only repeats what the
    name says.
    """
    return version.is_gzip_encoded and not has_gzip_name(url)


def _allows_threads(url: str) -> bool:
    """Whether a file takes several requests at once. An open archive or an FTP session does not."""
    return is_http(url) or ("::" not in url and url.partition("://")[0] in ("hf", *BUCKET_SCHEMES))


def _archive_of(url: str) -> str | None:
    member, _, archive = url.partition("::")
    return absolute(archive) if archive and member.startswith(("zip://", "tar://")) else None


def concurrently(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Call `action` for each item, in several threads.

    It stops at the first error, so that a host that is down costs one timeout and not one for each file.
    """
    items = list(items)
    if len(items) < 2:
        for item in items:
            action(item)
        return
    from concurrent.futures import ThreadPoolExecutor

    context, remaining, failed = copy_context(), iter(items), threading.Event()

    def work() -> None:
        try:
            for item in remaining:
                if not failed.is_set():
                    action(item)
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
        try:
            for future in [pool.submit(context.copy().run, work) for _ in items[:CONCURRENT_REQUESTS]]:
                future.result()
        finally:
            failed.set()
