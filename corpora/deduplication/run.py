"""`corpora redpajama dedup`: share out the memory, run the stages, and write the summary last."""

import math
from pathlib import Path
from typing import Any

import msgspec

from corpora.core.accounting import Ledger, count, empty_result, total
from corpora.core.errors import BuildError, OptionError, unknown, warn
from corpora.core.options import digest
from corpora.core.redaction import redact_url
from corpora.io.atomic import sha256_of
from corpora.jobs.executors import Executor, LocalExecutor, make_executor, run_pending
from corpora.jobs.workspace import output_folder
from corpora.sources.base import refuse_large
from redpajama_v2.catalog import BANDS
from corpora.deduplication import spill
from corpora.deduplication.components import Components, bytes_needed
from corpora.steps.drop_list import (
    NEAR_DUPLICATE,
    SUMMARY_NAME,
    Coverage,
    DropListSettings,
    Summary,
    read_summary,
    write_summary,
)
from corpora.deduplication.folder import drop_list_workspace
from corpora.deduplication.inputs import Inputs
from corpora.deduplication.join import Join
from corpora.deduplication.output import Output, Written
from corpora.deduplication.scan import UNLISTED, Scan, Scanned, count_numbers, filed_by
from redpajama_v2.source import TOO_LARGE_HINT

PROCESS_BYTES = 190 * 10**6
"""What a process takes before it holds any keys: Python, its libraries, and the batch that it is reading."""
LEAST_MEMORY = PROCESS_BYTES + 10 * 10**6


def deduplicate(
    inputs: Inputs,
    out: str | Path,
    *,
    similarity: float,
    memory: int,
    overwrite: bool = False,
    allow_large: bool = False,
    executor: str = "local",
    workers: int | None = None,
    slurm: dict[str, Any] | None = None,
) -> Summary:
    """Cluster the selection into `out`, or finish doing so. Memory, workers and kills do not change the result.

    `memory` is in bytes, for all processes together: of this machine, or of each Slurm job.
    """
    out = output_folder(out)
    if (level := str(float(similarity))) not in BANDS:
        raise unknown("similarity", similarity, sorted(BANDS))
    runner, working_memory = _share_memory(memory, executor, workers, slurm)
    inputs.review(text_only=True)
    if not allow_large:
        refuse_large([(inputs, "train")], TOO_LARGE_HINT)
    settings = DropListSettings(
        similarity=level,
        filters=sorted(map(str, inputs.rules)),
        dedup=inputs.dedup,
        shards=[Coverage.of(group, codes) for group, codes in inputs.tags.groups],
    )

    def finished_plan() -> dict[str, Any] | None:
        if not (out / SUMMARY_NAME).exists():
            return None
        summary = read_summary(out)
        if summary.settings == settings and not inputs.are_those_of(summary):
            raise BuildError(
                f"{out} was made from other files: their content or their place has changed. "
                "Choose another --out, or replace it with --overwrite."
            )
        return _plan(summary.settings)

    workspace = drop_list_workspace(out)
    with workspace.claim(_plan(settings), finished_plan, overwrite=overwrite) as work:
        if (out / SUMMARY_NAME).exists() and not _is_current(out, inputs):
            warn(f"{out} is damaged or out of date, so it is made again.")
            workspace.receipts.remove(out / SUMMARY_NAME)
        if not (out / SUMMARY_NAME).exists():
            scan = Scan(work, inputs, settings.similarity, working_memory)
            summary = _summarise(_run_stages(scan, out, runner, memory), settings)
            write_summary(out, summary, workspace.receipts.writing)
    summary = read_summary(out)
    if skipped := summary.ledger["skipped"]:  # a job, or an earlier run, may have been the only one to say so
        warn(f"Files were skipped, such as {min(skipped)}. {out / SUMMARY_NAME} lists all {len(skipped):,}.")
    if num_unlisted := summary.ledger["notes"].get(UNLISTED):
        warn(f"The signatures files leave out {num_unlisted:,} rows. Their documents are kept unchecked.")
    return summary


