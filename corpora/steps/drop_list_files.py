"""Which file of a drop list each file of a source is. Names depend on the selection, so content decides."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

from corpora.core.documents import Documents
from corpora.core.errors import OptionError
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.io.fingerprints import place_of, remote_version, sha256_of_input
from corpora.io.locations import File
from corpora.sources.base import Source
from corpora.steps.drop_list import DropList, ListedFile

_HASHING_THREADS = 4


class NotCovered(OptionError):
    """Some files of a split are not among those that a drop list was made from."""


class FileRun(NamedTuple):
    """Documents that follow each other in a batch, and whose `doc_id`s start alike."""

    file: str
    """The name of the input file that holds them, or the id of their shard."""
    member: str
    """If that file is an archive, the rest of their name, such as `/2023/a.jsonl`. Otherwise it is empty."""
    id_prefix: str
    num_documents: int


def file_runs(documents: Documents, has_shard_ids: bool) -> Iterator[FileRun]:
    if has_shard_ids:  # a batch comes from one unit, which is one shard
        yield FileRun(documents.files[0], "", documents.files[0], documents.size)
        return
    names = documents.urls
    for name, run in groupby(documents.files):
        size = len(list(run))
        if documents.shard is not None:
            yield FileRun(documents.shard, "", name, size)
        elif name in names:
            yield FileRun(name, "", name, size)
        else:
            archive = max((each for each in names if name.startswith((f"{each}/", f"{each}#"))), key=len)
            yield FileRun(archive, name.removeprefix(archive), name, size)


def stored_rows(documents: Documents) -> Array:
    """The documents' rows in the files that `file_runs` names."""
    return documents.rows if documents.shard_rows is None else documents.shard_rows


def match_shards(drop_list: DropList, source: Source[Any], split: str) -> dict[str, ListedFile]:
    """The entry of each shard, by its id."""
    listed = {file.name: file for file in drop_list.files if file.sha256 is None}
    ids = [source.shard_id(unit) for unit in source.units(split)]
    if outside := [shard for shard in ids if shard not in listed]:
        raise OptionError(
            f"The drop list {drop_list.folder} does not cover {len(outside):,} of the {len(ids):,} selected shards, "
            f"such as {outside[0]}. Narrow the selection, or make a drop list for all of it."
        )
    return {shard: listed[shard] for shard in ids}


def match_files(
    drop_list: DropList, source: Source[Any], split: str, is_read_alike: Callable[[ListedFile], bool]
) -> dict[str, ListedFile]:
    """The entry of each file, by its URL. A file that does not exist has none, and its reader will say so."""
    files = source.storage.stamped(dict.fromkeys(file for unit in source.units(split) for file in source.files(unit)))
    files = [file for file in files if file.stamp is not None]
    by_content: dict[str | None, list[ListedFile]] = defaultdict(list)
    for entry in drop_list.files:
        if entry.sha256:
            by_content[entry.sha256].append(entry)
    by_version = {entry.remote_version: entry.sha256 for entry in drop_list.files if entry.remote_version}
    sizes = {entry.size for entry in drop_list.files if entry.sha256}

    def content_of(file: File) -> str | None:
        if (version := remote_version(file)) in by_version:
            return by_version[version]
        may_be_listed = file.size is None or None in sizes or file.size in sizes
        return sha256_of_input(source.storage, file) if may_be_listed else None

    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        contents = list(pool.map(content_of, files))
    alike: dict[str | None, list[File]] = defaultdict(list)
    for file, content in zip(files, contents, strict=True):
        alike[content if content in by_content else None].append(file)
    if outside := alike.get(None):
        raise _not_covered(drop_list, outside, len(files), split, source)
    matches: dict[str, ListedFile] = {}
    for content, copies in alike.items():
        entries = list(filter(is_read_alike, by_content[content])) or by_content[content]
        matches.update(zip((file.url for file in copies), _tell_apart(copies, entries, drop_list), strict=True))
    return matches


def _tell_apart(copies: Sequence[File], entries: Sequence[ListedFile], drop_list: DropList) -> list[ListedFile]:
    """The entry of each of some files that have the same content. Only the first of them keeps its documents."""
    if len(copies) == len(entries) == 1:
        return list(entries)
    if copies[0].size == 0 or (len(copies) <= len(entries) and not any(entry.groups for entry in entries)):
        return [entries[0]] * len(copies)
    by_place = {entry.place: entry for entry in entries}
    by_name: dict[str, list[ListedFile]] = defaultdict(list)
    for entry in entries:
        by_name[entry.name].append(entry)
    is_same_selection = sorted(file.name for file in copies) == sorted(entry.name for entry in entries)

    def candidates(file: File) -> list[ListedFile]:
        if (place := place_of(file)) in by_place:
            return [by_place[place]]
        # The file has moved. Its name was the end of its path then, and must be so now.
        parts = redact_url(file.url).replace("\\", "/").split("/")
        names = [file.name] if is_same_selection else ["/".join(parts[first:]) for first in range(len(parts))]
        return [entry for name in names for entry in by_name.get(name, ())]

    found: dict[int, ListedFile] = {}
    for file in copies:
        options = candidates(file)
        if len(options) != 1 or id(options[0]) in found:
            names = ", ".join(entry.name for entry in entries[:5])
            raise OptionError(
                f"The drop list {drop_list.folder} cannot tell which of its files {redact_url(file.url)} is: it has "
                f"the same bytes as {names}, and identical files have been moved or added since. Put them back, or "
                "run `corpora dedup` again."
            )
        found[id(options[0])] = options[0]
    return list(found.values())


def _not_covered(drop_list: DropList, outside: list[File], total: int, split: str, source: Source[Any]) -> NotCovered:
    is_other_split = len(outside) == total and split != "train" and len(source.splits()) > 1
    hint = ' To leave out this split in load_dataset, ask for the other, as in split="train".' if is_other_split else ""
    return NotCovered(
        f"The drop list {drop_list.folder} does not cover {len(outside):,} of the {total:,} files of {split}, such as "
        f"{redact_url(outside[0].url)}: it was not among the list's files, or has changed since. Narrow the selection, "
        f"or run `corpora dedup` on all of it.{hint}"
    )
