"""What a run will read of each source, worked out before it starts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from corpora.core.errors import warn
from corpora.core.options import whole_number
from corpora.core.tables import table_lines
from corpora.training.documents import Blocks
from corpora.training.run import TrainingRun
from corpora.training.source import TokenSource


class SourcePlan(NamedTuple):
    source: Any
    """The source's name, as the user gave it."""
    share: float
    """Its share of the run's tokens."""
    num_tokens: int
    epochs: float
    """The number of passes over it by the end of the run, including those of earlier phases."""
    stored_tokens: int
    is_capped: bool
    """Whether it has reached its `max_epochs`."""


@dataclass(frozen=True, repr=False)
class RunDescription:
    """The steps from `first_step`, where the phase starts, up to `num_steps`. It prints as a table."""

    first_step: int
    num_steps: int
    num_tokens: int
    ends_early: bool
    """Whether `max_epochs` ends the run before the step that was asked for."""
    sources: list[SourcePlan]

    def __repr__(self) -> str:
        since = f" from step {self.first_step:,}" if self.first_step else ""
        end = "; max_epochs ends the run there" if self.ends_early else ""
        rows = [("source", "share", "tokens", "epochs", "stored tokens", "")]
        rows += [
            (str(name), f"{share:.1%}", f"{tokens:,}", f"{epochs:,.2f}", f"{stored:,}", "capped" if is_capped else "")
            for name, share, tokens, epochs, stored, is_capped in self.sources
        ]
        count = self.num_steps - self.first_step
        title = f"{count:,} step{'s' * (count != 1)}{since}, {self.num_tokens:,} tokens{end}"
        return "\n".join([title, *table_lines(rows, numeric=True)])


def describe(run: TrainingRun, num_steps: int | None) -> RunDescription:
    """The run up to `num_steps`; by default to its end, or through one epoch if it has none."""
    if num_steps is None:
        num_steps = run.num_steps
    if num_steps is None:
        num_steps = run.first_step + max(run.steps_per_epoch(), 1)
    wanted = whole_number("The number of steps", num_steps, least=run.first_step)
    stop = wanted if run.num_steps is None else min(wanted, run.num_steps)
    num_rows, seq_len = run.first_row(stop), run.settings.seq_len
    before, after = run.mixture.taken(0), run.mixture.taken(num_rows)
    plans = {}
    for number, source in enumerate(run.sources):
        rows = after[number] - before[number]
        if rows and run.settings.shuffle != "rows" and not isinstance(source.documents, Blocks):
            _warn_of_long_document(source, run.global_batch_size * seq_len)
        plans[source] = SourcePlan(
            source=source.name,
            share=rows / max(num_rows, 1),
            num_tokens=rows * seq_len,
            epochs=after[number] / source.rows_per_epoch,
            stored_tokens=source.num_tokens,
            is_capped=number in run.mixture.limits and after[number] >= run.mixture.limits[number],
        )
    as_given = [plans[source] for source in run.by_identity.values()]
    return RunDescription(run.first_step, stop, num_rows * seq_len, stop < wanted, as_given)


def _warn_of_long_document(source: TokenSource, step_tokens: int) -> None:
    """A step that holds little but one document gives a skewed gradient, which is a known cause of loss spikes."""
    length, document = source.documents.longest()
    if 2 * length > step_tokens:
        [origin] = source.documents.origins(np.array([document]))
        warn(
            f"The document {origin.doc_id} of {source.name} has {length:,} tokens, which is more than half a step of "
            f'{step_tokens:,}. shuffle="rows" would spread it over many steps.'
        )
