"""From `data_files` and `data_dir` to the files of each split.

`datasets` refuses a folder and takes `b[1].jsonl` for a pattern, so we resolve them ourselves.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

from corpora.core.errors import DataError, OptionError, first_few, warn
from corpora.core.redaction import redact_url
from corpora.io.folders import splits_in_folder, without_work_files
from corpora.io.globs import expand_local, expand_remote, is_hidden, look_up_addresses
from corpora.io.locations import File, absolute, is_http, is_local, join
from corpora.io.names import relative_names
from corpora.io.splits import in_usual_order, training_split
from corpora.io.storage import MISSING_FILE, Storage

Patterns = dict[str, list[str]]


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
            # Only the types are shown, since an address may hold a password.
            wrong = [type(item).__name__ for item in items if not isinstance(item, str | os.PathLike)]
            found = f"a value of type {wrong[0]}" if wrong else "an empty one"
            raise OptionError(f"data_files takes a path, a pattern or a URL, or a list of them, but it has {found}.")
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
    hidden, are no work files of other programs, and whose path is `wanted`; a warning names the others. What the
    caller itself writes, `is_output`, is as if it were not there.

    Unless `data_files` is a mapping of splits, all files are in train. The exception is a folder whose files all tell
    their split: it gives those splits.
    """
    found: dict[str, list[File]] = defaultdict(list)
    patterns_by_split = split_patterns(data_files, data_dir)
    look_up_addresses(storage, (pattern for patterns in patterns_by_split.values() for pattern in patterns))
    for split, patterns in patterns_by_split.items():
        for pattern in patterns:
            matches = match_pattern(storage, pattern, wanted, is_output)
            if matches.is_folder and not isinstance(data_files, Mapping):
                for told, files in splits_in_folder(storage, matches.found, matches.data).items():
                    found[told] += files
            elif matches.data:
                found[split] += matches.data
        if not (split in found if isinstance(data_files, Mapping) else found):
            raise OptionError(f"{redact_url(patterns[0])} holds only the files to be written. Choose another --out.")
    names = relative_names(dict.fromkeys(file.url for files in found.values() for file in files))
    splits = {}
    for split in found if isinstance(data_files, Mapping) else in_usual_order(found):
        splits[split] = list({file.url: file._replace(name=names[file.url]) for file in found[split]}.values())
        if repeats := len(found[split]) - len(splits[split]):
            warn(f"The split {split!r} names some files more than once ({repeats:,} repeats). Each is read once.")
    return splits


def resolve_files(storage: Storage, patterns: Any, *, wanted: Callable[[str], bool] = bool) -> list[File]:
    """The files of one pattern or a list of them, to train on. Of a folder that holds splits, only train is taken."""
    splits = resolve_splits(storage, patterns, wanted=wanted)
    return training_split(split_patterns(patterns)["train"], splits)


def _anchored(pattern: str, data_dir: str | None) -> str:
    is_relative = is_local(pattern) and not os.path.isabs(os.path.expanduser(pattern))
    return absolute(join(data_dir, pattern) if data_dir and is_relative else pattern)


class _Matches(NamedTuple):
    found: list[File]
    data: list[File]
    """Those of `found` that are to be read, sorted."""
    is_folder: bool
    """The pattern is the plain path of one folder, and the files are named from there."""


def match_pattern(
    storage: Storage,
    pattern: str,
    wanted: Callable[[str], bool],
    is_output: Callable[[str], bool] | None,
    *,
    keep_work_files: bool = False,
) -> _Matches:
    """The files of one absolute pattern, by the rules that `resolve_splits` describes."""
    sizes, folders = expand_local(pattern) if is_local(pattern) else expand_remote(storage, pattern)
    names = relative_names(sizes)
    named = [File(names[url], url, size) for url, size in sizes.items()]
    # The files that a pattern names are data. Those in a folder, or behind `folder/*`, have to be sifted.
    if pattern not in sizes and pattern.partition("::")[0].endswith(("/*", f"{os.sep}*")):
        named, contents = [], [named]
    else:
        contents = [[file for file in storage.walk(folder) if not is_hidden(file.name)] for folder in folders]
    if is_output and is_local(pattern):
        named, *contents = ([file for file in files if not is_output(file.url)] for files in (named, *contents))
        if is_output(pattern) and not (named or any(contents)):  # a shell's `data/*` names the output on a second run
            return _Matches([], [], is_folder=False)
    found = named + [file for files in contents for file in files]
    sifted = (file for files in contents for file in (files if keep_work_files else without_work_files(storage, files)))
    data = {file.url: file for file in (*named, *(file for file in sifted if wanted(file.url.partition("::")[0])))}
    _report_left_out(pattern, [file.url for file in found], data.keys())
    return _Matches(found, [data[url] for url in sorted(data)], is_folder=folders == [pattern])


def _report_left_out(pattern: str, found: list[str], taken: Set[str]) -> None:
    """Warn about the files that were found and not taken. If none was taken, that is an error."""
    left_out = [url for url in found if url not in taken]
    names = relative_names(found) if left_out else {}
    others = sorted(names[url] for url in left_out)
    listed = first_few(others)
    if not taken:
        cause = f"holds no data file of a known format, only {listed}" if others else "matches no file"
        remedy = "HTTP has no listings, so give each file's address" if is_http(pattern) else "Check the path"
        raise DataError(f"{redact_url(pattern)} {cause}. {remedy}.", MISSING_FILE)
    if others:
        warn(f"{redact_url(pattern)} also holds {listed}, not read as data. A pattern such as *.ext says what to read.")
