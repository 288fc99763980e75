"""The warning that a recipe or a built-in step has dropped nearly all of a source."""

from collections.abc import Iterable, Iterator, Sequence

from corpora.core.accounting import Ledger
from corpora.core.errors import warn
from corpora.core.shared_flag import SharedFlag, is_first_worker
from corpora.core.step import Step
from corpora.steps.recipes import RECIPES
from corpora.steps.rule_parser import parse_filters
from corpora.steps.rules import Rules

MAX_QUIET_SHARE = 0.9
MIN_STREAMED_DOCUMENTS = 1000
"""A stream is not judged before its end until it has read this many."""


class DropWatch:
    """Warns once. The published rules were made for English prose, and on other text they drop nearly everything."""

    def __init__(self, source_name: str, steps: Sequence[Step]) -> None:
        self._source_name = source_name
        self._reasons = dict(_recipes_in(steps)) | {
            step.name: (step.reason_start,) for step in steps if step.reason_start
        }
        """For each recipe and built-in step, how its reasons in the ledger start."""
        self._has_warned = SharedFlag()

    def __deepcopy__(self, memo: object) -> "DropWatch":
        """`datasets` copies a stream for each epoch and each transform, and the copies must not warn again."""
        return self

    def check(self, *ledgers: Ledger, is_final: bool = True) -> None:
        """Judge the sum of `ledgers`. Pass `is_final=False` while more documents may follow."""
        num_read = sum(ledger.documents_read for ledger in ledgers)
        if self._has_warned.is_set() or not (is_final or num_read >= MIN_STREAMED_DOCUMENTS):
            return
        counts = [each for ledger in ledgers for each in ledger.documents_dropped.items()]
        for name, starts in self._reasons.items():
            num_dropped = sum(number for reason, number in counts if reason.startswith(starts))
            if num_dropped > MAX_QUIET_SHARE * num_read and is_first_worker():
                self._has_warned.set()
                warn(
                    f"{name} dropped {num_dropped:,} of the {num_read:,} documents of {self._source_name}"
                    f"{'' if is_final else ' so far'} ({num_dropped / num_read:.0%}). The published filters were made "
                    "for English prose, and may not suit this text. See what was dropped with dropped=True (--dropped)."
                )
                return


def _recipes_in(steps: Iterable[Step]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The recipes whose rules are all among the steps, each with those rules' reasons."""
    reasons = {rule.reason for step in steps if isinstance(step, Rules) for rule in step.rules}
    for name in RECIPES if reasons else ():
        if reasons.issuperset(own := tuple(rule.reason for rule in parse_filters([name]))):
            yield name, own
