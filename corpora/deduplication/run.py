"""`corpora.dedup`: share out the memory, run the stages, and write the summary last."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from corpora.core.accounting import Ledger, empty_result
from corpora.core.errors import BuildError, OptionError, warn
from corpora.core.options import digest
from corpora.deduplication import spill
from corpora.deduplication.choosing import choose_corpus
from corpora.deduplication.components import Components, bytes_needed
from corpora.deduplication.corpus import Corpus
from corpora.deduplication.join import Join
from corpora.deduplication.keys import NOTES, UNLISTED
from corpora.deduplication.output import Output
from corpora.deduplication.scan import Scan, count_numbers, scan_results
from corpora.deduplication.summary import compared_by, write_summary
from corpora.deduplication.workspace import drop_list_workspace, finished_plan, is_current, plan_differences, plan_of
from corpora.jobs.executors import Executor, LocalExecutor, make_executor, run_pending
from corpora.jobs.workspace import Workspace, output_folder
from corpora.routing import SourceSpec
from corpora.sources.base import SELECT_LESS, refuse_large
from corpora.steps.drop_list import SUMMARY_NAME
from corpora.steps.drop_list_versions import open_drop_list

PROCESS_BYTES = 190 * 10**6
"""What a process takes before it holds any keys: Python, its libraries, and the batch that it is reading."""
KERNEL_BYTES = 100 * 10**6
"""What the compiled MinHash kernel and its compiler's library add to that."""
LEAST_KEY_BYTES = 10 * 10**6
_OWN_OPTIONS = ("similarity", "exact", "ngram", "memory", "workers", "executor", "slurm", "overwrite", "allow_large")


def dedup(
    sources: SourceSpec | Sequence[SourceSpec],
    out: str | os.PathLike[str],
    *,
    similarity: float | None = None,
    exact: bool = False,
    ngram: int | None = None,
    memory: int | str = "2GB",
    workers: int | None = None,
    executor: str = "local",
    slurm: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    allow_large: bool = False,
    **options: Any,
) -> Ledger:
    """Find the duplicates among `sources`, write a drop list for `exclude=` to the folder `out`, and return the ledger.

    The list is the same whatever the memory, the workers or the crashes on the way: call it again to resume.

    Args:
        sources: Names, paths or mappings, as for `corpora.build`. A cluster's first document survives.
        similarity: 0.7, 0.8 (the default), 0.9 or 1.0: about the Jaccard similarity from which documents match.
        exact: Compare the bytes of the texts, in place of their MinHash signatures.
        ngram: The words in a shingle, 5 by default. Giving it also keeps RedPajama-V2's published signatures unused.
        memory: Bytes, or a size such as "4GB", for all processes of this machine or of each Slurm job.
        workers, executor, slurm, overwrite, allow_large: As for `corpora.build`.
        options: The sources' options. Only documents that pass `filters` and `steps` take part.

    >>> corpora.dedup(["books", "web"], "near", similarity=0.8).documents_dropped  # doctest: +SKIP
    {'near duplicate': 31}
    """
    workspace, memory = drop_list_workspace(output_folder(out)), _in_bytes(memory)
    asked = {"similarity": similarity, "exact": exact, "ngram": ngram}
    corpus = choose_corpus(sources, options, asked, workspace.owns, _OWN_OPTIONS)
    process_bytes = PROCESS_BYTES + (KERNEL_BYTES if corpus.comparing.method == "minhash" else 0)
    runner, key_bytes = _share_memory(memory, process_bytes, executor, workers, slurm)
    if not allow_large:
        refuse_large([(each.source, each.record.split) for each in corpus.inputs], SELECT_LESS)
    if not corpus.tasks:
        raise empty_result("The selection", Ledger())
    corpus.refuse_overlap()

    out, plan, compare = workspace.out, plan_of(corpus.settings), partial(plan_differences, corpus)
    with workspace.claim(plan, partial(finished_plan, out, corpus), overwrite=overwrite, compare=compare) as work:
        if (out / SUMMARY_NAME).exists() and not is_current(out, corpus):
            warn(f"{out} is damaged or out of date, so it is made again.")
            workspace.receipts.remove(out / SUMMARY_NAME)
        if not (out / SUMMARY_NAME).exists():
            _make(Scan(work, corpus, key_bytes), workspace, runner, memory, process_bytes)
    summary = open_drop_list(out).summary
    ledger = Ledger(**summary.ledger)
    ledger.facts["compared by"] = compared_by(summary)
    if skipped := ledger.skipped:  # a job, or an earlier run, may have been the only one to say so
        warn(f"Files were skipped, such as {min(skipped)}. {out / SUMMARY_NAME} lists all {len(skipped):,}.")
    if num_unlisted := ledger.notes.get(NOTES[UNLISTED]):
        warn(f"The signatures files leave out {num_unlisted:,} rows. Their documents are kept unchecked.")
    return ledger


