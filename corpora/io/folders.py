"""Which of a folder's files are its data, and in which splits, by the habits of the programs that write folders.

Every `File` here is named by its path below the folder that the user gave.
"""

import posixpath
import re
from collections.abc import Container, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

import msgspec

from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.io.compression import split_compression
from corpora.io.locations import File
from corpora.io.splits import in_usual_order, splits_by_name
from corpora.io.storage import MISSING_FILE, Storage
from corpora.io.tars import is_tar_name

Record = TypeVar("Record", bound=msgspec.Struct)

_MAP_RESULT = re.compile(r"cache-(?P<hash>[0-9a-f]+)(_\d+_of_\d+)?\.arrow")
_FINGERPRINT_DIGITS = 16
_DROP_LIST_FILE = re.compile(r"(.*?/)?(?:dedup\.json|files\.json|(?:drop|clusters)/part-\d+\.parquet)")


class _SavedFile(msgspec.Struct):
    filename: str


class _SavedDataset(msgspec.Struct):
    """`state.json`, which `Dataset.save_to_disk` writes."""

    files: list[_SavedFile] = msgspec.field(name="_data_files")


class _SavedSplits(msgspec.Struct):
    """`dataset_dict.json`, which `DatasetDict.save_to_disk` writes. Each split has a folder of its name."""

    splits: list[str]


def is_work_file(name: str, other_names: Container[str] = ()) -> bool:
    """Whether a path is that of another program's work file. `other_names` are the folder's files, if they are known.

    That is any file or folder whose name starts with an underscore, as in pyarrow (Spark's `_temporary`, `__MACOSX`),
    and a result of `map` in `datasets`, which is named by a full fingerprint or lies beside a `dataset_info.json`.
    """
    if "/_" in f"/{name}":
        return True
    if result := _MAP_RESULT.fullmatch(posixpath.basename(name)):
        return f"{_folder_of(name)}dataset_info.json" in other_names or len(result["hash"]) == _FINGERPRINT_DIGITS
    return False


def without_work_files(storage: Storage, files: Sequence[File]) -> list[File]:
    """Leave out the files that would often give a folder's documents again.

    Those are work files, a tar beside the folder that it unpacks to, and what a saved dataset does not list as its own.
    A drop list's files go too, since it may be kept among the data that it describes.
    """
    names = {file.name for file in files}
    files = [file for file in files if not is_work_file(file.name, names)]
    unwanted = _unpacked_tars(names) | _drop_list_files(names)
    for folder, record in _records(storage, files, "dataset_dict.json", _SavedSplits).items():
        own = tuple(f"{folder}{split}/" for split in record.splits)
        states = (name for name in names if name.startswith(folder) and name.endswith("/state.json"))
        stale = tuple(name.removesuffix("state.json") for name in states if not name.startswith(own))
        unwanted.update(name for name in names if name.startswith(stale))
    files = [file for file in files if file.name not in unwanted]
    listed = _listed_by_saved_datasets(storage, files)
    return [file for file in files if file.name in listed.get(_folder_of(file.name), [file.name])]


def splits_in_folder(storage: Storage, found: Sequence[File], data: Sequence[File]) -> dict[str, list[File]]:
    """The `data` among the files `found` in a folder, by split. Unless all tell their split, all are in train."""
    by_name = {file.name: file for file in data}
    saved = _records(storage, found, "dataset_dict.json", _SavedSplits)
    # A saved DatasetDict names its own splits, which need not be keywords: IMDB has `unsupervised` beside `test`.
    own = {f"{folder}{split}/": split for folder, record in saved.items() for split in record.splits}
    splits: dict[str, list[str]] = {}
    if all(_folder_of(name) in own for name in by_name):
        for name in by_name:
            splits.setdefault(own[_folder_of(name)], []).append(name)
    else:
        splits = splits_by_name(by_name) or {"train": list(by_name)}
    return {split: [by_name[name] for name in splits[split]] for split in in_usual_order(splits)}


def _unpacked_tars(names: set[str]) -> set[str]:
    """Each `notes.tar.gz` that lies beside a folder `notes`."""
    tars = {name: split_compression(name)[0][: -len(".tar")] for name in names if is_tar_name(name)}
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents} if tars else set()
    return {name for name, folder in tars.items() if folder in folders}


def _drop_list_files(names: set[str]) -> set[str]:
    matches = [match for name in names if (match := _DROP_LIST_FILE.fullmatch(name))]
    marks = ("dedup.json", "drop/part-00000.parquet")
    return {match[0] for match in matches if all(f"{match[1] or ''}{mark}" in names for mark in marks)}


def _listed_by_saved_datasets(storage: Storage, files: Sequence[File]) -> dict[str, set[str]]:
    """For each folder that holds a saved dataset, the files that its `state.json` lists. All must be there."""
    urls, listed = {file.name: file.url for file in files}, {}
    for folder, record in _records(storage, files, "state.json", _SavedDataset).items():
        listed[folder] = {folder + each.filename for each in record.files}
        if missing := sorted(listed[folder] - urls.keys()):
            raise DataError(
                f"{redact_url(urls[folder + 'state.json'])} lists {posixpath.basename(missing[0])}, which is not "
                "there. Copy the rest of the saved dataset, or name what is there with a glob such as data-*.arrow.",
                MISSING_FILE,
            )
    return listed


def _records(storage: Storage, files: Sequence[File], name: str, kind: type[Record]) -> dict[str, Record]:
    """The content of each file called `name`, by its folder. Another program's file of that name is passed over."""
    records = {}
    for file in files:
        if posixpath.basename(file.name) == name:
            try:
                records[_folder_of(file.name)] = msgspec.json.decode(storage.read(file.url) or b"", type=kind)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
    return records


def _folder_of(name: str) -> str:
    """With its final slash, or empty for a file at the top."""
    return name[: name.rfind("/") + 1]
