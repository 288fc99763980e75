"""`corpora.report`: scan the sources, fetch the examples, and write the page."""

import os
import sqlite3
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from corpora.core.accounting import empty_result, total
from corpora.core.errors import BuildError, OptionError
from corpora.core.options import whole_number
from corpora.core.redaction import redact_url
from corpora.io.atomic import atomic_path
from corpora.io.locations import absolute, is_local
from corpora.jobs.executors import LocalExecutor, num_cores
from corpora.reports.groups import ScannedGroup, ScannedSource, scan_groups
from corpora.reports.inputs import SurveyedInput, surveyed_inputs
from corpora.reports.page import explorer_data, render
from corpora.reports.saved import Report, ReportedSource
from corpora.reports.scan import Sampling
from corpora.routing import SourceSpec, parse_sources
from corpora.sources.base import refuse_large

_OWN_OPTIONS = ("max_documents", "seed", "workers", "allow_large")
_TOO_LARGE_HINT = "A sample is enough to choose thresholds by. Give --max-documents 100000, or pass --allow-large."


def report(
    sources: SourceSpec | Sequence[SourceSpec],
    out: str | os.PathLike[str],
    *,
    max_documents: int | str | None = None,
    seed: int = 0,
    workers: int | None = None,
    allow_large: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a page for choosing filters, and return its numbers, as `corpora report --json` prints them.

    The page is written whole or not at all, and is the same for any number of workers.

    Args:
        sources: Names, paths or mappings, as for `corpora.build`.
        out: The HTML file to write.
        max_documents: Read only this many documents, from units that are chosen at random. Sources get equal shares.
        seed: Decides which units those are.
        workers: How many processes to use. The default is every core.
        allow_large: Go ahead with a download of over 100 GB.
        **options: The options of the sources, and `filters`, `steps`, `exclude` and the others that clean them.

    >>> numbers = corpora.report("data/*.jsonl", "report.html", filters="gopher")  # doctest: +SKIP
    >>> numbers["documents_kept"] / numbers["documents_read"]  # doctest: +SKIP
    0.71
    """
    path, entries = _page_path(out), parse_sources(sources, options.get("data_dir"))
    executor = LocalExecutor(num_cores() if workers is None else whole_number("workers", workers, least=1))
    sampling = None
    if max_documents is not None:
        sampling = Sampling(
            whole_number("max_documents", max_documents, least=len(entries)), whole_number("seed", seed)
        )
    elif seed:
        raise OptionError("The option seed chooses the sample of max_documents. Add max_documents, or leave seed out.")
    options = {name: value for name, value in options.items() if value is not None}
    inputs = surveyed_inputs(entries, options, _OWN_OPTIONS)
    if not (allow_large or sampling):
        refuse_large([(each.input.source, each.input.record.split) for each in inputs], _TOO_LARGE_HINT)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as page:
        page.touch()  # so that a folder without permission shows before the scan
        scanned = _scan_sources(inputs, executor, sampling)
        groups = _named([group for each in scanned for group in each.groups])
        saved = _saved(inputs, scanned, groups, sampling)
        page.write_bytes(render(saved, explorer_data(entries, options, inputs, groups)))
    return msgspec.to_builtins(saved)


def _page_path(out: str | os.PathLike[str]) -> Path:
    location = absolute(os.fspath(out))
    if not is_local(location):
        raise OptionError(f"--out must be a local file, not {redact_url(location)}. Write there, and then copy it.")
    if Path(location).is_dir():
        raise OptionError(f"{out} is a folder. Give --out a file, such as {Path(location, 'report.html')}.")
    return Path(location)


def _scan_sources(
    inputs: Sequence[SurveyedInput], executor: LocalExecutor, sampling: Sampling | None
) -> list[ScannedSource]:
    """With `sampling`, the sources get equal shares, and what a small one leaves of its share goes to the others.

    A source's size is known only once it is read. So those with the fewest units go first, and if a later one still
    proves small, the large ones are read again with their greater share.
    """
    if sampling is None:
        return [_scan_source(source, executor, None) for source in inputs]
    scanned: dict[int, ScannedSource] = {}
    waiting = sorted(range(len(inputs)), key=lambda index: len(inputs[index].units))
    while True:
        left = sampling.max_documents - sum(each.size for index, each in scanned.items() if index not in waiting)
        large = []
        for place, index in enumerate(waiting):
            share = left // (len(waiting) - place)
            scanned[index] = _scan_source(inputs[index], executor, Sampling(share, sampling.seed))
            left -= scanned[index].size
            if scanned[index].size == share:
                large.append(index)
        if large == waiting[len(waiting) - len(large) :]:  # no small source came after a large one
            return [scanned[index] for index in range(len(inputs))]
        waiting = large


def _scan_source(source: SurveyedInput, executor: LocalExecutor, sampling: Sampling | None) -> ScannedSource:
    with tempfile.TemporaryDirectory(prefix="corpora-report-") as folder:
        try:
            scanned = scan_groups(source, executor, Path(folder), sampling)
        except sqlite3.Error as error:
            raise BuildError(f"Cannot count domains in {folder}: {error}. Set TMPDIR to a folder with room.") from None
    if not scanned.groups:
        raise empty_result(f"The source {source.name}", scanned.ledger)
    return scanned


def _named(groups: Sequence[ScannedGroup]) -> dict[str, ScannedGroup]:
    """A group is named by its language, by its source if it has none, and by both where the first is ambiguous."""
    short = [group.saved.language or group.saved.source for group in groups]
    return {
        f"{group.saved.source} {name}" if group.saved.language and short.count(name) > 1 else name: group
        for name, group in zip(short, groups, strict=True)
    }


def _saved(
    inputs: Sequence[SurveyedInput],
    scanned: Sequence[ScannedSource],
    groups: dict[str, ScannedGroup],
    sampling: Sampling | None,
) -> Report:
    ledger = total(each.ledger for each in scanned)
    return Report(
        documents_read=ledger.documents_read,
        documents_kept=ledger.documents_written,
        words_read=sum(group.saved.words_read for group in groups.values()),
        words_kept=sum(group.saved.words_kept for group in groups.values()),
        max_documents=sampling.max_documents if sampling else None,
        seed=sampling.seed if sampling else None,
        sources=[
            ReportedSource(source.name, source.input.record.selection, len(source.units), result.units_read)
            for source, result in zip(inputs, scanned, strict=True)
        ],
        ledger=dict(ledger),
        groups={name: group.saved for name, group in groups.items()},
    )
