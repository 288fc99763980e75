"""The files of a dataset repository, at one commit on the Hub or in a copy. Only the folders needed are listed."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from corpora import __version__
from corpora.core.redaction import redact_url
from corpora.io import hub, shared_answers
from corpora.io.dataset_card import CARD_FILES, DatasetCard, parse_card
from corpora.io.globs import WILDCARD
from corpora.io.locations import File, join
from corpora.io.storage import Storage, concurrently

MAX_FOLDERS_LISTED_SINGLY = 16


class RepositoryFiles(ABC):
    """Files are named by their paths in the repository."""

    def __init__(self, storage: Storage, place: str) -> None:
        self.storage = storage
        self.place = place
        """What messages call it."""

    @abstractmethod
    def url(self, path: str) -> str:
        """The location of a file, which may not exist."""

    @abstractmethod
    def listing(self, folder: str, *, recursive: bool) -> list[File]:
        """The files in a folder, or none if it does not exist."""

    def remembered(self, question: Any, ask: Callable[[], Any]) -> Any:
        """What `ask` finds out about the files, as a JSON value. For a commit, it is asked once and kept on disk."""
        return ask()

    def existing(self, paths: Sequence[str]) -> list[File]:
        """Those of `paths` that are files."""
        files = self.storage.stamped(File(path, self.url(path)) for path in paths)
        return [file._replace(stamp=None) for file in files if file.stamp]

    def card(self) -> DatasetCard:
        def read() -> Any:
            contents: dict[str, bytes | None] = {}
            concurrently(lambda name: contents.update({name: self.storage.read(self.url(name))}), CARD_FILES)
            readme, standalone = map(contents.get, CARD_FILES)
            return msgspec.to_builtins(parse_card(readme, standalone, self.place))

        return msgspec.convert(self.remembered("card", read), DatasetCard)

    def matching(self, patterns: Sequence[str]) -> list[list[File]]:
        """The files of each glob, sorted. A hidden file or a `__special` folder matches only if the glob names one."""
        named = {file.name: file for file in self.existing([each for each in patterns if not is_glob(each)])}
        return [self._glob(each) if is_glob(each) else [named[each]] if each in named else [] for each in patterns]

    def _glob(self, pattern: str) -> list[File]:
        regex, num_hidden = _translate(pattern), _count_hidden(pattern)
        found = (file for file in self._candidates(pattern) if regex.match(file.name))
        return sorted(file for file in found if _count_hidden(file.name) <= num_hidden)

    def _candidates(self, pattern: str) -> Iterable[File]:
        folder = posixpath.dirname(WILDCARD.split(pattern)[0])
        rest = pattern[len(folder) :].lstrip("/")
        return self.listing(folder, recursive="/" in rest or "**" in rest)


class CopiedFiles(RepositoryFiles):
    """A copy of a repository in a folder or a bucket."""

    def __init__(self, storage: Storage, root: str) -> None:
        super().__init__(storage, redact_url(root))
        self._root = root

    def url(self, path: str) -> str:
        return join(self._root, path)

    def listing(self, folder: str, *, recursive: bool) -> list[File]:
        return list((self.storage.walk if recursive else self.storage.listdir)(self._root, folder))


class CommitFiles(RepositoryFiles):
    """One commit of a repository on the Hub."""

    def __init__(self, storage: Storage, repo: hub.HubRepo, commit: str) -> None:
        super().__init__(storage, repo.id)
        self.repo, self.commit = repo, commit

    def url(self, path: str) -> str:
        return hub.file_url(self.repo, self.commit, path)

    def listing(self, folder: str, *, recursive: bool) -> list[File]:
        return self.files_of(self._entries(folder, recursive))

    def remembered(self, question: Any, ask: Callable[[], Any]) -> Any:
        return shared_answers.lasting(msgspec.json.encode([self.url(""), __version__, question]).decode(), ask)

    def existing(self, paths: Sequence[str]) -> list[File]:
        return self.files_of(hub.look_up(self.repo, self.commit, paths, self.storage.hub_token).values())

    def _candidates(self, pattern: str) -> Iterable[File]:
        """For a glob such as `data/CC-MAIN-2013*/*`, list the few folders that match, and not all of `data`."""
        folder = posixpath.dirname(WILDCARD.split(pattern)[0])
        first, _, below = pattern[len(folder) :].lstrip("/").partition("/")
        if below and first != "*" and "**" not in first:
            regex = _translate(posixpath.join(folder, first))
            folders = [each.path for each in self._entries(folder, False) if not each.hash and regex.match(each.path)]
            if len(folders) <= MAX_FOLDERS_LISTED_SINGLY:
                return [file for each in folders for file in self.listing(each, recursive=True)]
        return super()._candidates(pattern)

    def _entries(self, folder: str, recursive: bool) -> list[hub.HubEntry]:
        return hub.list_folder(self.repo, self.commit, folder, self.storage.hub_token, recursive=recursive)

    def files_of(self, entries: Iterable[hub.HubEntry]) -> list[File]:
        """The entries that are files. Their hashes are noted, so that stamping them later costs no request."""
        files = []
        for entry in entries:
            if entry.hash:
                files.append(File(entry.path, self.url(entry.path), entry.size))
                self.storage.versions.note(files[-1].url, entry.version)
        return files


def is_glob(pattern: str) -> bool:
    return bool(WILDCARD.search(pattern))


def _translate(pattern: str) -> re.Pattern[str]:
    """Globs mean what they mean to `datasets`. Older cards write `**.parquet` for today's `**/*.parquet`."""
    from fsspec.utils import glob_translate

    pattern = re.sub(r"\*{2,}(?=[^/*])", "**/*", pattern)
    return re.compile(glob_translate(re.sub(r"(?<=[^/*])\*{2,}(?=/|$)", "*", pattern)))


def _count_hidden(path: str) -> int:
    *folders, name = path.split("/")
    return sum(folder.startswith((".", "__")) for folder in folders) + name.startswith(".")
