"""`corpora.build`: plan, read, cut, seal, and write the manifest last. Each step skips what is already done."""

import math
import os
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from corpora.accounting import Ledger, empty_result
from corpora.builds.cuts import lay_out
from corpora.builds.executors import Executor, make_executor, run_pending
from corpora.builds.listing import LISTING_NAME, Listing, changed_inputs, list_inputs
from corpora.builds.parts import DamagedPart, PartRecord, Parts, changed_under_us
from corpora.builds.plan import DEFAULT_TOKENIZER, Plan, Tasks
from corpora.builds.sealing import Sealing, Target, is_intact
from corpora.builds.shards import TABLE_FOLDER, shard_name, stored_file
from corpora.builds.sources import SourceSpec
from corpora.builds.workspace import Workspace, output_folder
from corpora.errors import BuildError, warn
from corpora.io.atomic import write_atomically
from corpora.manifest import (
    MANIFEST_NAME,
    VALIDATION_SPLITS,
    WORK_FOLDER,
    Manifest,
    Shard,
    read_manifest,
    write_manifest,
)
from corpora.options import differences
from corpora.sources.base import refuse_large

_SPLIT_FOLDERS = ("", *VALIDATION_SPLITS)
_OWN_FILES = (
    rf"((train|validation)/)?(({TABLE_FOLDER}/)?shard-\d{{5,}}\.(bin|idx|parquet)|{MANIFEST_NAME}|{LISTING_NAME})"
)
_WAYS_ON = "Select less, as with --num-shards 1; or set --max-tokens; or pass --allow-large. `corpora plan` says more."


def build(
    sources: SourceSpec | Sequence[SourceSpec],
    out: str | os.PathLike[str],
    *,
    tokenizer: Any = DEFAULT_TOKENIZER,
    format: str | None = None,
    workers: int | None = None,
    executor: str = "local",
    slurm: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    allow_large: bool = False,
    **options: Any,
) -> Ledger:
    """Write `sources` to the folder `out` as token files, and return the ledger.

    The files are the same whatever the workers, the executor or the crashes on the way: call it again to resume or
    repair. `options` are the flags of `corpora build`, and `tokenizer=None` is its `--no-tokenizer`. With
    `validation`, the ledger is the training split's.

    >>> corpora.build("redpajama_v2:demo", "demo", filters="gopher", partition="head_middle")  # doctest: +SKIP
    """
    runner = make_executor(executor, workers, dict(slurm or {}))
    workspace = workspace_of(out)
    plan = Plan.create(sources, tokenizer, {"format": format, **options}, workspace.owns)
    if not (allow_large or plan.settings.max_tokens):
        splits = [(each.pipeline.source, each.record.split) for each in plan.inputs]
        refuse_large(splits, _WAYS_ON, text_only=tokenizer is not None)
    root, listing = workspace.out, list_inputs(plan.inputs)
    header, folders = plan.header(listing.digest), [root / split for split in plan.splits]
    if (left := _without_manifest(root)) and (left / LISTING_NAME).read_bytes() == listing.compressed:
        warn(f"{left} has lost its {MANIFEST_NAME}, and is made again from the same inputs.")
        overwrite = True
    claim = workspace.claim(
        header, partial(_finished_header, root), overwrite=overwrite, compare=partial(_differences, folders[0], listing)
    )
    with claim as work:
        for folder in folders:
            folder.mkdir(exist_ok=True)
            if not (folder / LISTING_NAME).exists() or (folder / LISTING_NAME).read_bytes() != listing.compressed:
                write_atomically(folder / LISTING_NAME, listing.compressed)
        parts = Parts(plan, Tasks(plan, listing.unit_bytes), work)
        is_finished = all((folder / MANIFEST_NAME).exists() for folder in folders)
        manifests = _repair(runner, parts, folders) if is_finished else _make(runner, parts, folders, header)
        # The training split's comes last, so that it never opens while the other is unfinished.
        for folder, manifest in reversed(list(zip(folders, manifests, strict=True))):
            if not is_finished or manifest != read_manifest(folder):
                write_manifest(folder, manifest)
    return manifests[0].counts()


def workspace_of(out: str | os.PathLike[str]) -> Workspace:
    folders = tuple(str(Path(split, name)) for split in _SPLIT_FOLDERS for name in ("", TABLE_FOLDER))[1:]
    return Workspace(output_folder(out), _OWN_FILES, folders)


def _make(executor: Executor, parts: Parts, folders: list[Path], header: dict[str, Any]) -> list[Manifest]:
    layouts = lay_out(parts.plan, map(partial(_record, parts), range(_read(executor, parts))))
    if not layouts[0].cuts:
        shutil.rmtree(parts.folder)  # so that the folder is free for a looser selection
        raise empty_result(str(folders[0]), layouts[0].ledger)
    if not layouts[-1].cuts:
        warn(f"No document fell into {folders[-1]}. A larger validation fraction would give it some.")
    targets = [
        Target(split, folders[split], shard_name(number, len(layout.cuts)), cut)
        for split, layout in enumerate(layouts)
        for number, cut in enumerate(layout.cuts)
    ]
    shards = _seal(executor, parts, targets)
    manifests = []
    for split, (folder, layout) in enumerate(zip(folders, layouts, strict=True)):
        results = {
            "inputs": stored_file(folder, LISTING_NAME),
            "shards": [shard for target, shard in shards.items() if target.split == split],
            "shares": layout.shares,
            "ledger": dict(layout.ledger),
        }
        manifests.append(msgspec.convert({**header, **msgspec.to_builtins(results)}, Manifest))
    return manifests


