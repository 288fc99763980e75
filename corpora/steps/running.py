"""The part of the pipeline that takes one batch through the steps, and counts what they drop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpora.core.accounting import count
from corpora.core.arrays import column_at, not_null, string_offsets, to_arrow
from corpora.core.documents import DOC_ID, TEXT, Documents
from corpora.core.errors import warn
from corpora.core.ragged import Array
from corpora.core.step import Step
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.steps.chain import Chain
from corpora.steps.terms import kind_of

TOO_LONG = "document too long"


@dataclass(frozen=True)
class StepRunner:
    """Only `Pipeline` makes one."""

    chain: Chain
    text_names: tuple[str, ...]
    """Every name that the source's text answers to."""
    reader: Reader
    """Holds the ledger, and decides whether a document that is too long for a step is refused or skipped."""

    def kept(self, read: Documents) -> Documents:
        """The documents that pass all the steps, with the columns of the result."""
        documents, keep, _ = self._run_steps(read)
        # Columns that only the steps needed go first, so that removing documents does not copy them.
        needed = [name for name in documents.table.column_names if self._is_in_result(name)]
        return self._result(documents._replace(table=documents.table.select(needed)).where(keep))

    def judged(self, read: Documents) -> tuple[Documents, dict[str, Array]]:
        """All the documents, each as it was when it was dropped, and for each reason those that it applies to."""
        removed: list[tuple[Array, pa.Table]] = []
        documents, _, marks = self._run_steps(read, removed)
        documents = self._result(documents)
        if removed:  # put the documents that were removed on the way back in their places
            places, tables = zip(*removed, strict=True)
            remaining = np.setdiff1d(np.arange(read.size), np.concatenate(places))
            table = pa.concat_tables([*tables, documents.table] if documents.size else tables)
            order = to_arrow(np.argsort(np.concatenate([*places, remaining])))
            documents = read._replace(table=table.take(order) if table.num_columns else table)
        return documents, marks

    def _run_steps(
        self, read: Documents, removed: list[tuple[Array, pa.Table]] | None = None
    ) -> tuple[Documents, Array, dict[str, Array]]:
        """Run the steps on a batch, and count what they drop.

        Returns the batch as it is now, which of its documents are kept, and each reason's mask of all that were read.
        Dropped documents are removed only before a step that must not see them. If `removed` is given, it receives the
        places of those, and their columns of the result.
        """
        documents, keep, places = read, np.ones(read.size, bool), np.arange(read.size)
        marks: dict[str, Array] = {}

        def drop(reason: str, drops: Array) -> Array:
            count(self.reader.ledger.documents_dropped, reason, int(np.count_nonzero(drops & keep)))
            marks.setdefault(reason, np.zeros(read.size, bool))[places[drops]] = True
            return keep & ~drops

        for step in self.chain.steps:
            if (too_long := self._too_long(step, documents, keep)).any():
                keep = drop(TOO_LONG, too_long)
            if not (step.only_marks or keep.all()):
                if removed is not None:
                    removed.append((places[~keep], self._result_so_far(documents.where(~keep)).table))
                documents, places, keep = documents.where(keep), places[keep], keep[keep]
            if not documents.size:
                break
            outcome = step(self._view(documents, step.needs))
            documents = self._updated(documents, outcome.columns)
            for reason, drops in outcome.drops.items():
                keep = drop(reason, drops)
            for note, numbers in outcome.notes.items():
                count(self.reader.ledger.notes, note, int(numbers[keep].sum()))
            for message, concerned in outcome.warnings.items():
                if concerned[keep].any():
                    warn(message)
        return documents, keep, marks

    def _too_long(self, step: Step, documents: Documents, keep: Array) -> Array:
        """Which of the kept documents are over the step's limit. Unless bad rows are skipped, the first is refused."""
        if step.max_text_bytes is None or not documents.size:
            return np.zeros(documents.size, bool)
        sizes = np.diff(string_offsets(documents.column(TEXT)))
        too_long, reader = keep & (sizes > step.max_text_bytes), self.reader
        for index in np.flatnonzero(too_long).tolist():
            cause = (
                f"the text has {sizes[index]:,} bytes, and the step {step.name!r} takes at most "
                f"{step.max_text_bytes:,}. Split the document"
                + ("" if reader.skip else ', or pass on_error="skip" (--on-error skip) to count it and go on')
            )
            file = File(documents.files[index], documents.files[index])
            reader.bad_row(file, f"row {documents.rows[index]}", cause, reason=TOO_LONG, is_document=False)
        return too_long

    def _view(self, documents: Documents, names: Iterable[str]) -> Documents:
        """The documents with just these columns, under these names. Nothing is copied."""

        def column(name: str) -> pa.Array:
            return (
                documents.doc_ids()
                if name == DOC_ID
                else column_at(documents.table, TEXT if name in self.text_names else name)
            )

        return documents.with_columns({name: column(name) for name in names})

    def _updated(self, documents: Documents, columns: Mapping[str, pa.Array]) -> Documents:
        if not columns:
            return documents
        changed = {TEXT if name in self.text_names else name: column for name, column in columns.items()}
        # A field that was read on its own, such as `meta.score`, is out of date once `meta` has changed.
        stale = tuple(f"{name}." for name in changed)
        rest = (name for name in documents.table.column_names if not name.startswith(stale))
        updated = {name: documents.column(name) for name in rest} | changed
        # Likewise write a changed field into the record around it, which would otherwise still hold the old value.
        for name, column in changed.items():
            for path in self.text_names if name == TEXT else [name]:
                for outer in [each for each in updated if path.startswith(f"{each}.")]:
                    updated[outer] = _with_field(updated[outer], path.removeprefix(f"{outer}."), column)
        return documents.with_columns(updated)

    def _result(self, documents: Documents) -> Documents:
        """The documents with the columns of the result. What a step adds is null where that step was never reached."""
        table = documents.table
        for field in self.chain.added:
            if field.name not in table.column_names:
                table = table.append_column(field, pa.nulls(documents.size, field.type))
        return self._view(documents._replace(table=table), self.chain.schema.names)

    def _result_so_far(self, dropped: Documents) -> Documents:
        """As `_result`, for documents that leave early. Their signals are those of their text as it is now."""
        if step := self.chain.result_signals:
            dropped = self._updated(dropped, step(self._view(dropped, step.needs)).columns)
        return self._result(dropped)

    def _is_in_result(self, column: str) -> bool:
        names = (TEXT if name in self.text_names else name for name in self.chain.schema.names)
        return any(name == column or name.startswith(f"{column}.") for name in names)


def _with_field(records: pa.Array, path: str, values: pa.Array) -> pa.Array:
    """`records` with `values` at the dotted `path`. Their type stays, so a new or retyped field is left out."""
    if not pa.types.is_struct(records.type):
        return records
    members = records.flatten()
    for index, field in enumerate(records.type):
        if path == field.name and kind_of(values.type) == kind_of(field.type) == "text":
            members[index] = values.cast(field.type)
        elif path == field.name and values.type == field.type:
            members[index] = values
        elif path.startswith(f"{field.name}."):
            members[index] = _with_field(members[index], path.removeprefix(f"{field.name}."), values)
    return pa.StructArray.from_arrays(members, fields=list(records.type), mask=to_arrow(~not_null(records)))
