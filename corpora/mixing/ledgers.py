"""The ledger of each source of a mix. Each stored document is read once, and once more for each time it is repeated."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from corpora.core.accounting import Ledger, count
from corpora.io.binary import chunks
from corpora.mixing.index import IndexedBuild
from corpora.mixing.planning import MixPlan
from corpora.mixing.shards import ShardRecord

NOT_NEEDED = "not needed for the mix"


def source_ledgers(plan: MixPlan, work: Path, records: Sequence[ShardRecord]) -> dict[str, Ledger]:
    """By the sources' names in the mix. A build's shards count as files in the ledger of its first source."""
    written_documents = np.sum([record.num_documents for record in records], axis=0).tolist()
    written_tokens = np.sum([record.num_tokens for record in records], axis=0).tolist()
    written, ledgers = zip(written_documents, written_tokens, strict=True), {}
    for number, sources in enumerate(plan.sources):
        stored = _stored_counts(IndexedBuild(plan, number, work), len(sources))
        for source, (num_empty, num_documents, num_tokens) in zip(sources, stored, strict=True):
            ledgers[source.name] = _ledger(num_empty, num_documents, num_tokens, *next(written))
        ledgers[sources[0].name].files_read = len(plan.builds[number].shards)
    return ledgers


def _stored_counts(build: IndexedBuild, num_sources: int) -> list[list[int]]:
    """For each source of a build: its documents that have no tokens, its other documents, and its tokens."""
    counts = np.zeros((3, num_sources), np.int64)
    for start, stop in chunks(len(build)):
        sources, lengths = build.origins(np.arange(start, stop))["source"], build.lengths(start, stop)
        for sums, values in zip(counts, (lengths == 0, lengths > 0, lengths), strict=True):
            sums += np.bincount(sources, values, num_sources).astype(np.int64)
    return counts.T.tolist()


def _ledger(num_empty: int, num_documents: int, num_tokens: int, documents_written: int, tokens_written: int) -> Ledger:
    """No document is repeated before all have come once, so a source has repeats or unused documents, never both."""
    ledger = Ledger(
        documents_read=num_empty + max(num_documents, documents_written),
        documents_written=documents_written,
        tokens_encoded=max(num_tokens, tokens_written),
        tokens_written=tokens_written,
    )
    count(ledger.documents_dropped, "empty", num_empty)
    count(ledger.documents_dropped, NOT_NEEDED, max(num_documents - documents_written, 0))
    count(ledger.tokens_dropped, NOT_NEEDED, max(num_tokens - tokens_written, 0))
    count(ledger.notes, "documents repeated", max(documents_written - num_documents, 0))
    return ledger
