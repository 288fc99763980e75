"""The option `exclude`: the step that applies a drop list."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from corpora.core.documents import Documents
from corpora.core.errors import InputChanged, OptionError, warn
from corpora.core.ragged import Array
from corpora.core.step import Outcome, Step
from corpora.sources.base import Source
from corpora.steps.drop_list import UNCHECKED, DropList, DroppedRows, ListedFile, RowGroup
from corpora.steps.drop_list_files import file_runs, match_files, match_shards, stored_rows
from corpora.steps.drop_list_options import drops_more, lacking_options, reading_differences, recorded_options


@dataclass(eq=False)
class Exclude(Step):
    """`check_inputs` finds the list's entry for each of the source's files, and those travel to the workers."""

    drop_list: DropList
    selection: Mapping[str, Any]
    """The `Pipeline.selection` that it is part of."""
    has_shard_ids: bool
    _entries: dict[str, ListedFile] = field(default_factory=dict)
    """By shard id, or by URL."""
    _checked_splits: set[str] = field(default_factory=set)
    _last_groups: dict[tuple[int, int], DroppedRows] = field(default_factory=dict)
    """The row groups that the last batch needed, since the next one most likely needs them too."""

    name = "exclude"
    only_marks = True

    @property
    def needs(self) -> Set[str]:
        return set()

    def settings(self) -> list[Any]:
        return [self.drop_list.identity()]

    def check_inputs(self, source: Source[Any], split: str) -> None:
        if split in self._checked_splits:
            return
        used, listed = recorded_options(source, self.selection), self.drop_list.summary.settings.sources
        if self.has_shard_ids:
            entries = match_shards(self.drop_list, source, split)
        else:
            alike = {number for number, each in enumerate(listed) if not reading_differences(each.options, used)}
            entries = match_files(self.drop_list, source, split, lambda entry: entry.source in alike)
        num_selected = Counter(entry.source for entry in entries.values())
        for number in num_selected:
            self._compare_options(listed[number].options, used, source)
        num_covered = sum(
            entry.source in num_selected and (self.has_shard_ids or entry.sha256 is not None)
            for entry in self.drop_list.files
        )
        if len(entries) < num_covered:
            noun = "shard" if self.has_shard_ids else "file"
            warn(
                f"The drop list {self.drop_list.folder} covers {num_covered:,} {noun}s, of which {len(entries):,} are "
                f"selected, so the copy that was kept of a dropped document may lie in a {noun} that is not."
            )
        self._entries.update(entries)
        self._checked_splits.add(split)

    def __call__(self, documents: Documents) -> Outcome:
        assert self._checked_splits, "the units must come from Pipeline.units"
        drops, unchecked, warnings = np.zeros(documents.size, bool), np.zeros(documents.size, bool), {}
        earlier, groups, start = self._last_groups, dict[tuple[int, int], DroppedRows](), 0
        for run in file_runs(documents, self.has_shard_ids):
            span = slice(start, start := start + run.num_documents)
            rows = stored_rows(documents)[span]
            entry = self._entries.get(run.file if self.has_shard_ids else documents.urls[run.file])
            if entry is None:
                raise InputChanged(f"{run.file} appeared after the drop list was compared with the files. Run again.")
            num_rows = entry.num_rows
            for group in _groups_for(entry, rows):
                if (key := (group.part, group.number)) not in groups:
                    groups[key] = earlier.get(key) or self.drop_list.dropped_rows(entry, group)
                if (listed := groups[key].rows.get((entry.name, run.member))) is not None:
                    drops[span] |= np.isin(rows, listed)
                num_rows = entry.num_rows if groups[key].num_rows is None else groups[key].num_rows
            if num_rows is not None and rows.max() >= num_rows:
                unchecked[span] = rows >= num_rows
                warnings[_unchecked_warning(run.file, num_rows)] = unchecked
        self._last_groups = groups
        reason = self.drop_list.summary.settings.reason
        return Outcome(drops={reason: drops}, notes={UNCHECKED: unchecked}, warnings=warnings)

    def _compare_options(self, made: Mapping[str, Any], used: Mapping[str, Any], source: Source[Any]) -> None:
        folder, languages = self.drop_list.folder, source.selected_languages
        if differences := reading_differences(made, used):
            raise OptionError(
                f"The drop list {folder} was made with {', '.join(differences)}, so its rows are other documents than "
                "these. Give the same here, or make a drop list with the options that you mean to use."
            )
        if lacking := lacking_options(made, used, languages):
            raise OptionError(
                f"The drop list {folder} was made with {', '.join(lacking)}, and says nothing of the documents "
                "that were left out so. Give the same here, or make a drop list with the options that you mean to use."
            )
        if drops_more(made, used, languages):
            warn(
                f"The drop list {folder} was made with fewer filters than these, so a cluster whose survivor "
                "fails one is lost whole. Making it with the same filters, steps and dedup avoids that."
            )


def _unchecked_warning(shard_id: str, num_rows: int) -> str:
    return (
        f"The documents of {shard_id.removesuffix('.json.gz')} from row {num_rows} on are kept unchecked: when the "
        "drop list was made, their signatures file or their documents were skipped, or it did not hold them."
    )


def _groups_for(entry: ListedFile, rows: Array) -> list[RowGroup]:
    first, last = int(rows.min()), int(rows.max())
    return [group for group in entry.groups if group.first_row <= last and first <= group.last_row]
