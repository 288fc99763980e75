"""The ledger: each document or token that goes in comes out, or is counted here under a reason."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from corpora.core.errors import DataError


@dataclass(kw_only=True)
class Ledger(Mapping[str, Any]):
    """The counts of one preparation or build. Read them as attributes or keys; `print` draws them as a table.

    Two equations always hold:

        documents_read = documents_written + sum(documents_dropped.values())
        tokens_encoded + tokens_eos + tokens_padding = tokens_written + sum(tokens_dropped.values())

    Nobody knows how many documents an unreadable file held, so it counts as a file, in `files_skipped`.
    """

    files_read: int = 0
    files_skipped: dict[str, int] = field(default_factory=dict)
    documents_read: int = 0
    documents_dropped: dict[str, int] = field(default_factory=dict)
    documents_written: int = 0
    tokens_encoded: int = 0
    tokens_eos: int = 0
    tokens_padding: int = 0
    tokens_dropped: dict[str, int] = field(default_factory=dict)
    tokens_written: int = 0
    skipped: dict[str, dict[str, int]] = field(default_factory=dict)
    """What `on_error="skip"` passed over: file, then reason, then count."""
    notes: dict[str, int] = field(default_factory=dict)
    """Counts of things that lost nothing, such as documents without signals."""
    facts: dict[str, str] = field(default_factory=dict)
    """How the result was made: the tokenizer's engine, the revision that was read."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __str__(self) -> str:
        rows = list(_rows(self))
        # Not a table of two columns: a long reason may run on below a long number, which keeps it narrow.
        width = max(len(f"{label}  {number:,}") for label, number in rows)
        lines = [label + f"{number:,}".rjust(width - len(label)) for label, number in rows]
        return "\n".join(lines + [f"{name}: {value}" for name, value in sorted(self.facts.items())])


def count(counts: dict[str, int], reason: str, number: int = 1) -> None:
    """Add to one of a ledger's tables. A reason appears only once it has a count."""
    if number:
        counts[reason] = counts.get(reason, 0) + int(number)


def total(ledgers: Iterable[Ledger]) -> Ledger:
    """The sum of some ledgers, which stay as they are."""
    result: dict[str, Any] = {}
    for ledger in ledgers:
        _add(result, dataclasses.asdict(ledger))
    return Ledger(**result)


def imbalances(ledger: Ledger) -> list[str]:
    """A sentence for each of the two equations that does not hold."""
    sides = {
        "documents": (ledger.documents_read, ledger.documents_written + sum(ledger.documents_dropped.values())),
        "tokens": (
            ledger.tokens_encoded + ledger.tokens_eos + ledger.tokens_padding,
            ledger.tokens_written + sum(ledger.tokens_dropped.values()),
        ),
    }
    return [f"{a:,} {what} went in, but {b:,} were written or dropped" for what, (a, b) in sides.items() if a != b]


def empty_result(what: str, ledger: Ledger) -> DataError:
    """The error for a result without rows, which says what emptied it."""
    if ledger.documents_written:
        found = sum(ledger.tokens_dropped.values())
        cause = f'its {found:,} tokens fill no block. Lower seq_len, or pass remainder="pad"'
    elif ledger.documents_dropped:
        reasons = sorted(ledger.documents_dropped.items(), key=lambda item: -item[1])
        listed = "; ".join(f"{reason} ({number:,})" for reason, number in reasons)
        cause = f"all {ledger.documents_read:,} documents were dropped: {listed}. Loosen that, or select more"
    elif ledger.skipped:
        name, counts = next(iter(ledger.skipped.items()))
        cause = f"every file was skipped, such as {name} ({', '.join(counts)}). Check the files, or select more"
    else:
        cause = "its files hold no documents. Check the selection"
    return DataError(f"{what} is empty: {cause}.")


def _rows(ledger: Ledger) -> Iterator[tuple[str, int]]:
    """The label and the number of each count that is worth printing. Reasons come below their total."""
    for name, value in ledger.items():
        label = name.replace("_", " ")
        if isinstance(value, int):
            if value or name in ("documents_read", "documents_written"):
                yield label, value
        elif name == "notes":
            yield from ((f"note: {note}", number) for note, number in sorted(value.items()))
        elif value and name not in ("skipped", "facts"):
            yield label, sum(value.values())
            yield from ((f"  {reason}", number) for reason, number in sorted(value.items()))


def _add(sums: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict):
            _add(sums.setdefault(key, {}), value)
        else:
            sums[key] = value if isinstance(value, str) else sums.get(key, 0) + value
