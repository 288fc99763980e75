"""What C4 and the Pile share: numbered files of JSON Lines, each of which is a unit."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from corpora.core.errors import OptionError, warn
from corpora.core.options import option, require_positive
from corpora.io.locations import File, is_http
from corpora.sources.hub import HubSource


class Published(NamedTuple):
    """One split as it is published."""

    layout: str
    num_shards: int
    num_bytes: float


@dataclass(frozen=True, kw_only=True)
class ShardedSource(HubSource[File]):
    """`num_shards` and `shards` apply to each split, and a split that has none of the chosen shards is not offered."""

    num_shards: int | None = option(None, "Only the first N shards of each split or snapshot.")
    shards: tuple[int, ...] | None = option(None, "Only the shards with these numbers.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(num_shards=self.num_shards)
        if self.shards is None:
            return
        if self.num_shards is not None:
            raise OptionError("num_shards and shards both choose the shards. Give one of them.")
        count = self._published["train"].num_shards
        if not self.shards or min(self.shards) < 0 or (max(self.shards) >= count and not self._is_listed_mirror):
            raise OptionError(f"shards must list numbers from 0 to {count - 1}, but it is {list(self.shards)}.")
        object.__setattr__(self, "shards", tuple(sorted(set(self.shards))))

    @property
    @abstractmethod
    def _published(self) -> dict[str, Published]:
        """How each split is published."""

    def splits(self) -> Sequence[str]:
        if self.data_dir is None:  # known without asking, so that too large a selection is refused at once
            return [split for split in self._published if self._chosen(split)]
        if splits := [split for split in self._published if self.units(split)]:
            return splits
        raise self.nothing_found(self._first_name("train"))

    def units(self, split: str) -> Sequence[File]:
        if split not in self._units:
            has_listings = self.data_dir is None or self._is_listed_mirror
            self._units[split] = self._find(split) if has_listings else self._enumerate(split)
        return self._units[split]

    def files(self, unit: File) -> Sequence[File]:
        return [unit]

    def remote_bytes(self, split: str) -> int:
        if self._is_listed_mirror:
            return 0 if self.is_local else sum(file.size or 0 for file in self.units(split))
        published = self._published[split]
        return round(published.num_bytes * len(self._chosen(split)) / published.num_shards)

    @property
    def _is_listed_mirror(self) -> bool:
        return self.data_dir is not None and not is_http(self.data_dir)

    @cached_property
    def _units(self) -> dict[str, list[File]]:
        return {}

    def _select(self, indices: Iterable[int]) -> list[int]:
        if self.shards:
            return sorted(set(indices).intersection(self.shards))
        return [index for index in indices if self.num_shards is None or index < self.num_shards]

    def _chosen(self, split: str) -> list[int]:
        """The numbers of a split's published shards that `num_shards` or `shards` selects."""
        return self._select(range(self._published[split].num_shards))

    def _first_name(self, split: str) -> str:
        """The name of the first selected shard, which messages give as an example."""
        return self._name(split, self.shards[0] if self.shards else 0)

    def _name(self, split: str, index: int) -> str:
        return self._published[split].layout.format(index=index, count=self._published[split].num_shards)

    def _find(self, split: str) -> list[File]:
        if self.data_dir is None and self._published[split].layout.startswith("multilingual/"):
            # All of mC4's languages share a folder, whose listing takes 60 requests. So ask for the files by name.
            names = [self._name(split, index) for index in self._chosen(split)]
            if len(files := self.on_hub(names)) == len(names):
                return files
        held = self.find(self._published[split].layout)
        files = [held[index] for index in self._select(held)]
        if not files and self.data_dir is None:
            raise self.nothing_found(self._first_name(split))
        if held and self.shards:
            asked = self.shards if split == "train" else self._chosen(split)
            if absent := [index for index in asked if index not in held]:
                warn(f"{self.place} lacks the shards {absent} of {split}. The rest of the selection is read.")
        return files

    def _enumerate(self, split: str) -> list[File]:
        """Work out the files of an HTTP mirror, which cannot be listed.

        It is assumed to hold all of train, and all of another split if it holds that split's first file.
        """
        files = [self.file(self._name(split, index)) for index in self._chosen(split)]
        is_absent = split != "train" and files and self.storage.size(files[0].url) is None
        return [] if is_absent else files
