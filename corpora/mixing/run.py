"""`corpora.mix`: check and index the builds, write the shards, and write the manifest last. Finished work is kept."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from corpora.builds.folder import claim_for_header, workspace_of
from corpora.builds.sealing import is_intact
from corpora.core.accounting import Ledger, total
from corpora.core.errors import BuildError, OptionError, warn
from corpora.core.options import differences
from corpora.core.weights import Weights
from corpora.io.unfinished import MANIFEST_NAME
from corpora.jobs.executors import Executor, make_executor, run_pending
from corpora.jobs.workspace import Workspace
from corpora.mixing.index import Checking, Indexing
from corpora.mixing.ledgers import source_ledgers
from corpora.mixing.planning import MixPlan, MixSources
from corpora.mixing.shards import Mixing
from corpora.mixing.streams import cut_shards
from corpora.token_files.manifest import Manifest, Share, read_manifest, write_manifest


def mix(
    sources: MixSources,
    out: str | os.PathLike[str],
    *,
    max_epochs: float | Weights | None = None,
    workers: int | None = None,
    executor: str = "local",
    slurm: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Ledger:
    """Shuffle the documents of some builds together into the build `out`, and return its ledger.

    Every shard has the same shares of tokens. The files do not depend on the workers, the executor or any crash on the
    way: call it again to resume or repair. It first prints each build's share and epochs to stderr.

    Args:
        sources: `{build: weight}`, where weights are shares of tokens. Of a list of builds, each document comes once.
        out: The folder of the new build.
        max_epochs: A cap on the passes over every build, or `{build: cap}`.
        workers: Processes on this machine, or in each Slurm job.
        executor: `"local"` or `"slurm"`.
        slurm: The options of the Slurm jobs, as for `corpora.build`.
        overwrite: Replace a build of other settings or inputs in `out`.
        **options: `tokens`, the size of the mix, which by default ends before any build starts its second epoch;
            and `format`, `shard_size` and `seed`.

    Example:
        >>> corpora.mix({"web": 9, "code": 1}, "run", tokens="10B", format="llmc")  # doctest: +SKIP
    """
    runner = make_executor(executor, workers, slurm)
    plan = MixPlan.create(sources, max_epochs, options)
    print(*plan.table(), sep="\n", file=sys.stderr)
    return write_mix(plan, out, runner, overwrite=overwrite).counts()


def write_mix(plan: MixPlan, out: str | os.PathLike[str], executor: Executor, *, overwrite: bool) -> Manifest:
    workspace = workspace_of(out)
    _refuse_overlap(plan, workspace)
    with claim_for_header(workspace, plan.header(), _header_differences, overwrite=overwrite) as work:
        found = read_manifest(workspace.out) if (workspace.out / MANIFEST_NAME).exists() else None
        manifest = _repair(plan, executor, work, workspace.out, found) if found else _make(plan, executor, work)
        if manifest != found:
            write_manifest(workspace.out, manifest, workspace.receipts.writing)
    return manifest


def _refuse_overlap(plan: MixPlan, workspace: Workspace) -> None:
    for build in plan.builds:
        if workspace.owns(str(build.folder)) or any(workspace.owns(shard.path) for shard in build.shards):
            raise OptionError(f"{workspace.out} holds {build.name}, which is being mixed. Choose another --out.")


def _header_differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if "mix" not in old.get("settings", {}):
        return ["it holds the work of another command than mix"]
    were, are = old["settings"]["mix"], new["settings"]["mix"]
    if len(were) != len(are):
        return [f"it mixes {', '.join(each['name'] for each in were)}"]
    lines = []
    for was, now in zip(were, are, strict=True):
        if was["digest"] != now["digest"]:
            lines.append(f"input {now['name']}: it is not the {was['name']} that was mixed")
        lines += differences(was["tokens"], now["tokens"], f"the tokens taken from {now['name']}")
    return lines or differences(old, new)


def _prepare(plan: MixPlan, executor: Executor, work: Path) -> Mixing:
    checking = Checking(plan, work)
    list(run_pending(executor, checking, range(len(checking.tasks))))
    list(run_pending(executor, Indexing(plan, work), range(len(plan.builds))))
    return Mixing(plan, cut_shards(plan, work), work)


def _make(plan: MixPlan, executor: Executor, work: Path) -> Manifest:
    mixing = _prepare(plan, executor, work)
    tasks = range(len(mixing.stretches))
    list(run_pending(executor, mixing, tasks))
    records = [mixing.record(task) for task in tasks]
    ledgers = source_ledgers(plan, work, records)
    shares = [
        Share(source=name, stratum="", num_documents=ledger.documents_written, num_tokens=ledger.tokens_written)
        for name, ledger in ledgers.items()
        if ledger.documents_written
    ]
    results = {
        "inputs": None,
        "shards": [record.shard for record in records],
        "shares": shares,
        "ledger": dict(total(ledgers.values())),
        **({"source_ledgers": {name: dict(ledger) for name, ledger in ledgers.items()}} if len(ledgers) > 1 else {}),
    }
    return msgspec.convert(plan.header() | msgspec.to_builtins(results), Manifest)


def _repair(plan: MixPlan, executor: Executor, work: Path, out: Path, manifest: Manifest) -> Manifest:
    """Write the damaged shards of a finished mix again, and return the manifest as it is afterwards."""
    shards = list(manifest.shards)
    damaged = [task for task, shard in enumerate(shards) if not is_intact(out, shard, out / MANIFEST_NAME)]
    if not damaged:
        return manifest
    for task in damaged:
        warn(f"{out / shards[task].name} is damaged, and is made again.")
    mixing = _prepare(plan, executor, work)
    if len(mixing.stretches) != len(shards):
        raise BuildError(f"{out / MANIFEST_NAME} does not list the shards of this mix. Mix again with --overwrite.")
    list(run_pending(executor, mixing, damaged))
    for task in damaged:
        shards[task] = mixing.record(task).shard  # the bytes of a Parquet file depend on pyarrow's version
    return msgspec.structs.replace(manifest, shards=shards)