def _share_memory(memory: int, name: str, workers: int | None, slurm: dict[str, Any] | None) -> tuple[Executor, int]:
    """An executor with no more workers than `memory` can hold, and the bytes that each may fill with keys."""
    if memory < LEAST_MEMORY:
        raise OptionError(f"--memory must be at least {_megabytes(LEAST_MEMORY)}, but it is {memory:,} bytes.")
    asked = make_executor(name, workers, slurm)
    wanted = asked.workers if isinstance(asked, LocalExecutor) else workers or 1
    fitting = min(wanted, max((memory - PROCESS_BYTES) // LEAST_MEMORY, 1))
    if workers and fitting < workers:
        needed = _megabytes(PROCESS_BYTES + workers * LEAST_MEMORY)
        warn(f"--memory has room for {fitting} of the {workers} workers. All of them need {needed}.")
    share = memory if fitting == 1 else (memory - PROCESS_BYTES) // fitting  # a lone worker has no parent
    return make_executor(name, fitting, slurm), share - PROCESS_BYTES


def _run_stages(scan: Scan, out: Path, executor: Executor, memory: int) -> Output:
    def run(stage: Scan | Join | Components | Output) -> None:
        for _ in run_pending(executor, stage, stage.tasks):
            pass

    key = digest(scan.inputs.digests)
    # A work file's name ends in the digest of the inputs that it came from. Those of inputs that have changed go.
    for path in scan.folder.glob(f"*{spill.SUFFIX}"):
        if path.stem.rpartition("-")[2] not in (key, *scan.inputs.digests):
            path.unlink()
    run(scan)
    join = Join(scan.folder, key, filed_by(scan), BANDS[scan.similarity][0], scan.memory)
    num_numbers = count_numbers(join.filed)
    if (needed := PROCESS_BYTES + bytes_needed(num_numbers)) > memory:
        raise BuildError(
            f"Finding the components of {num_numbers:,} documents needs --memory {_megabytes(needed)}. Run the command "
            "again with that much: finished work is kept. Or deduplicate fewer shards at a time."
        )
    components = Components(scan.folder, join)
    output = Output(scan.folder, out, scan.inputs, components)
    for stage in (join, components, output):
        run(stage)
    return output


def _summarise(output: Output, settings: DropListSettings) -> Summary:
    inputs, filed = output.inputs, output.components.join.filed
    written = [spill.read_footer(output.path(task), Written) for task in output.tasks]
    ledger, inputs_digests = Ledger(), []
    for scanned in (spill.read_footer(each.path, Scanned) for each in filed):
        ledger = total([ledger, msgspec.convert(scanned.ledger, Ledger)])
        inputs_digests.append(scanned.inputs_digest)
    num_dropped = sum(each.num_dropped for each in written)
    ledger.documents_written -= num_dropped
    count(ledger.documents_dropped, NEAR_DUPLICATE, num_dropped)
    if not ledger.documents_written:
        raise empty_result(f"The selection from {redact_url(inputs.mirror.root)}", ledger)
    return Summary(
        settings=settings,
        inputs_digest=digest(inputs_digests),
        content_digest=digest([each.content_digest for each in written]),
        shards_per_part=inputs.shards_per_task,
        parts=[each.part for each in written],
        num_clusters=sum(each.num_clusters for each in written),
        ledger=dict(ledger),
    )


def _plan(settings: DropListSettings) -> dict[str, Any]:
    """The settings, in a form whose differences read well."""
    shards = {
        f"{each.snapshot}/{each.language}": {"head": each.head, "middle": each.middle} for each in settings.shards
    }
    plan = {**msgspec.structs.asdict(settings), "shards": shards}
    return msgspec.json.decode(msgspec.json.encode(plan))  # tuples become lists, as in a plan that was stored


def _is_current(out: Path, inputs: Inputs) -> bool:
    summary = read_summary(out)
    if not inputs.are_those_of(summary):
        return False
    files = [file for part in summary.parts for file in (part.drop, part.clusters)]
    return all((out / file.path).is_file() and sha256_of(out / file.path) == file.sha256 for file in files)


def _megabytes(num_bytes: int) -> str:
    return f"{math.ceil(num_bytes / 10**6)}MB"
