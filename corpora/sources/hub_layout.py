"""From a config of a dataset's card to the files of each split, by the rules of `datasets`.

`datasets` itself is not used, since it also lists the card's first config, which for FineWeb is every crawl.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

from corpora.core.errors import DataError, OptionError, first_few, warn
from corpora.io.archives import is_data_or_archive
from corpora.io.dataset_card import CardConfig
from corpora.io.formats import format_of
from corpora.io.locations import File
from corpora.io.repository import RepositoryFiles, is_glob
from corpora.io.rows import Format
from corpora.io.splits import HUB_SHARDS, splits_in_repository
from corpora.io.storage import MISSING_FILE
from corpora.token_files.manifest import describes_build

_FORMATS_BY_PREFERENCE: tuple[Format | None, ...] = ("parquet", "json", "csv", "tsv", "arrow", None, "text")
"""Which format wins if a split has as many files of one as of another. None stands for tar archives."""
_DOCUMENTATION = re.compile(r"(readme|licen[cs]e|requirements)\.txt|.*\.(md|rst)", re.IGNORECASE)

Splits = dict[str, list[File]]


def config_files(repository: RepositoryFiles, config: CardConfig, is_wanted: Callable[[File], bool]) -> Splits:
    """The data files of each split of a config, in order. A split without any is left out."""
    if config.patterns is None:
        return _inferred_splits(repository, _path(repository, config.folder, ""), is_wanted)
    splits: Splits = {}
    for split, patterns in config.patterns.items():
        paths = [_path(repository, config.folder, pattern) for pattern in patterns]
        files: list[File] = []
        for path, matches in zip(paths, repository.matching(paths), strict=True):
            found = list(filter(is_wanted, matches))
            # A glob such as `data/*` may match anything, while a path or `*.jsonl` says what is data.
            is_vague = is_glob(path) and format_of(path) is None
            data = _in_commonest_format(repository, filter(_is_data, found)) if is_vague else found
            if not data:
                warn(f"{repository.place} has no data file for {path}, which its card gives for the split {split}.")
            files += data
        if files:
            splits[split] = list(dict.fromkeys(files))
    if not splits:
        raise _no_data(repository, f"for the config {config.name!r}")
    return splits


def refuse_config_of_script(repository: RepositoryFiles, config: str) -> None:
    """For a config that the card lacks. In a repository with a loading script, only the script knows the configs."""
    if script := _loading_script(repository, repository.listing("", recursive=False)):
        raise _needs_script(repository, script, f"nothing else says which files the config {config!r} has")


def _inferred_splits(repository: RepositoryFiles, folder: str, is_wanted: Callable[[File], bool]) -> Splits:
    """The splits that the names of the files tell. Most repositories follow the first glob, which lists one folder."""
    prefix = f"{folder}/" if folder else ""
    found: dict[str, File] = {}
    for pattern in (HUB_SHARDS, "**"):
        (matches,) = repository.matching([prefix + pattern])
        if found := {file.name.removeprefix(prefix): file for file in matches if _is_data(file) and is_wanted(file)}:
            break
    if not found:
        raise _no_data(repository, f"in {folder}" if folder else "", matches)
    script = _loading_script(repository, matches)
    if script and all(format_of(name) == "text" for name in found):
        # These are usually the script's lists of addresses or labels, as in RedPajama-Data-1T, and not documents.
        raise _needs_script(repository, script, f"only text files beside it: {_listed(list(found.values()))}")
    names = splits_in_repository(found)
    splits = {split: _in_commonest_format(repository, map(found.__getitem__, each)) for split, each in names.items()}
    formats = {format_of(files[0].name) for files in splits.values()}
    told = {name for each in names.values() for name in each}
    if untold := [file for name, file in found.items() if name not in told and format_of(name) in formats]:
        warn(f"{repository.place} also holds {_listed(untold)}, not read, since the names tell no split.")
    if script:
        warn(f"The loading script {script} of {repository.place} is not run. Its data files are read as they are.")
    return splits


def _path(repository: RepositoryFiles, folder: str, pattern: str) -> str:
    """A card's pattern as a path from the top of the repository, which it must not leave."""
    path = posixpath.normpath(f"./{folder}/{pattern}")
    if "://" in folder + pattern or "::" in path or "\\" in path or path.partition("/")[0] == "..":
        raise OptionError(
            f"The card of {repository.place} names {posixpath.join(folder, pattern)!r}, which is not a path in the "
            "repository. To read those files, give them as the source."
        )
    return "" if path == "." else path


def _is_data(file: File) -> bool:
    is_described = describes_build(file.name) or _DOCUMENTATION.fullmatch(posixpath.basename(file.name))
    return is_data_or_archive(file.name) and not is_described


def _in_commonest_format(repository: RepositoryFiles, found: Iterable[File]) -> list[File]:
    """Files in another format are side files, or the same rows again. A warning names them."""
    files = list(found)
    counts = Counter(format_of(file.name) for file in files)
    commonest = max(_FORMATS_BY_PREFERENCE, key=counts.__getitem__)
    if others := [file for file in files if format_of(file.name) != commonest]:
        warn(f"{repository.place} also holds {_listed(others)}, not read, since its data is {commonest or 'in tars'}.")
    return [file for file in files if format_of(file.name) == commonest]


def _no_data(repository: RepositoryFiles, where: str, found: Sequence[File] = ()) -> Exception:
    found = found or repository.listing("", recursive=False)
    if scripts := [file.name for file in found if file.name.endswith(".py") and "/" not in file.name]:
        return _needs_script(repository, _loading_script(repository, found) or scripts[0], "no data files")
    holds = f"It holds {_listed(found)}" if found else "It is empty, or does not exist"
    return DataError(
        f"{repository.place} has no data files{where and ' '}{where}. {holds}. The formats that can be read are "
        "Parquet, Arrow, JSON, CSV, TSV and text, plain, compressed or in tars. Check the revision or data_dir.",
        MISSING_FILE,
    )


def _loading_script(repository: RepositoryFiles, files: Sequence[File]) -> str | None:
    """As in `datasets`, it has the repository's name. Other Python files are tools that lie beside the data."""
    name = f"{PurePath(repository.place).name}.py".lower()
    return next((file.name for file in files if file.name.lower() == name), None)


def _needs_script(repository: RepositoryFiles, script: str, cause: str) -> OptionError:
    return OptionError(
        f"{repository.place} has a loading script, {script}, and {cause}. Scripts are never run. Give the files that "
        "it reads as the source, by their paths or addresses, or look for a copy of the dataset in Parquet."
    )


def _listed(files: Sequence[File]) -> str:
    return first_few([file.name for file in files])