def _share_memory(
    memory: int, process_bytes: int, name: str, workers: int | None, slurm: Mapping[str, Any] | None
) -> tuple[Executor, int]:
    """An executor with no more workers than `memory` can hold, and the bytes that each may fill with keys."""
    if memory < (least := process_bytes + LEAST_KEY_BYTES):
        raise OptionError(f"--memory must be at least {_megabytes(least)}, but it is {memory:,} bytes.")
    asked = make_executor(name, workers, slurm)
    wanted = asked.workers if isinstance(asked, LocalExecutor) else workers or 1
    fitting = min(wanted, max((memory - process_bytes) // least, 1))
    if workers and fitting < workers:
        needed = _megabytes(process_bytes + workers * least)
        warn(f"--memory has room for {fitting} of the {workers} workers. All of them need {needed}.")
    share = memory if fitting == 1 else (memory - process_bytes) // fitting  # a lone worker has no parent
    return make_executor(name, fitting, slurm), share - process_bytes


def _make(scan: Scan, workspace: Workspace, executor: Executor, memory: int, process_bytes: int) -> None:
    def run(stage: Scan | Join | Components | Output) -> None:
        for _ in run_pending(executor, stage, stage.tasks):
            pass

    corpus = scan.corpus
    key = digest(corpus.digests)
    # A work file's name ends in the digest of the inputs that it came from. Those of inputs that have changed go.
    current = {f"{each}{spill.SUFFIX}" for each in (key, *corpus.digests)}
    for path in scan.folder.glob("[!.]*.spill*"):
        if path.name.rpartition("-")[2] not in current:
            path.unlink()
    _prepare(corpus, [task for task in scan.tasks if not scan.is_done(task)])
    run(scan)
    join = Join(scan.folder, key, scan_results(scan), corpus.comparing.num_bands, scan.memory)
    num_numbers = count_numbers(join.results)
    if (needed := process_bytes + bytes_needed(num_numbers, len(corpus.inputs))) > memory:
        raise BuildError(
            f"Finding the components of {num_numbers:,} documents needs --memory {_megabytes(needed)}. Run the command "
            "again with that much: finished work is kept. Or deduplicate less at a time."
        )
    components = Components(scan.folder, join)
    output = Output(scan.folder, workspace.out, corpus.settings, components)
    for stage in (join, components, output):
        run(stage)
    stored = {SUMMARY_NAME, *(file.path for file in write_summary(scan, output).stored_files())}
    for path in set(workspace.own_files()) - {Path(workspace.out, name) for name in stored}:
        workspace.receipts.remove(path)  # a part of an earlier attempt, which had more tasks


def _prepare(corpus: Corpus, tasks: Sequence[int]) -> None:
    """Do once what each worker would otherwise do for itself."""
    for number in sorted({corpus.tasks[task].source for task in tasks}):
        own = (task for task in tasks if corpus.tasks[task].source == number)
        corpus.inputs[number].source.index_units(unit for task in own for unit in corpus.units_of(task))
        corpus.inputs[number].pipeline.prepare()
    if tasks:
        corpus.comparing.prepare()


def _in_bytes(size: int | str) -> int:
    """500MB and 4G count in thousands, and 512MiB in 1,024s."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)(I?)B?", str(size).strip().upper())
    if not match:
        raise OptionError(f"--memory: {size!r} is not a size such as 500MB, 4GB or 1.5GiB.")
    return round(float(match[1]) * (1024 if match[3] else 1000) ** ["", "K", "M", "G", "T"].index(match[2]))


def _megabytes(num_bytes: int) -> str:
    return f"{math.ceil(num_bytes / 10**6)}MB"
