"""What a build would read, write and cost, from the start of a few of its units: for `corpora plan` and quotas."""

import io
import math
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from corpora.builds.folder import workspace_of
from corpora.builds.planning import BuildPlan
from corpora.core.accounting import Ledger
from corpora.core.errors import DataError
from corpora.core.options import require_positive
from corpora.core.shuffling import mix
from corpora.io.compression import split_compression
from corpora.io.formats import format_of
from corpora.io.locations import File, is_local
from corpora.io.storage import Storage
from corpora.jobs.executors import make_executor, num_cores
from corpora.jobs.slurm import MAX_ARRAY_SIZE, SlurmExecutor
from corpora.registry import DEFAULT_TOKENIZER
from corpora.routing import Input, SourceSpec
from corpora.sources.data_files import DataFiles

SAMPLED_UNITS = 3
SAMPLED_BYTES = 6 << 20
"""The stored bytes to read of each sampled unit. Decompressors read ahead, so much less would skew the ratios."""
MAX_COUNTED_UNITS = 100_000
MAX_WEIGHED_UNITS = 10_000
MAX_SIZE_REQUESTS = 64
_INDEX_BYTES = 32  # a document's entries in the index and the document table


@dataclass(frozen=True)
class Estimate:
    """The size and cost of a build, or of one source's part in it.

    `units` is exact, and so are `files` and `input_bytes` if `is_exact`. The rest is scaled up from the sample.
    """

    source: str
    units: int
    files: int
    input_bytes: int
    is_exact: bool
    sampled_bytes: int
    documents: int
    tokens: int
    disk_bytes: int
    worker_seconds: float


@dataclass(frozen=True)
class BuildEstimate(Estimate):
    """The total of a build. It takes about `seconds` with `workers` at once, and `sources` has each source's part."""

    workers: int
    seconds: float
    sources: list[Estimate]


def plan(
    sources: SourceSpec | Sequence[SourceSpec],
    out: str | os.PathLike[str] | None = None,
    *,
    tokenizer: Any = DEFAULT_TOKENIZER,
    workers: int | None = None,
    executor: str = "local",
    slurm: Mapping[str, Any] | None = None,
    **options: Any,
) -> BuildEstimate:
    """Estimate what `corpora.build` would read and write with the same arguments, from a few MB of each source.

    It writes nothing. Filters and steps run on the sample, so the documents and tokens are those that they keep.

    Args:
        sources: One source or a list, as for `corpora.build`.
        out: The build's folder. If it lies among the inputs, its own files are not counted.
        tokenizer: A tokenizer, its name on the Hub, or its folder or file. None plans a build of text.
        workers: The number of processes here, or in each Slurm job. It changes only the time.
        executor: `"local"` or `"slurm"`. Planning needs no Slurm.
        slurm: As for `corpora.build`. Only `jobs` counts.
        **options: The other options of `corpora.build`, such as `filters`, `steps` and `max_tokens`.

    Returns:
        An object with `units`, `files`, `input_bytes`, `sampled_bytes`, `documents`, `tokens`, `disk_bytes`, `workers`
        and `seconds`. `is_exact` tells whether the files and their bytes were all counted, and `sources` has the
        counts of each source.

    >>> corpora.plan("redpajama_v2:demo", filters="gopher", partition="head_middle").documents  # doctest: +SKIP
    44
    """
    most_workers = num_workers(executor, workers, slurm or {})
    options = {name: value for name, value in options.items() if name not in ("overwrite", "allow_large")}
    is_output = workspace_of(out).owns if out else None
    *each, total = estimate(BuildPlan.create(sources, tokenizer, options, is_output))
    busy = max(1, min(most_workers, total.units))
    return BuildEstimate(**vars(total), workers=busy, seconds=round(total.worker_seconds / busy, 1), sources=each)


def estimate(plan: BuildPlan) -> list[Estimate]:
    """An estimate for each source, and then their total, which honours `max_tokens`."""
    each = [estimate_source(plan, source) for source in plan.inputs]
    sums: dict[str, Any] = vars(_sum_of(each, "total"))
    limit = plan.settings.max_tokens
    if limit and limit < sums["tokens"]:
        scaled = ("documents", "tokens", "disk_bytes", "worker_seconds")
        sums = sums | {name: round(sums[name] * limit / sums["tokens"]) for name in scaled}
    return [*each, Estimate(**sums)]


