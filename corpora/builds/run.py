"""`corpora.build`: plan, read, cut, seal, and write the manifest last. Each step skips what is already done."""

import dataclasses
import os
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from corpora.builds.comparison import other_inputs
from corpora.builds.cuts import lay_out
from corpora.builds.downloads import refuse_large_download
from corpora.builds.estimate import estimate_source
from corpora.builds.folder import claim_folder, recorded_header, remove_leftovers, workspace_of, write_listing
from corpora.builds.listing import OTHER_VERSION, Listing, changed_inputs, list_inputs, with_versions
from corpora.builds.parts import Parts
from corpora.builds.planning import BuildPlan, Tasks
from corpora.builds.quotas import read_parts
from corpora.builds.repair import repair
from corpora.builds.sealing import Target
from corpora.builds.stages import require_record, seal_shards
from corpora.builds.versions import InputVersions
from corpora.core.accounting import Ledger, empty_result
from corpora.core.errors import BuildError, CorporaWarning, InputChanged, warn
from corpora.core.ragged import Array
from corpora.io.unfinished import MANIFEST_NAME
from corpora.jobs.executors import Executor, make_executor
from corpora.registry import DEFAULT_TOKENIZER
from corpora.routing import SourceSpec
from corpora.steps.drop_watch import DropWatch
from corpora.token_files.manifest import FORMAT_VERSION, LISTING_NAME, Manifest, read_manifest, write_manifest
from corpora.token_files.writing import shard_name
from corpora.tokenization.special_tokens import SpecialTokenWatch

_MAX_RESUMES = 3
"""How often one run resumes after its inputs were touched. Any more often, and something is still writing to them."""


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
    """Write `sources` to the folder `out` as token files.

    The files do not depend on the workers or the executor, or on crashes along the way. Call it again with the same
    arguments to resume an unfinished build, or to repair a damaged one.

    Args:
        sources: One source or a list. Each is a name such as `"c4:realnewslike"`, a path, glob or URL, or a mapping of
            `source` and that source's own options.
        out: The build's folder, which must be local.
        tokenizer: A tokenizer, its name on the Hub, or its folder or file. None writes the text itself, as Parquet.
        format: `"megatron"` (the default with a tokenizer), `"llmc"` or `"parquet"`.
        workers: The number of processes here, or in each Slurm job. By default every core, and on Slurm 1.
        executor: Where the tasks run: `"local"` or `"slurm"`.
        slurm: The jobs' `partition`, `account`, `time` and `memory`, the most `jobs` at once, and other `options` of
            sbatch.
        overwrite: Whether to replace a build in `out`. Only the files that a build wrote are removed.
        allow_large: Whether to go ahead with a download of over 100 GB.
        **options: The other flags of `corpora build`, such as `filters`, `max_tokens` and `validation`.

    Returns:
        The ledger. With `validation`, it is the training split's.

    >>> corpora.build("redpajama_v2:demo", "demo", filters="gopher", partition="head_middle")  # doctest: +SKIP
    """
    runner = make_executor(executor, workers, slurm)
    workspace = workspace_of(out)
    recorded = None if overwrite else recorded_header(workspace)
    options["format"], has_chosen = format, options.get("split_special_tokens") is not None
    if recorded and tokenizer is not None and not has_chosen:
        options["split_special_tokens"] = recorded["settings"].get("split_special_tokens")
    version = min(recorded["format_version"], FORMAT_VERSION) if recorded else FORMAT_VERSION
    sources = list(sources) if isinstance(sources, Iterator) else sources  # they may be needed twice
    make_plan = partial(BuildPlan.create, sources, tokenizer, options, workspace.owns, version)
    plan = make_plan()
    plan = dataclasses.replace(plan, estimated_tokens=_estimates(plan, recorded))
    # Skip the download guard when a build with `max_tokens` resumes. It passed the guard when it began, and checking
    # again would read another sample.
    if not (allow_large or (recorded and plan.settings.max_tokens)):
        refuse_large_download(plan)
    listing = list_inputs(plan.inputs, plan.version)
    header, folders = plan.header(listing.digest), [workspace.out / split for split in plan.splits]
    with claim_folder(workspace, header, listing, folders, overwrite=overwrite) as work:
        is_finished = all((folder / MANIFEST_NAME).exists() for folder in folders)
        for resumes_left in range(_MAX_RESUMES, -1, -1):
            tasks = Tasks(plan, listing)
            parts = Parts(plan, tasks, InputVersions(plan, tasks, listing), work)
            try:
                manifests = (repair if is_finished else _make)(runner, parts, folders, listing)
                break
            except InputChanged as error:
                if not (resumes_left and (anew := _plan_after_touch(plan, listing, make_plan))):
                    raise _changed_while_building(parts, folders[0], error) from None
                plan, listing = anew
        remove_leftovers(workspace.own_files(), folders, manifests)
        # Write the training split's manifest last, so that it never opens while the validation split is unfinished.
        for folder, manifest in reversed(list(zip(folders, manifests, strict=True))):
            if not is_finished or manifest != read_manifest(folder):
                write_manifest(folder, manifest, workspace.receipts.writing)
    if plan.tokenizer and not (has_chosen or is_finished):
        SpecialTokenWatch().check(*(manifest.counts() for manifest in manifests))
    if not is_finished:
        _warn_of_heavy_drops(plan, manifests)
    return manifests[0].counts()


