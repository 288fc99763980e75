"""From `data_files` and `data_dir` to the files of each split.

`datasets` refuses a folder, takes `b[1].jsonl` for a pattern and passes over `__x/`, so we resolve them ourselves.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from corpora.errors import DataError, OptionError, warn
from corpora.io.globs import Sizes, expand_local, expand_remote, is_hidden
from corpora.io.locations import File, absolute, is_http, is_local, join, shown
from corpora.io.names import relative_names
from corpora.io.storage import MISSING_FILE, Storage

Patterns = dict[str, list[str]]

_SPLIT_WORDS = {"train": "train", "test": "test", **dict.fromkeys(("validation", "valid", "val", "dev"), "validation")}


def split_patterns(data_files: Any, data_dir: str | None = None) -> Patterns:
    """The absolute paths, globs and URLs of each split. It touches no file, and its result is a valid `data_files`.

    `data_files` is one of them, a list, or a mapping of splits to either. Relative ones start at `data_dir`.
    """
    if data_files is None and data_dir is None:
        raise OptionError('Say which files to read, as in data_files="corpus/*.jsonl" or data_dir="corpus".')
    given = data_files if isinstance(data_files, Mapping) else {"train": data_dir if data_files is None else data_files}
    patterns: Patterns = {}
    for split, value in given.items():
        items: list[Any] = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        items = sorted(items, key=str) if isinstance(value, Set) else items  # whose order differs from run to run
        if not items or not all(item and isinstance(item, str | os.PathLike) for item in items):
            raise OptionError(f"data_files takes a path, a pattern or a URL, or a list of them, but it has {value!r}.")
        patterns[str(split)] = [_anchored(os.fspath(item), None if data_files is None else data_dir) for item in items]
    if not patterns:
        raise OptionError("data_files names no split.")
    return patterns


def resolve_splits(
    storage: Storage,
    data_files: Any,
    data_dir: str | None = None,
    *,
    wanted: Callable[[str], bool] = bool,
    is_output: Callable[[str], bool] | None = None,
) -> dict[str, list[File]]:
    """The files of each split, with their sizes, named from the folder that they all share.

    Patterns keep their order, and the matches of each are sorted. A path that exists is never read as a pattern, and
    one that matches nothing is an error. A folder, `folder/*` and `folder/**` stand for the files there that are not
    hidden and whose path is `wanted`; a warning names the others. `data_dir` alone is one training split, unless
    every file's name or folder tells its split. What the caller itself writes, `is_output`, is as if it were not there.
    """
    splits: dict[str, Sizes] = {}
    for split, patterns in split_patterns(data_files, data_dir).items():
        matches = [match for pattern in patterns for match in _matches(storage, pattern, wanted, is_output).items()]
        if not matches:
            raise OptionError(f"{patterns[0]} holds only the files that are to be written. Choose another --out.")
        splits[split] = dict(matches)
        if repeats := len(matches) - len(splits[split]):
            warn(f"The split {split!r} names some files more than once ({repeats:,} repeats). Each is read once.")
    names = relative_names(url for sizes in splits.values() for url in sizes)
    files = {split: [File(names[url], url, size) for url, size in sizes.items()] for split, sizes in splits.items()}
    return splits_told_by_name(files["train"]) if data_files is None else files


def resolve_files(storage: Storage, patterns: Any, *, wanted: Callable[[str], bool] = bool) -> list[File]:
    """As `resolve_splits`, for one pattern or a list of them."""
    return resolve_splits(storage, {"train": patterns}, wanted=wanted)["train"]


def _anchored(pattern: str, data_dir: str | None) -> str:
    is_relative = is_local(pattern) and not os.path.isabs(os.path.expanduser(pattern))
    return absolute(join(data_dir, pattern) if data_dir and is_relative else pattern)


def _matches(
    storage: Storage, pattern: str, wanted: Callable[[str], bool], is_output: Callable[[str], bool] | None
) -> Sizes:
    files, folders = expand_local(pattern) if is_local(pattern) else expand_remote(storage, pattern)
    takes_everything = pattern not in files and pattern.partition("::")[0].endswith("/*")
    unsifted, files = (files, {}) if takes_everything else ({}, files)
    for folder in () if takes_everything else folders:
        unsifted.update((file.url, file.size) for file in storage.walk(folder) if not is_hidden(file.name))
    if is_output and is_local(pattern):
        files, unsifted = (
            {url: size for url, size in each.items() if not is_output(url)} for each in (files, unsifted)
        )
        if is_output(pattern) and not (files or unsifted):  # a shell's `data/*` names the output from the second run on
            return {}
    files.update((url, size) for url, size in unsifted.items() if wanted(url.partition("::")[0]))
    others = _passed_over(unsifted, files)
    listed = ", ".join(others[:5]) + (f" and {len(others) - 5:,} more" if len(others) > 5 else "")
    if not files:
        cause = f"holds no file of a known format, only {listed}" if others else "matches no file"
        remedy = "HTTP has no listings, so give each file's address" if is_http(pattern) else "Check the path"
        raise DataError(f"{shown(pattern)} {cause}. {remedy}.", MISSING_FILE)
    if others:
        warn(f"{shown(pattern)} also holds {listed}, not read as data. A pattern such as *.ext says what to read.")
    return dict(sorted(files.items()))


def _passed_over(found: Sizes, taken: Sizes) -> list[str]:
    """The names of the files that were found and not taken."""
    urls = [url for url in found if url not in taken]
    names = relative_names(found) if urls else {}
    return sorted(names[url] for url in urls)


def splits_told_by_name(files: list[File]) -> dict[str, list[File]]:
    splits: dict[str, list[File]] = defaultdict(list)
    for file in files:
        told = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", file.name.lower()) if word in _SPLIT_WORDS}
        splits[told.pop() if len(told) == 1 else ""].append(file)
    if "train" in splits and "" not in splits:
        return {split: splits[split] for split in ("train", "validation", "test") if split in splits}
    if "train" in splits and len(splits) > 2:
        warn(f"The name of {splits[''][0].name} tells no split, so all files are in train. data_files can name splits.")
    return {"train": files}
