"""Which split a file belongs to, by its name. The rules are those of `datasets`."""

import glob
import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from typing import TypeVar

from corpora.core.errors import OptionError, warn
from corpora.core.redaction import redact_url
from corpora.io.locations import is_local, join

Files = TypeVar("Files", bound=Sized)

KEYWORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLIT_OF_KEYWORD = {keyword: split for split, keywords in KEYWORDS.items() for keyword in keywords}
HUB_SHARDS = f"data/*-{'[0-9]' * 5}-of-{'[0-9]' * 5}*.*"
"""The glob of the files that `push_to_hub` writes."""
_HUB_SHARD = re.compile(r"data/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_WORD = re.compile(r"[^\W\d_]+")


def _split_of_shard(name: str) -> str | None:
    shard = _HUB_SHARD.fullmatch(name)
    return shard[1] if shard else None


def _split_of_folders(name: str) -> str | None:
    folders = name.lower().split("/")[:-1]
    exact = [folder for folder in folders if folder in _SPLIT_OF_KEYWORD]
    return next(filter(None, map(_split_of_file, exact + folders)), None)


def _split_of_file(name: str) -> str | None:
    words = _WORD.findall(name.rpartition("/")[2].lower())
    splits = {_SPLIT_OF_KEYWORD[word] for word in words if word in _SPLIT_OF_KEYWORD}
    return splits.pop() if len(splits) == 1 else None


_RULES = (_split_of_shard, _split_of_folders, _split_of_file)


def split_of(name: str) -> str | None:
    """The split that a path tells, if any. The first of these rules that applies decides:

    1. `data/<split>-00000-of-00001.*`, as `push_to_hub` writes it, with any name of a split.
    2. A folder that is called by a keyword, and else one that has a keyword in its name. The outermost counts.
    3. A keyword in the file's name.

    A name with keywords of two splits, such as `train_test.csv`, tells none.
    """
    return next(filter(None, (rule(name) for rule in _RULES)), None)


def splits_in_repository(names: Collection[str]) -> dict[str, list[str]]:
    """The paths of a dataset repository, grouped by split.

    As in `datasets`, the first rule of `split_of` that applies to any file decides for all of them, and the files that
    it says nothing about are left out. If no rule applies, all files are in train.
    """
    for rule in _RULES:
        splits: dict[str, list[str]] = {}
        for name in names:
            if split := rule(name):
                splits.setdefault(split, []).append(name)
        if splits:
            return {split: splits[split] for split in in_usual_order(sorted(splits))}
    return {"train": list(names)}


def splits_by_name(names: Iterable[str]) -> dict[str, list[str]] | None:
    """The paths below a folder, grouped by split. None unless every one of them tells its split."""
    splits: dict[str, list[str]] = {}
    untold: list[str] = []
    for name in names:
        split = split_of(name)
        (untold if split is None else splits.setdefault(split, [])).append(name)
    if not untold:
        return {split: splits[split] for split in in_usual_order(splits)} or None
    if "train" in splits and len(splits) > 1:
        held_out = next(files[0] for split, files in splits.items() if split != "train")
        warn(
            f"The name of {untold[0]} tells no split, so all the files of its folder are in train, {held_out} too. "
            "To hold some out, name the training files with a glob or a list."
        )
    return None


def in_usual_order(splits: Iterable[str]) -> list[str]:
    """Train, validation and test come first, and other splits keep their order."""
    given = list(splits)
    return [split for split in KEYWORDS if split in given] + [split for split in given if split not in KEYWORDS]


def training_split(folder: str | Sequence[str], splits: Mapping[str, Files], *, pattern: str = "**") -> Files:
    """The `train` of a folder's splits, with a warning that names the others. Without one, the folder is refused.

    `pattern` is the glob, below the folder, that the messages offer for reading all of its files.
    """
    folders = [folder] if isinstance(folder, str) else list(folder)
    place = " and ".join(map(redact_url, folders))
    globs = (join(glob.escape(each) if is_local(each) else redact_url(each), pattern) for each in folders)
    everything = " ".join(f"'{each}'" for each in globs)
    others = " and ".join(f"{split} ({len(files):,} file(s))" for split, files in splits.items() if split != "train")
    if "train" not in splits:
        raise OptionError(
            f"{place} has no train split: by their names, its files are the held-out {others}. "
            f"To use them all the same, give the glob {everything} in its place."
        )
    if others:
        warn(f"Only the train split of {place} is read. Left out: {others}. To read all, give the glob {everything}.")
    return splits["train"]
