"""Gathering what the tasks found into `files.json` and `dedup.json`, which are written last."""

from collections import Counter

import msgspec

from corpora.core.accounting import Ledger, count, empty_result, total
from corpora.core.options import digest
from corpora.deduplication import spill
from corpora.deduplication.components import ComponentsFooter
from corpora.deduplication.corpus import Corpus
from corpora.deduplication.output import Output, Written
from corpora.deduplication.scan import Scan, ScannedFiles
from corpora.deduplication.survivors import with_text
from corpora.jobs.receipts import Receipts
from corpora.steps.drop_list import FILES_NAME, SUMMARY_NAME, ListedFile, Loss, Summary
from corpora.steps.drop_watch import DropWatch
from corpora.token_files.writing import stored_file

_METHODS = {
    "published": "the published MinHash signatures, at similarity {similarity}",
    "minhash": "MinHash signatures computed from runs of {ngram} words, at similarity {similarity}",
    "exact": "the exact bytes of the text",
}


def compared_by(summary: Summary) -> str:
    return _METHODS[summary.settings.method].format(**msgspec.structs.asdict(summary.settings))


def write_summary(scan: Scan, output: Output) -> Summary:
    settings, names = output.settings, [source.name for source in output.settings.sources]
    scanned = [spill.read_footer(scan.path(task, "files"), ScannedFiles) for task in scan.tasks]
    written = [spill.read_footer(output.path(task), Written) for task in output.tasks]
    found = spill.read_footer(output.components.path(0), ComponentsFooter)
    losses = [Loss(names[source], names[to], number) for source, to, number in found.losses if number]
    ledgers = [msgspec.convert(each.ledger, Ledger) for each in scanned]
    _warn_of_heavy_drops(scan.corpus, ledgers)
    ledger = total(ledgers)
    num_dropped = sum(loss.num_documents for loss in losses)
    ledger.documents_written -= num_dropped
    count(ledger.documents_dropped, settings.reason, num_dropped)
    if not ledger.documents_written:
        raise empty_result(f"The selection from {', '.join(names)}", ledger)

    files = _listed_files(scan, scanned, written)
    _write(output, FILES_NAME, msgspec.json.encode(files))
    survivors = {
        cluster.cluster_id: with_text(cluster, scan.corpus, task)
        for task, each in enumerate(written)
        for cluster in each.largest
    }
    identities = [(file.source, file.name, file.sha256, file.num_rows) for file in files]
    summary = Summary(
        settings=settings,
        inputs_digest=digest([each.inputs_digest for each in scanned]),
        content_digest=digest([identities, [each.content_digest for each in written]]),
        files=stored_file(output.out, FILES_NAME),
        parts=[each.part for each in written],
        num_clusters=sum(each.num_clusters for each in written),
        losses=losses,
        largest_clusters=[survivors[cluster_id] for _, cluster_id in found.largest],
        ledger=dict(ledger),
    )
    _write(output, SUMMARY_NAME, msgspec.json.format(msgspec.json.encode(summary, order="deterministic")))
    return summary


def _warn_of_heavy_drops(corpus: Corpus, task_ledgers: list[Ledger]) -> None:
    for number, each in enumerate(corpus.inputs):
        own = (ledger for task, ledger in zip(corpus.tasks, task_ledgers, strict=True) if task.source == number)
        DropWatch(each.record.name, each.pipeline.chain.steps).check(*own)


def _listed_files(scan: Scan, scanned: list[ScannedFiles], written: list[Written]) -> list[ListedFile]:
    files = {(file.source, file.name): file for each in scanned for file in each.files}
    for task, each in zip(scan.corpus.tasks, written, strict=True):
        for name, groups in each.groups.items():
            files[task.source, name].groups += groups
    num_copies = Counter(file.sha256 for file in files.values())
    for file in files.values():
        if file.sha256 is None or num_copies[file.sha256] == 1:
            file.place = None  # so that the list's bytes do not depend on where its inputs lie
    return list(files.values())


def _write(output: Output, name: str, content: bytes) -> None:
    with Receipts(output.out).writing(output.out / name) as temporary:
        temporary.write_bytes(content + b"\n")