def _repair(executor: Executor, parts: Parts, folders: list[Path]) -> list[Manifest]:
    """Make a finished build's damaged shards again, from only the tasks that they span."""
    manifests = [read_manifest(folder) for folder in folders]
    damaged = {
        Target(split, folder, shard.name, shard.cut): shard
        for split, (folder, manifest) in enumerate(zip(folders, manifests, strict=True))
        for shard in manifest.shards
        if shard.cut and not is_intact(folder, shard, folder / MANIFEST_NAME)
    }
    for target in damaged:
        warn(f"{target.folder / target.name} is damaged, and is made again.")
    remade = {}
    for target, shard in _seal(executor, parts, list(damaged)).items():
        if _essence(shard) != _essence(damaged[target]):
            raise changed_under_us(parts.folder)
        remade[target.folder, target.name] = shard
    return [
        msgspec.structs.replace(
            manifest,
            inputs=stored_file(folder, LISTING_NAME),
            shards=[remade.get((folder, shard.name), shard) for shard in manifest.shards],
        )
        for folder, manifest in zip(folders, manifests, strict=True)
    ]


def _essence(shard: Shard) -> object:
    """What cannot change when a shard is made again. Parquet's bytes can, with pyarrow's version."""
    return shard.num_documents, shard.num_tokens, [file for file in shard.files if not file.path.endswith(".parquet")]


def _read(executor: Executor, parts: Parts) -> int:
    """Run the tasks that have no record, and return how many of the first tasks the build consists of."""
    limit, num_tasks = parts.plan.settings.max_tokens, len(parts.tasks)
    done = num_tokens = 0
    while done < num_tasks:
        # With a limit, go in waves: as many tasks as seem to be needed, but few until that estimate can be trusted.
        wave = num_tasks
        if limit:
            needed = math.ceil((limit - num_tokens) * done / num_tokens) if num_tokens else num_tasks
            wave = min(needed, max(8, 3 * done)) if done else 1
        tasks = range(done, min(done + wave, num_tasks))
        _run_parts(executor, parts, [task for task in tasks if parts.record(task) is None])
        for task in tasks:
            done = task + 1
            if limit and (num_tokens := num_tokens + int(_record(parts, task).lengths.sum())) >= limit:
                return done
    if limit:
        warn(f"The sources hold only {num_tokens:,} tokens, fewer than max_tokens.")
    return num_tasks


def _run_parts(executor: Executor, parts: Parts, tasks: list[int]) -> None:
    parts.prepare(tasks)
    list(run_pending(executor, parts, tasks))


def _seal(executor: Executor, parts: Parts, targets: list[Target], tries: int = 3) -> dict[Target, Shard]:
    """Seal these shards, reading again the parts that they need and lack. A part is removed with its last shard."""
    sealing = Sealing(parts, targets)
    pending = [number for number in range(len(targets)) if not sealing.is_done(number)]
    readers = Counter(task for number in pending for task in targets[number].tasks)
    _run_parts(executor, parts, [task for task in sorted(readers) if not parts.is_done(task)])
    try:
        with closing(run_pending(executor, sealing, pending)) as sealed:
            for number in sealed:
                readers.subtract(targets[number].tasks)
                for task in targets[number].tasks:
                    if not readers[task]:
                        parts.path(task).unlink(missing_ok=True)
    except DamagedPart:
        if tries == 1:
            raise
        return _seal(executor, parts, targets, tries - 1)
    return {target: sealing.shard(number) for number, target in enumerate(targets)}


def _record(parts: Parts, task: int) -> PartRecord:
    record = parts.record(task)
    if record is None:
        raise BuildError(f"The record of {parts.path(task)} has gone or is damaged. Run the same command again.")
    return record


def _finished_header(root: Path) -> dict[str, Any] | None:
    for folder in (root / split for split in _SPLIT_FOLDERS):
        if (folder / MANIFEST_NAME).exists():
            try:
                manifest = msgspec.to_builtins(read_manifest(folder))
            except BuildError:
                if (folder / TABLE_FOLDER).exists() or (folder / LISTING_NAME).exists():
                    raise
                return None  # another program's manifest.json
            return {name: manifest[name] for name in manifest.keys() - {"inputs", "shards", "shares", "ledger"}}
    if left := _without_manifest(root):
        raise BuildError(f"{left} has lost its {MANIFEST_NAME}, and had other inputs. Replace it with --overwrite.")
    return None


def _without_manifest(root: Path) -> Path | None:
    """The folder of a build that was finished, and whose manifest was deleted or not copied."""
    folders = [root / split for split in _SPLIT_FOLDERS]
    if (root / WORK_FOLDER).exists() or any((folder / MANIFEST_NAME).exists() for folder in folders):
        return None
    return next((each for each in folders if (each / LISTING_NAME).exists() and (each / TABLE_FOLDER).exists()), None)


def _differences(folder: Path, listing: Listing, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    lines = differences({**old, "inputs_digest": None}, {**new, "inputs_digest": None})
    # The same tokenizer may go by another name. And work that met no error is the same when errors are skipped.
    if all(line.startswith("tokenizer.name:") for line in lines if line.startswith("tokenizer.")):
        lines = [line for line in lines if not line.startswith("tokenizer.")]
    if not (folder / MANIFEST_NAME).exists():
        lines = [line for line in lines if not line.endswith('.on_error: was "raise", is "skip"')]
    if old["inputs_digest"] != new["inputs_digest"]:
        lines += changed_inputs(folder / LISTING_NAME, listing)
    return lines
