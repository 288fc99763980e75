"""Which files the patterns of a version 1 build stand for. Stored builds depend on these rules, so never change them.

Unlike `resolve_splits`, they pass over tars, keep `config.json` and other programs' work files, and look for splits
only in a `data_dir` that comes without `data_files`.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from corpora.io.formats import is_data_file
from corpora.io.locations import File
from corpora.io.names import relative_names
from corpora.io.patterns import match_pattern, split_patterns
from corpora.io.splits import in_usual_order
from corpora.io.storage import Storage

_SPLIT_WORDS = {"train": "train", "test": "test", **dict.fromkeys(("validation", "valid", "val", "dev"), "validation")}


def is_data_in_version_1(path: str) -> bool:
    return is_data_file(path) or os.path.basename(path) == "config.json"


def resolve_version_1_splits(
    storage: Storage,
    data_files: Any,
    data_dir: str | None,
    *,
    wanted: Callable[[str], bool],
    is_output: Callable[[str], bool] | None,
) -> dict[str, list[File]]:
    """It takes the arguments of `resolve_splits`."""
    sizes = {
        split: {
            file.url: file.size
            for pattern in patterns
            for file in match_pattern(storage, pattern, wanted, is_output, keep_work_files=True).data
        }
        for split, patterns in split_patterns(data_files, data_dir).items()
    }
    names = relative_names(url for each in sizes.values() for url in each)
    splits = {split: [File(names[url], url, size) for url, size in each.items()] for split, each in sizes.items()}
    return _by_split_words(splits["train"]) if data_files is None else splits


def _by_split_words(files: list[File]) -> dict[str, list[File]]:
    """All files are in train, unless some are named train and each one's path names exactly one split."""
    splits: dict[str, list[File]] = defaultdict(list)
    for file in files:
        told = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", file.name.lower()) if word in _SPLIT_WORDS}
        if len(told) != 1:
            return {"train": files}
        splits[told.pop()].append(file)
    return {split: splits[split] for split in in_usual_order(splits)} if "train" in splits else {"train": files}
