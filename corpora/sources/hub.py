"""Where the public corpora lie on the Hugging Face Hub, and finding their files there or in a mirror."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from corpora.core.accounting import Ledger
from corpora.core.errors import DataError, NetworkError
from corpora.core.redaction import redact_url
from corpora.io import hub
from corpora.io.locations import File, is_http, join
from corpora.io.records import Reader
from corpora.io.repository import CommitFiles
from corpora.io.storage import MISSING_FILE
from corpora.sources.base import Source, Unit


class Repository(NamedTuple):
    id: str
    layouts: dict[str, str]
    """The paths of its files, by kind. `{index}` is a shard's number, and `{count}` how many the split has."""


REPOSITORIES = {
    "wikitext": Repository(
        "Salesforce/wikitext",
        {"hub": "{config}/{split}-{index:05}-of-{count:05}.parquet", "original": "wiki.{split}.{extension}"},
    ),
    "c4": Repository(
        "allenai/c4",
        {
            "hub": "{config}/c4-{split}.{index:05}-of-{count:05}.json.gz",
            "multilingual train": "multilingual/c4-{config}.tfrecord-{index:05}-of-{count:05}.json.gz",
            "multilingual validation": "multilingual/c4-{config}-validation.tfrecord-{index:05}-of-{count:05}.json.gz",
        },
    ),
    "pile": Repository(
        "monology/pile-uncopyrighted",
        {"train": "train/{index:02}.jsonl.zst", "validation": "val.jsonl.zst", "test": "test.jsonl.zst"},
    ),
    "hellaswag": Repository(
        "Rowan/hellaswag",
        {"hub": "data/{split}-{index:05}-of-{count:05}.parquet", "original": "hellaswag_{split}.jsonl"},
    ),
    "mmlu": Repository(
        "cais/mmlu",
        {"hub": "{config}/{split}-{index:05}-of-{count:05}.parquet", "original": "{split}/{config}_{split}.csv"},
    ),
}


@dataclass(frozen=True, kw_only=True)
class HubSource(Source[Unit]):
    """A source that reads one commit of a Hub repository or, with `data_dir`, a mirror, and then never asks the Hub."""

    repository: ClassVar[Repository]

    @cached_property
    def commit(self) -> str:
        """The commit that `revision` stands for. It is resolved once, so that every worker reads the same files."""
        try:
            return self.storage.commit(self._repo, self.revision)
        except NetworkError as error:
            raise type(error)(f"{error} To read a mirror of {self.repository.id}, pass data_dir.") from None

    def file(self, name: str, size: int | None = None) -> File:
        """The file at a path of the repository or the mirror, which may not exist."""
        if self.data_dir is not None:
            return File(name, join(self.data_dir, name), size)
        return File(name, hub.file_url(self._repo, self.commit, name), size)

    def on_hub(self, names: Sequence[str]) -> list[File]:
        """Those of the named files that the repository holds, without listing their folders."""
        entries = hub.look_up(self._repo, self.commit, names, self.storage.hub_token)
        return self._files_of(entries[name] for name in names if name in entries)

    def listing(self, folder: str = "") -> list[File] | None:
        """The files in a folder, sorted and with their sizes. None for an HTTP mirror, which has no listings."""
        if self.data_dir is not None and is_http(self.data_dir):
            return None
        if folder not in self._listings:
            self._listings[folder] = sorted(self._list(folder))
        return self._listings[folder]

    def find(self, layout: str, *, counts: Iterable[int] = (1,), **fields: str) -> dict[int, File]:
        """The files of a layout that exist, by shard number and in order. `fields` fill its other blanks.

        An HTTP mirror is taken to hold every shard of the first of `counts` for which it holds the first shard.
        """
        listing = self.listing(posixpath.dirname(layout).format(**fields))
        if listing is None:
            for count in counts:
                names = [layout.format(index=index, count=count, **fields) for index in range(count)]
                if self.storage.size(self.file(names[0]).url) is not None:
                    return dict(enumerate(map(self.file, names)))
            return {}
        pattern = _pattern(layout, fields)
        found: dict[int, File] = {}
        for file in listing:
            if match := pattern.fullmatch(file.name):
                other = found.setdefault(int(match.groupdict().get("index", 0)), file)
                if other is not file:
                    raise DataError(f"{self.place} holds both {other.name} and {file.name}. Remove one of them.")
        return dict(sorted(found.items()))

    @property
    def place(self) -> str:
        """The repository or the mirror that is read, as messages name it."""
        return f"{self.repository.id} on the Hub" if self.data_dir is None else redact_url(self.data_dir)

    def nothing_found(self, *examples: str) -> DataError:
        remedy = "Check the revision" if self.data_dir is None else "Point data_dir at the folder that holds them"
        message = f"{self.place} has no files of {self.name}, such as {' or '.join(examples)}. {remedy}."
        return DataError(message, MISSING_FILE)

    def reader(self, ledger: Ledger) -> Reader:
        if self.data_dir is None:
            ledger.facts.update(repository=self.repository.id, revision=self.commit)
        return super().reader(ledger)

    @cached_property
    def _listings(self) -> dict[str, list[File]]:
        return {}

    def _list(self, folder: str) -> list[File]:
        if self.data_dir is not None:
            return self.storage.listdir(self.data_dir, folder)
        return self._files_of(hub.list_folder(self._repo, self.commit, folder, self.storage.hub_token))

    def _files_of(self, entries: Iterable[hub.HubEntry]) -> list[File]:
        return CommitFiles(self.storage, self._repo, self.commit).files_of(entries)

    @property
    def _repo(self) -> hub.HubRepo:
        return hub.HubRepo(self.repository.id)


def _pattern(layout: str, fields: dict[str, str]) -> re.Pattern[str]:
    """Make a regular expression for a layout's file names, with groups for `index` and `count` if it has them."""
    template = re.sub(r"\{(index|count):\d+\}", r"<\1>", layout).format(**fields)
    return re.compile(re.sub("<(index|count)>", r"(?P<\1>[0-9]+)", re.escape(template)))
