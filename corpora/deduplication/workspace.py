"""A drop list's output folder: which of its files are ours, and whether what it holds answers this request."""

import os
from pathlib import Path
from typing import Any

import msgspec

from corpora.core.errors import BuildError
from corpora.core.options import differences, digest
from corpora.core.redaction import redact_url
from corpora.deduplication.corpus import Corpus
from corpora.deduplication.output import FOLDERS
from corpora.io.atomic import sha256_of
from corpora.io.locations import File, is_local
from corpora.jobs.upgrading import has_columns
from corpora.jobs.workspace import Workspace
from corpora.steps.drop_list import SUMMARY_NAME, DropList, DropListSettings
from corpora.steps.drop_list_versions import CoverageV1, DropListV1, SettingsV1, open_drop_list

_NAMES = rf"dedup\.json|files\.json|({'|'.join(FOLDERS)})/part-\d+\.parquet"
_COLUMNS_V1 = {"drop": ["shard_id", "num_rows", "rows"], "clusters": ["id", "id_int", "cluster_id", "shard_id"]}


def drop_list_workspace(out: Path) -> Workspace:
    return Workspace(out, _NAMES, FOLDERS, _finished_files, _version_1_files)


def finished_plan(out: Path, corpus: Corpus) -> dict[str, Any] | None:
    """The settings of the finished list in `out`, if there is one. Refuses one that was made from other files."""
    if not (out / SUMMARY_NAME).exists():
        return None
    found = open_drop_list(out)
    plan = plan_of(found.stored.settings if isinstance(found, DropListV1) else found.summary.settings)
    if not plan_differences(corpus, plan, plan_of(corpus.settings)) and not _has_same_inputs(found, corpus):
        raise BuildError(
            f"{out} was made from other files: their content or their place has changed. "
            "Choose another --out, or replace it with --overwrite."
        )
    return plan


def plan_of(settings: DropListSettings | SettingsV1) -> dict[str, Any]:
    return dict(msgspec.json.decode(msgspec.json.encode(settings)))


def plan_differences(corpus: Corpus, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """One line for each setting that differs. The old plan may be of version 1, finished or not."""
    if "shards" in old and "similarity" in old:
        names = {name for task in range(len(corpus.tasks)) for name in corpus.names_of(task)}
        old = new | {
            "method": "published",
            "similarity": old["similarity"],
            "sources": [new["sources"][0] | {"options": {key: old[key] for key in ("filters", "dedup") if old[key]}}],
            "names_digest": new["names_digest"] if names == set(_shards_of_version_1(old["shards"])) else "",
        }
    lines = differences(old, new)
    return ["the files or shards are others" if line.startswith("names_digest") else line for line in lines]


def is_current(out: Path, corpus: Corpus) -> bool:
    """Whether the finished list in `out` is whole, and was made from the files as they are now."""
    found = open_drop_list(out)
    stored = ((out / file.path, file.sha256) for file in found.summary.stored_files())
    return _has_same_inputs(found, corpus) and all(path.is_file() and sha256_of(path) == sha for path, sha in stored)


def _has_same_inputs(found: DropList, corpus: Corpus) -> bool:
    if not isinstance(found, DropListV1):
        return found.summary.inputs_digest == corpus.content_digest
    # Version 1 recorded the size and time of a local file, and the address of a remote one.
    source, size = corpus.inputs[0].source, found.stored.shards_per_part
    units = {source.shard_id(unit): unit for unit in corpus.inputs[0].units}
    parts = (found.files[start : start + size] for start in range(0, len(found.files), size))
    files = ([file for shard in part for file in source.files(units[shard.name])] for part in parts)
    return found.summary.inputs_digest == digest([digest(list(map(_as_in_version_1, each))) for each in files])


def _as_in_version_1(file: File) -> tuple[str, int | None, int | str | None]:
    if not is_local(file.url):
        return file.name, None, redact_url(file.url)
    status = os.stat(file.url) if os.path.exists(file.url) else None
    return (file.name, status.st_size, status.st_mtime_ns) if status else (file.name, None, None)


def _shards_of_version_1(shards: Any) -> list[str]:
    """A summary lists the snapshots and languages, and the plan of an unfinished run has them as keys."""
    if isinstance(shards, dict):
        shards = [dict(zip(("snapshot", "language"), key.split("/"), strict=True)) | shards[key] for key in shards]
    return [name for coverage in msgspec.convert(shards, list[CoverageV1]) for name in coverage.shard_ids()]


def _finished_files(out: Path) -> set[Path]:
    try:
        stored = open_drop_list(out).summary.stored_files()
    except BuildError:
        return set()
    return {out / SUMMARY_NAME, *(out / file.path for file in stored)}


def _version_1_files(out: Path, plan: dict[str, Any], work: Path) -> set[Path]:
    """The parts that an unfinished run of version 1 wrote. It kept no receipts, so they are known by their columns."""
    if "similarity" not in plan:  # the plan of another command
        return set()
    parts = (path for name in FOLDERS for path in (out / name).glob("part-*.parquet"))
    return {path for path in parts if has_columns(path, _COLUMNS_V1[path.parent.name])}