def estimate_source(plan: BuildPlan, source: Input) -> Estimate:
    """Estimate one source. All but the time depends on the inputs alone, so a build can divide `max_tokens` by it."""
    source.pipeline.prepare()  # prepare first, so that this is not timed
    return _sum_of([_estimate(plan, source, units) for units in _units_by_kind(source)], source.record.name)


def num_workers(executor: str, workers: int | None, slurm: Mapping[str, Any]) -> int:
    """How many tasks would run at once. It needs no Slurm, so a cluster's build can be planned elsewhere."""
    if executor != "slurm":
        make_executor(executor, workers, slurm)  # refuse the options that a build would refuse
        return workers or num_cores()
    jobs = slurm.get("jobs", SlurmExecutor.jobs)
    require_positive(jobs=jobs, workers=workers)
    return min(jobs, MAX_ARRAY_SIZE) * (workers or 1)


def free_bytes(folder: str) -> int:
    path = Path(folder).expanduser().absolute()
    return shutil.disk_usage(next(each for each in (path, *path.parents) if each.exists())).free


def _sum_of(estimates: Sequence[Estimate], name: str) -> Estimate:
    counts = (each.name for each in fields(Estimate) if each.name not in ("source", "is_exact"))
    sums = {count: sum(getattr(one, count) for one in estimates) for count in counts}
    return Estimate(source=name, is_exact=all(one.is_exact for one in estimates), **sums)


def _units_by_kind(source: Input) -> list[Sequence[Any]]:
    """Group the units by format and compression, to sample each group apart: their tokens per byte differ."""
    if not isinstance(source.source, DataFiles):
        return [source.units]
    kinds: dict[frozenset[object], list[Any]] = {}
    for unit in source.units:
        names = (file.name for file in source.source.files(unit))
        kinds.setdefault(frozenset((format_of(name), split_compression(name)[1]) for name in names), []).append(unit)
    return list(kinds.values())


def _metered(source: Input) -> tuple[Input, "_Meter"]:
    """The same input with a pipeline that reads through a meter, and that meter."""
    storage = source.source.storage
    meter = _Meter(storage.token, storage.options, storage.versions)
    return replace(source, pipeline=replace(source.pipeline, storage=meter)), meter


def _estimate(plan: BuildPlan, source: Input, units: Sequence[Any]) -> Estimate:
    num_files, num_bytes, is_exact = _count(source, units)
    (source, meter), ledger = _metered(source), Ledger()
    stored = sampled = 0
    covered = seconds = 0.0
    chosen = _choose(source, units)
    for unit in chosen:
        row_bytes, rows_before = _parquet_row_bytes(source, unit), ledger.documents_read
        meter.reads.clear()
        start = time.perf_counter()
        stored += _sample(source, unit, meter, ledger)
        seconds += time.perf_counter() - start
        sampled += sum(meter.reads)
        # Count at most the files' sizes, because a reader that seeks may read some bytes twice.
        most = sum(file.size or math.inf for file in source.source.files(unit))
        covered += row_bytes * (ledger.documents_read - rows_before) or min(sum(meter.reads), most)
    # Where the server tells no sizes, each unit is taken to hold as much as the sampled ones did.
    scale = num_bytes / max(covered, 1) if num_bytes else len(units) / max(len(chosen), 1)
    if plan.dtype is not None:
        stored *= plan.dtype.itemsize
    return Estimate(
        source=source.record.name,
        units=len(units),
        files=num_files,
        input_bytes=num_bytes,
        is_exact=is_exact,
        sampled_bytes=sampled,
        documents=round(ledger.documents_written * scale),
        tokens=round((ledger.tokens_encoded + ledger.tokens_eos) * scale),
        disk_bytes=round((stored + ledger.documents_written * _INDEX_BYTES) * scale),
        worker_seconds=round(seconds * scale, 1),
    )


