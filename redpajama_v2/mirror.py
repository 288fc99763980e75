"""Where the files are, which tags exist there, and which files are known to be missing."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from corpora.errors import DataError, warn
from corpora.io.locations import File, is_local, join, shown
from corpora.io.storage import Storage
from corpora.ragged import Array
from redpajama_v2 import catalog
from redpajama_v2.catalog import MISSING_LISTS, Component, Group, Tag

SAMPLE_LISTING = "sample_listings.txt"


@dataclass(frozen=True)
class Mirror:
    """A copy of the public layout, or the public location itself."""

    storage: Storage
    root: str
    lists_root: str
    """Where `urls/` is: the Hub repository for the public location, and else the mirror itself."""
    has_listings: bool = True
    """The public listings hold nothing but the enumeration, so they are not fetched."""
    sample: tuple[Tag, ...] | None = None
    _listings: dict[Group, Array | None] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def locate(cls, storage: Storage, data_dir: str | None, *, sample: bool, revision: str | None) -> "Mirror":
        """The mirror at `data_dir`, or else the public location. With `sample`, the sample that it holds."""
        if data_dir is None:
            from huggingface_hub import hf_hub_url

            home = hf_hub_url(catalog.HUB_ID, "urls", repo_type="dataset", revision=revision).removesuffix("/urls")
        elif is_local(data_dir) and not os.path.isdir(data_dir):
            raise DataError(f"{data_dir} is not a folder. Give data_dir the folder that holds documents/.")
        else:
            home = data_dir
        if not sample:
            return cls(storage, data_dir or catalog.PUBLIC_URL, home, has_listings=data_dir is not None)
        for root in (join(home, "sample"), home):
            if (tags := _read_tags(storage, join(root, SAMPLE_LISTING))) is not None:
                return cls(storage, root, home, sample=tuple(tags))
        raise DataError(
            f"{shown(home)} has no sample/{SAMPLE_LISTING}. Copy the sample/ folder of {catalog.HUB_ID} there, "
            'or read the mirror under the name "default".'
        )

    def file(self, component: Component, tag: Tag) -> File:
        path = tag.path(component)
        return File(path, join(self.root, path))

    def lacks(self, component: Component) -> bool:
        """Whether this is a local mirror that was made without `component`."""
        return is_local(self.root) and not os.path.isdir(join(self.root, component))

    def is_missing(self, component: Component, tag: Tag) -> bool:
        """Whether the published lists say that this file is absent or broken."""
        return tag in self.missing.get(component, ())

    @cached_property
    def missing(self) -> dict[Component, frozenset[Tag]]:
        urls = {component: join(self.lists_root, path) for component, path in MISSING_LISTS.items()}
        return {component: frozenset(_read_tags(self.storage, url) or ()) for component, url in urls.items()}

    def offered(self, groups: Sequence[Group]) -> list[Array | None]:
        """The sorted codes of the tags that each group has here, or None where they can only be enumerated."""
        if self.sample is not None:
            return [_codes(self.sample, group) for group in groups]
        if not is_local(self.root):
            with ThreadPoolExecutor(8) as pool:
                return list(pool.map(self.listing, groups))
        listings = [self.listing(group) for group in groups]
        unlisted = {group.snapshot for group, codes in zip(groups, listings, strict=True) if codes is None}
        held: dict[Group, list[int]] = {}
        for tag in (tag for snapshot in unlisted for tag in self._held(snapshot)):
            held.setdefault(tag.group, []).append(tag.code)
        return [
            np.array(sorted(held.get(group, [])), np.uint16) if codes is None else codes
            for group, codes in zip(groups, listings, strict=True)
        ]

    def is_offered(self, tag: Tag) -> bool:
        """False for a tag that was enumerated before its group's listing was read, and is not on it."""
        codes = None if self.sample is not None else self.listing(tag.group)
        return codes is None or tag.code in codes

    def listing(self, group: Group) -> Array | None:
        """The sorted codes on a group's listing, or None where it has no listing."""
        if group not in self._listings:
            tags = _read_tags(self.storage, join(self.root, group.listing)) if self.has_listings else None
            codes = self._listings[group] = None if tags is None else _codes(tags, group)
            if codes is not None and not len(codes):
                warn(f"{shown(join(self.root, group.listing))} lists none of its files, so none is read.")
        return self._listings[group]

    def _held(self, snapshot: str) -> set[Tag]:
        names = [file.name for file in self.storage.walk(self.root, f"documents/{snapshot}")]
        return {tag for name in names if (tag := Tag.find(name)) and name == tag.path("documents")}


def _codes(tags: Iterable[Tag], group: Group) -> Array:
    return np.array(sorted({tag.code for tag in tags if tag.group == group}), np.uint16)


def _read_tags(storage: Storage, url: str) -> list[Tag] | None:
    """The tags of a list with one tag or URL a line, or None if there is no such list."""
    content = storage.read(url)
    if content is None:
        return None
    tags = []
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        if tag := Tag.find(line):
            tags.append(tag)
        elif line.strip():
            raise DataError(
                f"{shown(url)}, line {number}: expected a tag such as 2023-06/0000/en_head, but found {line[:48]!r}. "
                "Fetch the list again, or remove it."
            )
    return tags
