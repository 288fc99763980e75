"""Where the files are, which tags exist there, and which files are known to be missing."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from corpora.core.errors import DataError, NetworkError, Unreachable, warn
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.io.locations import File, is_http, is_local, join
from corpora.io.storage import Storage, concurrently
from redpajama_v2 import catalog
from redpajama_v2.catalog import MISSING_LISTS, Component, Group, Tag, Tags

T = TypeVar("T")

SAMPLE_LISTING = "sample_listings.txt"


@dataclass(frozen=True)
class Mirror:
    """A copy of the public layout, or the public location itself."""

    storage: Storage
    root: str
    lists_root: str
    """Where `urls/` is: the Hub repository for the public location, and else the mirror itself."""
    sample: tuple[Tag, ...] | None = None
    _listings: dict[Group, Array | None] = field(default_factory=dict, compare=False, repr=False)
    _held: dict[str, dict[Group, Array] | None] = field(default_factory=dict, compare=False, repr=False)
    _folders: dict[str, set[str] | None] = field(default_factory=dict, compare=False, repr=False)
    _missing: dict[Component, frozenset[Tag]] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def locate(cls, storage: Storage, data_dir: str | None, *, sample: bool, revision: str | None) -> "Mirror":
        """The mirror at `data_dir`, or else the public location. With `sample`, the sample that it holds."""
        if data_dir is None or data_dir.rstrip("/") == catalog.PUBLIC_URL:
            storage.declare_immutable(catalog.PUBLIC_URL)
        if data_dir is None:
            from corpora.io.hub import HubRepo

            home = f"hf://datasets/{catalog.HUB_ID}@{storage.commit(HubRepo(catalog.HUB_ID), revision)}"
        elif is_local(data_dir) and not os.path.isdir(data_dir):
            raise DataError(f"{data_dir} is not a folder. Give data_dir the folder that holds documents/.")
        else:
            home = data_dir
        if not sample:
            return cls(storage, data_dir or catalog.PUBLIC_URL, home)
        for root in (join(home, "sample"), home):
            if (tags := _read_tags(storage, join(root, SAMPLE_LISTING))) is not None:
                return cls(storage, root, home, sample=tuple(tags))
        raise DataError(
            f"{redact_url(home)} has no sample/{SAMPLE_LISTING}. Copy the sample/ folder of {catalog.HUB_ID} there, "
            'or read the mirror under the name "default".'
        )

    def file(self, component: Component, tag: Tag) -> File:
        path = tag.path(component)
        return File(path, join(self.root, path))

    @property
    def is_public(self) -> bool:
        """Whether its files are on Together's host, where they never change."""
        return self.root.rstrip("/") == catalog.PUBLIC_URL

    def lacks(self, component: Component) -> bool:
        """Whether the mirror was made without `component`. Always False over HTTP, which has no listings."""
        if is_local(self.root):
            return not os.path.isdir(join(self.root, component))
        return self.sample is None and self._is_absent(component)

    def count_requests(self, groups: Sequence[Group]) -> int:
        """About how many lists `offered` would fetch, or how many folders it would list."""
        if is_local(self.root) or self.sample is not None:
            return 0
        if self._names_in("") is None:
            return len(groups)
        unlisted = {group.snapshot for group in groups if self._is_absent(group.listing)}
        num_listed = sum(not self._is_absent(group.listing) for group in groups)
        return num_listed + sum(not self._is_absent(f"documents/{snapshot}") for snapshot in unlisted)

    def is_missing(self, component: Component, tag: Tag) -> bool:
        """Whether the published lists say that this file is absent or broken."""
        self.fetch_missing_lists()
        return tag in self._missing.get(component, ())

    def fetch_missing_lists(self) -> None:
        """Read the lists of missing files, unless that has been done or the mirror has none."""
        if self._missing or (self.lists_root == self.root and self._is_absent("urls")):
            return
        lists = zip(MISSING_LISTS, self.missing_lists(), strict=True)
        self._missing.update({each: frozenset(_read_tags(self.storage, file.url) or ()) for each, file in lists})

    def missing_lists(self) -> list[File]:
        return [File(path, join(self.lists_root, path)) for path in MISSING_LISTS.values()]

    def offered(self, groups: Sequence[Group]) -> list[Array | None]:
        """The sorted codes of the tags that each group has here, or None where they can only be enumerated."""
        if self.sample is not None:
            return [_codes(self.sample, group) for group in groups]
        if not is_local(self.root) and not self.is_public:
            for folder in ("", "listings", "documents"):  # list these once, before the threads need them
                self._names_in(folder)
            concurrently(self._listing, groups)
            concurrently(self._held_in, {group.snapshot for group in groups if self._listing(group) is None})
        return [self._offered(group) for group in groups]

    def is_offered(self, tag: Tag) -> bool:
        """False for a tag that was enumerated before the mirror was asked about its group, and that it lacks."""
        codes = None if self.sample is not None else self._offered(tag.group)
        return codes is None or tag.code in codes

    def list_ahead(self, tags: Tags, components: Iterable[Component]) -> None:
        """List the whole snapshots of a bucket, where that finds the stamps of `tags` in fewer requests.

        Otherwise each shard's folder costs a request, whereas one page of a listing holds 1,000 files.
        """
        if is_local(self.root) or not self._has_folders or self.sample is not None:
            return
        sizes = ((group.snapshot, len(codes), self._offered(group)) for group, codes in tags.groups)
        snapshots = {snapshot for snapshot, size, held in sizes if held is not None and 100 * size >= len(held)}
        folders = [
            f"{component}/{snapshot}"
            for component in components
            for snapshot in snapshots
            if not self.lacks(component) and not (component == "documents" and snapshot in self._held)
        ]
        concurrently(self._walk, folders)

    @property
    def _has_folders(self) -> bool:
        """Whether the mirror's folders can be listed. Over HTTP they cannot, even through fsspec's caches, unless the
        mirror is an archive."""
        return self.root.startswith(("zip://", "tar://")) or not any(map(is_http, self.root.split("::")))

    def _offered(self, group: Group) -> Array | None:
        if self.is_public:  # skip the public listings, which only enumerate every possible tag
            return None
        codes = self._listing(group)
        if codes is None and (held := self._held_in(group.snapshot)) is not None:
            return held.get(group, _codes([], group))
        return codes

    def _listing(self, group: Group) -> Array | None:
        """The sorted codes on a group's listing, or None where it has no listing."""
        if group not in self._listings:
            tags = None if self._is_absent(group.listing) else _read_tags(self.storage, join(self.root, group.listing))
            codes = self._listings[group] = None if tags is None else _codes(tags, group)
            if codes is not None and not len(codes):
                warn(f"{redact_url(join(self.root, group.listing))} lists none of its files, so none is read.")
        return self._listings[group]

    def _held_in(self, snapshot: str) -> dict[Group, Array] | None:
        """The codes of the documents files that are there, or None if the mirror's folders cannot be listed."""
        if snapshot not in self._held:
            names = self._walk(f"documents/{snapshot}")
            tags = {tag for name in names or () if (tag := Tag.find(name)) and name == tag.path("documents")}
            held = {group: _codes(tags, group) for group in {tag.group for tag in tags}}
            self._held[snapshot] = None if names is None else held
        return self._held[snapshot]

    def _is_absent(self, path: str) -> bool:
        """Whether the listing of a bucket's folder shows that `path` is not there."""
        folder, _, name = path.rpartition("/")
        names = self._names_in(folder)
        return names is not None and name not in names

    def _names_in(self, folder: str) -> set[str] | None:
        """The files and folders in a bucket's folder. None for any other mirror, or if listing is forbidden."""

        def names(filesystem: Any, path: str) -> set[str]:
            filesystem.invalidate_cache()  # fsspec keeps listings for the life of the process
            try:
                return {each.rstrip("/").rpartition("/")[2] for each in filesystem.ls(path, detail=False)}
            except FileNotFoundError:
                return set()

        if is_local(self.root) or not self._has_folders:
            return None
        if folder and self._is_absent(folder):
            return set()
        if folder not in self._folders:
            self._folders[folder] = _if_listable(lambda: self.storage.ask(join(self.root, folder), names))
        return self._folders[folder]

    def _walk(self, folder: str) -> list[str] | None:
        if self._is_absent(folder):
            return []
        if not self._has_folders:
            return None
        return _if_listable(lambda: [file.name for file in self.storage.walk(self.root, folder)])


