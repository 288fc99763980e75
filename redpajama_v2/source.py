"""RedPajama-V2 as a source: a selection of tags, what is dropped from them, and which columns are made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.documents import Documents
from corpora.core.errors import NetworkError, OptionError, unknown, warn
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.io.locations import File, absolute
from corpora.io.records import Reader
from corpora.sources.base import NOT_IN_SETTINGS, Credit, Source
from redpajama_v2.catalog import CREDIT, LANGUAGES, SNAPSHOTS, Component, Tag, Tags
from redpajama_v2.columns import TYPED_COLUMNS, UPSTREAM_COLUMNS, make_table, needs_of
from redpajama_v2.dedup.drop_list import NEAR_DUPLICATE, DropList, Exclusions
from redpajama_v2.mirror import Mirror
from redpajama_v2.report.quantiles import Quantiles
from redpajama_v2.rules import Rule, parse_filters
from redpajama_v2.selection import Selection
from redpajama_v2.shard import Needs, TagRows, components, read_tag

FAILS = "fails "
"""What stands before a rule in the ledger's reasons."""
# A stream that spans more listings of a remote mirror than this fetches each only when it gets there.
MAX_LISTINGS_AHEAD = 32
# What the `corpora redpajama` commands say of a download that is too large.
TOO_LARGE_HINT = "Select less, as with --num-shards 1, or pass --allow-large."
_OTHER_PLACES = (
    ' Without Together\'s host, read the name "sample", which is on the Hub, or give a mirror as data_dir (--data-dir).'
)


class _PublicReader(Reader):
    """Says what else can be read when Together's host fails."""

    @contextmanager
    def reading(self, file: File, *, is_whole: bool = True) -> Iterator[None]:
        try:
            with super().reading(file, is_whole=is_whole):
                yield
        except NetworkError as error:
            raise type(error)(str(error).removesuffix(_OTHER_PLACES) + _OTHER_PLACES) from None


