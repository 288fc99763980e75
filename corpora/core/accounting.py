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

    An unreadable file is counted in `files_skipped` only, since the number of its documents is unknown.

    Attributes:
        files_read: The number of files that were read.
        files_skipped: The files that `on_error="skip"` left out, by reason.
        documents_read: The documents that were found in the files.
        documents_dropped: The documents that were left out, by reason, such as a rule that they failed.
        documents_written: The documents that were kept.
        tokens_encoded: The tokens that the tokenizer made of the text.
        tokens_eos: The EOS tokens that were added.
        tokens_padding: The padding tokens that were added.
        tokens_dropped: The tokens that were left out, by reason, such as a remainder that filled no block.
        tokens_written: The tokens in the result.
        skipped: What `on_error="skip"` left out: a count for each reason, for each file.
        notes: Counts of events that lost no data, such as documents without signals.
        facts: How the result was made, such as the tokenizer's engine and the revision that was read.

    >>> Ledger(documents_read=3, documents_written=2, documents_dropped={"empty": 1})["documents_dropped"]
    {'empty': 1}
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
    notes: dict[str, int] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __str__(self) -> str:
        rows = list(_rows(self))
        # Right-align each number on its own line. Two fixed columns would be wider, because they would add the longest
        # label to the longest number.
        width = max(len(f"{label}  {number:,}") for label, number in rows)
        lines = [label + f"{number:,}".rjust(width - len(label)) for label, number in rows]
        return "\n".join(lines + [f"{name}: {value}" for name, value in sorted(self.facts.items())])


def count(counts: dict[str, int], reason: str, number: int = 1) -> None:
    """Add to one of a ledger's tables. A reason appears only once it has a count."""
    if number:
        counts[reason] = counts.get(reason, 0) + int(number)


def total(ledgers: Iterable[Ledger]) -> Ledger:
    """The sum of some ledgers, as a new one."""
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
