"""Reading one shard's signals and duplicate marks into columns. The documents file stays shut."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from corpora.core.accounting import Ledger
from corpora.core.ragged import Array
from redpajama_v2.catalog import Tag
from redpajama_v2.dedup.drop_list import NEAR_DUPLICATE, Exclusions
from corpora.reports.subject import Subject
from redpajama_v2.shard import TagRows, read_tag
from redpajama_v2.source import FAILS

MARKS = ("has_signals", "is_duplicate", "is_near_duplicate")


class Measured(NamedTuple):
    """A row for each document of a shard."""

    tag: Tag
    rows: Array
    values: Array
    """A column for each of the subject's terms and then each of `MARKS`, with NaN for null."""
    words: Array
    kept: Array
    fails: Array
    """A column for each of `reasons`."""
    domains: list[str | None]

    @property
    def term_columns(self) -> Array:
        return self.values.T[: -len(MARKS)]

    def mark(self, name: str) -> Array:
        return self.values[:, MARKS.index(name) - len(MARKS)]

    def domain_counts(self) -> list[tuple[str, int, int]]:
        """Each domain's documents, and how many of them are kept."""
        read = Counter(filter(None, self.domains))
        kept = Counter(domain for domain, is_kept in zip(self.domains, self.kept.tolist(), strict=True) if is_kept)
        return [(domain, read[domain], kept[domain]) for domain in sorted(read)]


def reasons(subject: Subject, language: str) -> list[str]:
    """What may remove a document of this language, in the loader's order."""
    checks = subject.checks(TagRows.empty(Tag("", 0, language, "")), None)
    names = [reason.removeprefix(FAILS) for reason in checks]
    return [*names, NEAR_DUPLICATE] if subject.drop_list else names


def measure(subject: Subject, tag: Tag, ledger: Ledger) -> Measured:
    """A whole shard. `ledger` gets the counts that loading it would give."""
    exclusions = subject.drop_list.exclusions(tag) if subject.drop_list else None
    batches = [_measure_batch(subject, TagRows.empty(tag), ledger, exclusions)]  # gives an empty shard its columns
    for rows in read_tag(subject.mirror, tag, subject.needs(text_only=False), subject.reader(ledger)):
        batches.append(_measure_batch(subject, rows, ledger, exclusions))
    _, *columns, domains = zip(*batches, strict=True)
    numbers, values, words, kept, fails = map(np.concatenate, columns)
    ledger.documents_written += int(kept.sum())
    if exclusions:
        exclusions.note_unchecked(numbers[kept].tolist(), ledger)
    return Measured(tag, numbers, values, words, kept, fails, [domain for batch in domains for domain in batch])


def _measure_batch(subject: Subject, rows: TagRows, ledger: Ledger, exclusions: Exclusions | None) -> Measured:
    scores, checks = rows.scores(), subject.checks(rows, exclusions)
    present = scores.present()
    # A document without signals is counted under that reason, and not under every rule as well.
    fails = [~passes & present if reason.startswith(FAILS) else ~passes for reason, passes in checks.items()]
    marks = [present, np.array(rows.is_duplicate, float), ~checks.get(NEAR_DUPLICATE, np.ones_like(present))]
    return Measured(
        tag=rows.tag,
        rows=np.array(rows.numbers, np.int64),
        values=np.column_stack([*(term.values(scores) for term in subject.terms), *marks]),
        words=np.nan_to_num(scores.numbers("rps_doc_word_count")).astype(np.int64),
        kept=subject.passing(rows, ledger, exclusions),
        fails=np.array(fails, bool).reshape(len(fails), len(present)).T,
        domains=[signals.domain if signals else None for signals in rows.signals],
    )