@dataclass(frozen=True, kw_only=True)
class RedPajama(Selection, Source[Tag]):
    """A unit is a tag. docs/redpajama.md describes the options."""

    text_field: ClassVar[str] = "raw_content"
    variant_option: ClassVar[str] = "name"
    credit: ClassVar[Credit] = CREDIT

    filters: tuple[str, ...] = ()
    report: str | None = field(default=None, metadata=NOT_IN_SETTINGS)
    dedup: bool = False
    exclude: str | None = field(default=None, metadata=NOT_IN_SETTINGS)
    typed: bool = False
    columns: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.name == "redpajama_v2":  # the command's SOURCE without a variant
            object.__setattr__(self, "name", "default")
        if self.name == "demo" and self.revision is not None:
            raise OptionError("The demo is built in, and has no revisions. Leave out revision.")
        if self.name == "demo" and self.data_dir is None:
            from redpajama_v2.demo.mirror import demo_mirror

            object.__setattr__(self, "data_dir", demo_mirror())
        super().__post_init__()
        self.check_selection()
        if self.columns == ():
            raise OptionError("The list of columns is empty. Name at least one, or leave it out to get them all.")
        for column in self.columns or ():
            if column in TYPED_COLUMNS and column not in self._column_types:
                raise OptionError(f"{column} is a typed column. Add typed=True.")
            if column not in self._column_types:
                raise unknown("column", column, self._column_types)
        if self.drops_documents and self.partition == "tail":
            raise OptionError(
                'The tail has no signals, duplicate marks or signatures, so partition="tail" cannot be filtered or '
                'deduplicated. Use partition="head_middle", or read the tail as it is.'
            )
        if self.drop_list:
            self.drop_list.require_filters(self.rules, self.dedup, self.languages or LANGUAGES)

    def review(self, *, text_only: bool) -> None:
        if text_only and not set(self.columns or ()) <= {"raw_content", "doc_id"}:
            raise OptionError("A tokenizer replaces the documents' columns with input_ids. Leave out columns.")
        if self.drops_documents and len(super().partitions) > 1:
            warn(
                "The tail has no signals or duplicate marks, so only head and middle are read. "
                'partition="head_middle" says the same without this warning.'
            )
        if self.dedup and self.snapshots and set(self.snapshots) != set(SNAPSHOTS):
            warn(
                "The published duplicates were found across all 84 snapshots, newest first, so the copy that was kept "
                "of a dropped document may lie in a snapshot that is not selected."
            )
        # The rest needs the mirror. A remote one is asked only when it is listed, so that the cache works offline.
        self._to_review.append(self.needs(text_only))
        if self.is_local:
            self._review_mirror()

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """Quantiles are resolved here, once. The numbers then travel to the workers with the source."""
        return self._quantiles.resolve(parse_filters(self.filters), self.languages or LANGUAGES)

    def rules_of(self, *languages: str) -> list[Rule]:
        """The rules that apply to any of these languages."""
        return [rule for rule in self.rules if rule.applies_to(*languages)]

    @cached_property
    def drop_list(self) -> DropList | None:
        return None if self.exclude is None else DropList.open(absolute(self.exclude))

    @property
    def drops_documents(self) -> bool:
        return bool(self.rules or self.dedup or self.exclude)

    @property
    def partitions(self) -> list[str]:
        return ["head_middle"] if self.drops_documents else super().partitions

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.locate(self.storage, self.data_dir, sample=self.name == "sample", revision=self.revision)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, self._column_types[name]) for name in self._columns(text_only=False)])

    def settings(self) -> dict[str, Any]:
        exclude = self.drop_list.identity() if self.drop_list else None
        return {**super().settings(), "filters": [str(rule) for rule in self.rules], "exclude": exclude}

    def splits(self) -> Sequence[str]:
        return ["train"]

    def units(self, split: str) -> Tags:
        self._review_mirror()
        return self._tags

    def stream_units(self, split: str) -> Tags:
        self._review_mirror()
        return self._stream_tags()

    def stamped_inputs(self, split: str, *, text_only: bool = False) -> Iterator[File]:
        if self.mirror.is_public:  # only the lists of missing files, which are on the Hub, can change
            return iter(self.storage.stamped(self.mirror.missing_lists()))
        self.mirror.list_ahead(self.units(split), self.needs(text_only).components())
        return super().stamped_inputs(split, text_only=text_only)

    def reader(self, ledger: Ledger) -> Reader:
        reader = super().reader(ledger)
        return _PublicReader(**vars(reader)) if self.mirror.is_public else reader

    def files(self, unit: Tag, *, text_only: bool = False) -> list[File]:
        if not self.mirror.is_offered(unit):
            return []
        return [self.mirror.file(component, unit) for component in components(self.mirror, unit, self.needs(text_only))]

    def read(self, unit: Tag, ledger: Ledger, *, text_only: bool = False) -> Iterator[Documents]:
        if not self.mirror.is_offered(unit):
            return
        exclusions = self.drop_list.exclusions(unit) if self.drop_list else None
        for rows in read_tag(self.mirror, unit, self.needs(text_only), self.reader(ledger)):
            kept = rows.take(np.flatnonzero(self.passing(rows, ledger, exclusions)).tolist())
            if exclusions:
                exclusions.note_unchecked(kept.numbers, ledger)
            if kept.numbers:
                yield Documents.of_file(make_table(kept, self._columns(text_only)), unit.shard_id, kept.numbers)

    def passing(self, rows: TagRows, ledger: Ledger, exclusions: Exclusions | None = None) -> Array:
        """Which of `rows` stay. Each of the others is counted once, under the first reason that applies."""
        keep = np.ones(len(rows.numbers), bool)
        for reason, passes in self.checks(rows, exclusions).items():
            count(ledger.documents_dropped, reason, int(np.count_nonzero(keep & ~passes)))
            keep &= passes
        return keep

    def checks(self, rows: TagRows, exclusions: Exclusions | None) -> dict[str, Array]:
        """For each reason to drop a document, which of `rows` are clear of it."""
        checks: dict[str, Array] = {}
        if rules := self.rules_of(rows.tag.language):
            scores = rows.scores()
            checks["no signals"] = scores.present()
            checks.update({f"{FAILS}{rule}": rule.holds(scores) for rule in rules})
        if self.dedup:
            checks["duplicate"] = np.array([not mark for mark in rows.is_duplicate], bool)
        if exclusions:
            checks[NEAR_DUPLICATE] = exclusions.keeps(rows.numbers)
        return checks

    def needs(self, text_only: bool) -> Needs:
        """What the columns and the filters need from the files."""
        return self._needs[text_only]

    def remote_bytes(self, split: str, *, text_only: bool = False) -> int:
        return self.typical_bytes(self.needs(text_only).components())

    def typical_bytes(self, components: Sequence[Component]) -> int:
        """About how large these files of the selection are. The public location is not asked."""
        tags = self.enumerated() if self.name != "sample" and self.data_dir is None else self._tags
        return tags.typical_bytes(components)

    def stratum(self, file: str) -> str:
        tag = Tag.find(file)
        return f"{tag.snapshot}/{tag.language}" if tag else ""

    @cached_property
    def _tags(self) -> Tags:
        _ = self.mirror.missing  # fetched here once, and not again by each worker
        tags = self.offered(self.mirror)
        if self.drop_list:
            self.drop_list.require_coverage(tags)
        return tags

    def _stream_tags(self) -> Tags:
        is_wide = self.mirror.count_requests(self.groups()) > MAX_LISTINGS_AHEAD
        return self.enumerated() if is_wide and not self.drop_list else self._tags

    @cached_property
    def _to_review(self) -> list[Needs]:
        """What `review` has left for `_review_mirror`."""
        return []

    def _review_mirror(self) -> None:
        if not self._to_review:
            return
        self._review_folders(self._to_review[-1])
        if self.report is not None:
            self._quantiles.require(parse_filters(self.filters), self._stream_tags().languages)
        if self.drop_list:
            self.drop_list.review(map(str, self.rules_of(*self._tags.languages)), self.dedup, self._tags)
        self._to_review.clear()

    @cached_property
    def _quantiles(self) -> Quantiles:
        return Quantiles.open(self.report)

    @cached_property
    def _needs(self) -> dict[bool, Needs]:
        signals = [signal for rule in self.rules for signal in rule.signals]
        marks = ["is_duplicate"] if self.dedup else []
        return {text_only: needs_of([*self._columns(text_only), *signals, *marks]) for text_only in (False, True)}

    @property
    def _column_types(self) -> dict[str, pa.DataType]:
        return TYPED_COLUMNS if self.typed else UPSTREAM_COLUMNS

    def _columns(self, text_only: bool) -> list[str]:
        return ["raw_content"] if text_only else list(dict.fromkeys(self.columns or self._column_types))

    def _review_folders(self, needs: Needs) -> None:
        """A mirror may have been made without side files. That gives nulls, unless an option depends on them."""
        sides: list[tuple[Component, str, bool, bool]] = [
            ("quality_signals", "filters", bool(self.rules), needs.any_signals),
            ("duplicates", "dedup", self.dedup, needs.duplicates),
        ]
        lacking = []
        for folder, option, is_set, is_read in sides:
            if is_read and self.mirror.lacks(folder) and not self.mirror.lacks("documents"):
                if is_set:
                    raise OptionError(
                        f"{option} needs {folder}/, which {redact_url(self.mirror.root)} does not have. "
                        f"Fetch it with `corpora redpajama download`, or leave out {option}."
                    )
                lacking.append(f"{folder}/")
        if lacking and "head_middle" in self.partitions:
            warn(
                f"{redact_url(self.mirror.root)} has no {' and no '.join(lacking)}, so what would come from there "
                "is null."
            )