def _warn_of_heavy_drops(plan: BuildPlan, manifests: list[Manifest]) -> None:
    by_source = [manifest.counts_by_source() for manifest in manifests]
    for each in plan.inputs:
        names = {record.name for record in each.origins.values()}
        ledgers = (ledger for counts in by_source for name, ledger in counts.items() if name in names)
        DropWatch(each.record.name, each.pipeline.chain.steps).check(*ledgers)


def _plan_after_touch(
    plan: BuildPlan, listing: Listing, make_plan: Callable[[], BuildPlan]
) -> tuple[BuildPlan, Listing] | None:
    """A new plan and listing, if local inputs have other times or inodes and all else is the same.

    The build then resumes as a second run would, so the hashes of its finished tasks decide whether it can go on.
    """
    now = list_inputs(plan.inputs, plan.version)
    if now.digest != listing.digest or np.array_equal(now.marks, listing.marks):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CorporaWarning)  # the first plan has given these warnings
        anew = dataclasses.replace(make_plan(), estimated_tokens=plan.estimated_tokens)
        now = list_inputs(anew.inputs, anew.version)
    return (anew, now) if anew.header(now.digest) == plan.header(listing.digest) else None


def _estimates(plan: BuildPlan, recorded: dict[str, Any] | None) -> list[int] | None:
    """The tokens of each source, where several share `max_tokens`. A build keeps those that it began with."""
    if recorded:
        return recorded.get("estimated_tokens")
    if plan.settings.max_tokens and len(plan.inputs) > 1:
        return [estimate_source(plan, source).tokens for source in plan.inputs]
    return None


def _make(executor: Executor, parts: Parts, folders: list[Path], listing: Listing) -> list[Manifest]:
    for folder in folders:
        if not (folder / MANIFEST_NAME).exists():
            write_listing(folder, listing, parts.folder)  # so that a later run can name an input that differs
    if changed := parts.versions.changed_since(_seen(parts, parts.recorded_tasks())):
        raise other_inputs(parts.out, [f"input {name}: {OTHER_VERSION}" for name in changed])
    taken = read_parts(executor, parts)
    stops = parts.tasks.stops(taken)
    seen = _seen(parts, list(stops))
    # If a mirror was updated between two tasks, the files that were read first now differ.
    if parts.versions.may_be_mixed(stops) and (changed := parts.versions.changed_since(seen, ask_again=True)):
        raise InputChanged(f"{changed[0]} is no longer the version that was read.")

    layouts = lay_out(parts.plan, ((task, require_record(parts, task), stop) for task, stop in stops.items()))
    if not layouts[0].cuts:
        shutil.rmtree(parts.folder)  # so that the folder is free for a looser selection
        raise empty_result(str(folders[0]), layouts[0].ledger)
    if not layouts[-1].cuts:
        warn(f"No document fell into {folders[-1]}. A larger validation fraction would give it some.")
    targets = [
        Target.of(split, folders[split], shard_name(number, len(layout.cuts)), cut, stops)
        for split, layout in enumerate(layouts)
        for number, cut in enumerate(layout.cuts)
    ]
    shards = seal_shards(executor, parts, targets)

    listing = with_versions(listing, parts.versions.by_line(seen.values())) if parts.plan.version > 1 else listing
    parts.versions.save_hashes(parts.out, seen.values())
    manifests = []
    for split, (folder, layout) in enumerate(zip(folders, layouts, strict=True)):
        results = {
            "inputs": write_listing(folder, listing, parts.folder),
            "shards": [shard for target, shard in shards.items() if target.split == split],
            "shares": layout.shares,
            "ledger": dict(layout.ledger),
            **({"taken": taken} if taken and parts.plan.version > 1 else {}),
        }
        if len(layout.source_ledgers) > 1 and parts.plan.version > 1:
            results["source_ledgers"] = {name: dict(ledger) for name, ledger in layout.source_ledgers.items()}
        manifests.append(msgspec.convert(parts.plan.header(listing.digest) | msgspec.to_builtins(results), Manifest))
    return manifests


def _seen(parts: Parts, tasks: list[int]) -> dict[int, Array]:
    return {task: require_record(parts, task).seen for task in tasks}


def _changed_while_building(parts: Parts, folder: Path, error: InputChanged) -> BuildError:
    listing = list_inputs(parts.plan.inputs, parts.plan.version)
    lines = changed_inputs(folder / LISTING_NAME, listing, by_version=False) or [str(error)]
    listed = "".join(f"\n  {line}" for line in lines)
    return BuildError(
        f"The inputs of {parts.out} changed while it was being built:{listed}\n"
        "Run the same command again, once nothing writes to them any more. It keeps the finished work if that still "
        "fits the inputs, and otherwise needs --overwrite."
    )