def _if_listable(question: Callable[[], T]) -> T | None:
    """The answer, or None from a bucket that allows reading and forbids listing."""
    try:
        return question()
    except Unreachable:
        raise
    except NetworkError:
        return None


def _codes(tags: Iterable[Tag], group: Group) -> Array:
    return np.array(sorted({tag.code for tag in tags if tag.group == group}), np.uint16)


def _read_list(storage: Storage, url: str) -> str | None:
    """The text of a list. One on the Hub is cached on disk under its hash, so that it is fetched only once."""

    def read() -> str | None:
        content = storage.read(url)
        return None if content is None else content.decode("utf-8-sig", "replace")

    if not url.startswith("hf://"):
        return read()
    from corpora.io import shared_answers

    version = storage.version(url)
    return None if version is None else shared_answers.lasting(f"text of {url} {version.stamp}", read)


def _read_tags(storage: Storage, url: str) -> list[Tag] | None:
    """The tags of a list with one tag or URL a line, or None if there is no such list."""
    text = _read_list(storage, url)
    if text is None:
        return None
    tags = []
    for number, line in enumerate(text.splitlines(), 1):
        if tag := Tag.find(line):
            tags.append(tag)
        elif line.strip():
            raise DataError(
                f"{redact_url(url)}, line {number}: expected a tag such as 2023-06/0000/en_head, but found "
                f"{line[:48]!r}. Fetch the list again, or remove it."
            )
    return tags
