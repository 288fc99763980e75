"""A drop list's output folder, and the records that prove which of its files are ours."""

from pathlib import Path
from typing import Any

from corpora.builds.upgrading import has_columns
from corpora.core.errors import BuildError
from corpora.jobs.workspace import Workspace
from corpora.steps.drop_list import DROP_SCHEMA, SUMMARY_NAME, read_summary
from corpora.deduplication.output import CLUSTERS_SCHEMA, FOLDERS

_NAMES = rf"dedup\.json|({'|'.join(FOLDERS)})/part-\d+\.parquet"


def drop_list_workspace(out: Path) -> Workspace:
    return Workspace(out, _NAMES, FOLDERS, _finished_files, _version_1_files)


def _finished_files(out: Path) -> set[Path]:
    try:
        parts = read_summary(out).parts
    except BuildError:
        return set()
    return {out / SUMMARY_NAME, *(out / file.path for part in parts for file in (part.drop, part.clusters))}


def _version_1_files(out: Path, plan: dict[str, Any], work: Path) -> set[Path]:
    """A run that kept no receipts wrote the parts that have our columns."""
    if "similarity" not in plan:  # the plan of another command
        return set()
    schemas = dict(zip(FOLDERS, (DROP_SCHEMA, CLUSTERS_SCHEMA), strict=True))
    return {
        path for name in FOLDERS for path in (out / name).glob("part-*.parquet") if has_columns(path, schemas[name])
    }
