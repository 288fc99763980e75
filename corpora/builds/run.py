"""`corpora.build`: plan, read, cut, seal, and write the manifest last. Each step skips what is already done."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from corpora.accounting import Ledger, empty_result
from corpora.builds.cuts import lay_out
from corpora.builds.executors import Executor, make_executor
from corpora.builds.folder import claim_folder, remove_leftovers, workspace_of
from corpora.builds.listing import InputChanged, changed_inputs, list_inputs
from corpora.builds.parts import Parts, changed_under_us
from corpora.builds.plan import DEFAULT_TOKENIZER, Plan, Tasks
from corpora.builds.sealing import Target, is_intact
from corpora.builds.shards import shard_name, stored_file
from corpora.builds.sources import SourceSpec
from corpora.builds.stages import read_parts, require_record, seal_shards
from corpora.errors import BuildError, warn
from corpora.manifest import LISTING_NAME, MANIFEST_NAME, Manifest, Shard, read_manifest, write_manifest
from corpora.sources.base import refuse_large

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
    runner = make_executor(executor, workers, slurm)
    workspace = workspace_of(out)
    plan = Plan.create(sources, tokenizer, {"format": format, **options}, workspace.owns)
    if not (allow_large or plan.settings.max_tokens):
        splits = [(each.pipeline.source, each.record.split) for each in plan.inputs]
        refuse_large(splits, _WAYS_ON, text_only=tokenizer is not None)
    listing = list_inputs(plan.inputs)
    header, folders = plan.header(listing.digest), [workspace.out / split for split in plan.splits]
    with claim_folder(workspace, header, listing, folders, overwrite=overwrite) as work:
        parts = Parts(plan, Tasks(plan, listing), work)
        is_finished = all((folder / MANIFEST_NAME).exists() for folder in folders)
        try:
            manifests = _repair(runner, parts, folders) if is_finished else _make(runner, parts, folders, header)
        except InputChanged:
            lines = "".join(
                f"\n  {line}" for line in changed_inputs(folders[0] / LISTING_NAME, list_inputs(plan.inputs))
            )
            raise BuildError(
                f"The inputs of {workspace.out} changed while it was being built:{lines}\n"
                "Build again with --overwrite, once nothing writes to them any more."
            ) from None
        remove_leftovers(workspace.own_files(), folders, manifests)
        # The training split's comes last, so that it never opens while the other is unfinished.
        for folder, manifest in reversed(list(zip(folders, manifests, strict=True))):
            if not is_finished or manifest != read_manifest(folder):
                write_manifest(folder, manifest, workspace.receipts.writing)
    return manifests[0].counts()


def _make(executor: Executor, parts: Parts, folders: list[Path], header: dict[str, Any]) -> list[Manifest]:
    num_tasks = read_parts(executor, parts)
    layouts = lay_out(parts.plan, (require_record(parts, task) for task in range(num_tasks)))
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
    shards = seal_shards(executor, parts, targets)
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
    for target, shard in seal_shards(executor, parts, list(damaged)).items():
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