def _count(source: Input, units: Sequence[Any]) -> tuple[int, int, bool]:
    """The files and their bytes: counted where that is cheap, and else scaled up from some of them."""
    chosen = _spread(len(units), MAX_COUNTED_UNITS)
    files = list(dict.fromkeys(file for index in chosen for file in source.source.files(units[index])))
    storage = source.source.storage
    sizes = [file.size or storage.size(file.url) or 0 for file in files if _has_cheap_size(file)]
    costly = [file for file in files if not _has_cheap_size(file)]
    num_bytes = float(sum(sizes))
    asked = [costly[index].url for index in _spread(len(costly), MAX_SIZE_REQUESTS)]
    with ThreadPoolExecutor(4) as pool:
        num_bytes += sum(size or 0 for size in pool.map(storage.size, asked)) * len(costly) / max(len(asked), 1)
    scale = len(units) / max(len(chosen), 1)
    return round(len(files) * scale), round(num_bytes * scale), scale <= 1 and len(asked) == len(costly)


def _has_cheap_size(file: File) -> bool:
    return file.size is not None or is_local(file.url)


def _spread(total: int, most: int) -> list[int]:
    """One index from each of `most` equal stretches, at a hashed place, to avoid following a period in the data."""
    count = min(total, most)
    bounds = np.arange(count + 1) * total // max(count, 1)
    return (bounds[:-1] + (mix(np.arange(count)) % np.diff(bounds).astype(np.uint64)).astype(np.int64)).tolist()


def _choose(source: Input, units: Sequence[Any]) -> list[Any]:
    """The units to sample. Where sizes are known, they are chosen by size, since a stray small file tells little."""
    firsts: dict[tuple[File, ...], int] = {}
    for index in _spread(len(units), MAX_WEIGHED_UNITS):
        firsts.setdefault(tuple(source.source.files(units[index])), index)
    ends = np.cumsum([1 + sum(file.size or 0 for file in files) for files in firsts])
    places = _spread(int(ends.max(initial=0)), min(SAMPLED_UNITS, (len(units) + 3) // 4))
    chosen = np.array(list(firsts.values()))[np.unique(np.searchsorted(ends, places, "right"))]
    return [units[_first_piece(source, units, index)] for index in chosen.tolist()]


def _parquet_row_bytes(source: Input, unit: Any) -> float:
    """The mean stored bytes of a row in users' Parquet files, with the columns that are not read. 0 for other files."""
    data_files, files = source.source, source.source.files(unit)
    if not isinstance(data_files, DataFiles) or not all(map(data_files.is_parquet, files)):
        return 0
    num_bytes = num_rows = 0
    for file in files:
        # Pass over a damaged file here, since reading the sample reports it.
        with suppress(DataError), data_files.reader(Ledger()).parquet(file) as parquet:
            num_rows += parquet.metadata.num_rows
            num_bytes += file.size or 0
    return num_bytes / max(num_rows, 1)


def _first_piece(source: Input, units: Sequence[Any], index: int) -> int:
    """The first unit of the file that unit `index` is a piece of. Later pieces can only be reached through it."""
    while index and source.source.files(units[index - 1]) == source.source.files(units[index]):
        index -= 1
    return index


def _sample(source: Input, unit: Any, meter: "_Meter", ledger: Ledger) -> int:
    """Read the start of a unit. Returns the tokens that would be stored, or without a tokenizer the bytes."""
    stored = 0
    for table in source.pipeline.tables(unit, ledger):
        stored += len(table["input_ids"].chunk(0).values) if source.pipeline.tokenizer else table.nbytes
        if sum(meter.reads) >= SAMPLED_BYTES:
            break
    return stored


@dataclass(frozen=True)
class _Meter(Storage):
    """Notes how many stored bytes are read."""

    reads: list[int] = field(default_factory=list)

    def open(self, url: str, start: int = 0) -> BinaryIO:
        return io.BufferedReader(_MeteredFile(super().open(url, start), self.reads))


class _MeteredFile(io.RawIOBase):
    def __init__(self, file: Any, reads: list[int]) -> None:
        self._file, self._reads = file, reads

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        self._reads.append(self._file.readinto(buffer))
        return self._reads[-1]

    def close(self) -> None:
        self._file.close()
        super().close()
