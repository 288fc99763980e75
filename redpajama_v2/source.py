"""RedPajama-V2 as a source: a selection of tags, and the columns that their files supply."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, ClassVar, Literal

import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.documents import Documents
from corpora.core.errors import NetworkError, OptionError, warn
from corpora.core.options import option
from corpora.core.redaction import redact_url
from corpora.core.step import Step
from corpora.deduplication.keys import key_record
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.signals import BANDS, COMPUTED_SIGNALS, SIGNAL_TYPES
from corpora.sources.base import NOT_IN_SETTINGS, Credit, Source
from corpora.steps.drop_list import DropList
from corpora.steps.exclude import Exclude
from corpora.steps.rules import Rule, Rules
from redpajama_v2.catalog import CREDIT, LANGUAGES, SIGNATURE_COLUMNS, SNAPSHOTS, Component, Tag, Tags
from redpajama_v2.columns import SCHEMA, TYPED_COLUMNS, UPSTREAM_COLUMNS, make_table
from redpajama_v2.mirror import Mirror
from redpajama_v2.selection import Selection
from redpajama_v2.shard import components, components_for, document_fields, read_tag
from redpajama_v2.steps import DropPublishedDuplicates, RequireSignals

# A stream that spans more listings of a remote mirror than this fetches each only when it gets there.
MAX_LISTINGS_AHEAD = 32
_OTHER_PLACES = (
    ' Without Together\'s host, read the name "sample", which is on the Hub, or give a mirror as data_dir (--data-dir).'
)


class _PublicReader(Reader):
    """A reader that adds advice to network errors, on what else can be read when Together's host fails."""

    @contextmanager
    def reading(self, file: File, *, is_whole: bool = True) -> Iterator[None]:
        try:
            with super().reading(file, is_whole=is_whole):
                yield
        except NetworkError as error:
            # A side file is read inside the documents' block, so an error may pass here twice. Add the advice once.
            raise type(error)(str(error).removesuffix(_OTHER_PLACES) + _OTHER_PLACES) from None


@dataclass(frozen=True, kw_only=True)
class RedPajama(Selection, Source[Tag]):
    """RedPajama-V2, with its quality signals. A unit is one shard of one snapshot, language and bucket."""

    text_field: ClassVar[str] = "raw_content"
    variant_option: ClassVar[str] = "name"
    credit: ClassVar[Credit] = CREDIT
    known_languages: ClassVar[tuple[str, ...]] = LANGUAGES
    has_shard_ids: ClassVar[bool] = True
    signature_columns: ClassVar[Mapping[str, str]] = SIGNATURE_COLUMNS

    dedup: bool = option(False, "Drop the published exact duplicates.", drops_documents=True)
    typed: bool = option(False, "Without a tokenizer: give every field and signal as a column of its own.")
    signals: Literal["published", "computed"] = option(
        "published", "Where the signals that follow from the text come from. Computed ones also serve the tail."
    )
    # These three are not options. `narrowed` sets them, and they decide which files are opened.
    _columns: Set[str] = field(default=frozenset(), metadata=NOT_IN_SETTINGS)
    _step_columns: Set[str] = field(default=frozenset(), metadata=NOT_IN_SETTINGS)
    _steps: Sequence[Step] = field(default=(), metadata=NOT_IN_SETTINGS)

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
        if self.needs_side_files and self.partition == "tail":
            raise OptionError(
                'The tail has no signals, duplicate marks or signatures, so partition="tail" cannot be filtered or '
                f'deduplicated by them. Use partition="head_middle", or read the tail as it is.{self._signals_hint}'
            )

    def with_own_steps(self, filters: list[Step], steps: list[Step]) -> list[Step]:
        rules = _rules_in(takewhile(lambda step: not step.changes_text, filters + steps))
        published = SIGNAL_TYPES.keys() & self.schema.names
        on_signals = [rule for rule in rules if not published.isdisjoint(rule.columns)]
        return [
            *([RequireSignals(on_signals)] if on_signals else []),
            *filters,
            *([DropPublishedDuplicates()] if self.dedup else []),
            *steps,
        ]

    def narrowed(self, columns: Set[str], step_columns: Set[str], steps: Sequence[Step]) -> "RedPajama":
        return replace(self, _columns=columns, _step_columns=step_columns, _steps=steps)

    def validate(self) -> None:
        if self.needs_side_files and len(super().partitions) > 1:
            warn(
                "The tail has no signals or duplicate marks, so only head and middle are read. "
                'partition="head_middle" says the same without this warning.' + self._signals_hint
            )
        if self.dedup and self.snapshots and set(self.snapshots) != set(SNAPSHOTS):
            warn(
                "The published duplicates were found across all 84 snapshots, newest first, so the copy that was kept "
                "of a dropped document may lie in a snapshot that is not selected."
            )
        # The other checks need the mirror. Put them off until a remote mirror is listed, so that the cache works
        # offline.
        self._pending_checks.append(self._validate_mirror)
        if self.is_local:
            self._run_pending_checks()
            for step in self._steps:
                step.check_inputs(self, "train")

    @property
    def selected_languages(self) -> Sequence[str]:
        return self.languages or LANGUAGES

    @property
    def needs_side_files(self) -> bool:
        """Whether documents are dropped by what only the head and the middle have, so that the tail is left out."""
        is_signed = self._similarity or any(each.summary.settings.method == "published" for each in self._drop_lists)
        return bool(self.dedup or is_signed) or components_for(self._step_columns) != ["documents"]

    @property
    def partitions(self) -> list[str]:
        return ["head_middle"] if self.needs_side_files else super().partitions

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.locate(self.storage, self.data_dir, sample=self.name == "sample", revision=self.revision)

    @property
    def schema(self) -> pa.Schema:
        if self.signals == "computed":  # the chain computes the signals that a source does not have
            return pa.schema(each for each in SCHEMA if each.name not in COMPUTED_SIGNALS)
        return SCHEMA

    @property
    def default_columns(self) -> list[str]:
        return list(TYPED_COLUMNS if self.typed else UPSTREAM_COLUMNS)

    def column_type(self, name: str) -> pa.DataType | None:
        if similarity := _similarity_of({name}):
            return pa.binary(key_record(BANDS[similarity][0]).itemsize)
        return super().column_type(name)

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.signals == "published":  # the default is left out, so that stored builds still match
            del settings["signals"]
        return settings

    def splits(self) -> Sequence[str]:
        return ["train"]

    def units(self, split: str) -> Tags:
        self._run_pending_checks()
        return self._tags

    def shard_id(self, unit: Tag) -> str:
        return unit.shard_id

    def stream_units(self, split: str) -> Tags:
        self._run_pending_checks()
        return self._stream_tags()

    def stamped_inputs(self, split: str) -> Iterator[File]:
        if self.mirror.is_public:  # only the lists of missing files, which are on the Hub, can change
            return iter(self.storage.stamped(self.mirror.missing_lists()))
        self.mirror.list_ahead(self.units(split), self._with_signatures(components_for(self._columns)))
        return super().stamped_inputs(split)

    def reader(self, ledger: Ledger) -> Reader:
        reader = super().reader(ledger)
        return _PublicReader(**vars(reader)) if self.mirror.is_public else reader

    def files(self, unit: Tag) -> list[File]:
        if not self.mirror.is_offered(unit):
            return []
        opened = components(self.mirror, unit, self._columns)
        return [self.mirror.file(component, unit) for component in opened and self._with_signatures(opened)]

    def read(self, unit: Tag, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        if not self.mirror.is_offered(unit):
            return
        if similarity := _similarity_of(columns):
            from redpajama_v2.minhash import read_signed  # which imports Parquet and Arrow's kernels

            yield from read_signed(self.mirror, unit, similarity, columns - {SIGNATURE_COLUMNS[similarity]}, reader)
            return
        for rows in read_tag(self.mirror, unit, columns, reader):
            documents = Documents.of_file(make_table(rows, columns), unit.shard_id, rows.numbers)
            yield documents._replace(language=unit.language)

    def remote_bytes(self, split: str) -> int:
        read = self._with_signatures(components_for(self._columns))
        # A signatures file has a column for each similarity, of nearly one size, and only one is read.
        return sum(self.typical_bytes([each]) // (len(BANDS) if each == "minhash" else 1) for each in read)

    def typical_bytes(self, components: Sequence[Component]) -> int:
        """About how large these files of the selection are. The public location is not asked."""
        tags = self.enumerated() if self.name != "sample" and self.data_dir is None else self._tags
        return tags.typical_bytes(components)

    @classmethod
    def group_of(cls, file: str) -> str:
        tag = Tag.find(file)
        return f"{tag.snapshot}/{tag.language}" if tag else ""

    @property
    def _signals_hint(self) -> str:
        """For a message about signals that are not there: whether computing them would help."""
        needed = [name for name in SIGNAL_TYPES if name in self._step_columns]
        if published_only := [name for name in needed if name not in COMPUTED_SIGNALS]:
            return f" The signal {published_only[0]} cannot be computed from the text."
        return ' signals="computed" (--signals computed) computes the signals from the text.' if needed else ""

    @cached_property
    def _tags(self) -> Tags:
        self.mirror.fetch_missing_lists()  # here, so that each worker need not
        return self.offered(self.mirror)

    @property
    def _drop_lists(self) -> list[DropList]:
        return [step.drop_list for step in self._steps if isinstance(step, Exclude)]

    @property
    def _similarity(self) -> str | None:
        """That of the published signatures, if deduplication reads them."""
        return _similarity_of(self._columns)

    def _with_signatures(self, opened: list[Component]) -> list[Component]:
        """The signatures tell which rows there are, so with them the documents are opened only for their fields."""
        if not self._similarity:
            return opened
        return ["minhash", *(each for each in opened if each != "documents" or document_fields(self._columns))]

    def _stream_tags(self) -> Tags:
        is_wide = self.mirror.count_requests(self.groups()) > MAX_LISTINGS_AHEAD
        return self.enumerated() if is_wide and not self._drop_lists else self._tags

    @cached_property
    def _pending_checks(self) -> list[Callable[[], None]]:
        """What `validate` has put off until the mirror is listed."""
        return []

    def _run_pending_checks(self) -> None:
        for check in self._pending_checks:
            check()
        self._pending_checks.clear()

    def _validate_mirror(self) -> None:
        self._validate_folders()
        for step in self._steps:
            step.check_languages(self._stream_tags().languages)

    def _validate_folders(self) -> None:
        """Warn of side files that the mirror lacks, whose columns are null. Refuse if a step needs them."""
        if self._similarity and self.mirror.lacks("minhash") and not self.mirror.lacks("documents"):
            raise OptionError(
                f"{redact_url(self.mirror.root)} has no minhash/ folder, where the signatures are. Fetch it with "
                "`corpora redpajama download --components minhash`, or compute signatures from the text with --ngram 5."
            )
        sides: dict[Component, str] = {"quality_signals": "filters", "duplicates": "dedup"}
        lacking = []
        for folder, needed_by in sides.items():
            if (
                folder in components_for(self._columns)
                and self.mirror.lacks(folder)
                and not self.mirror.lacks("documents")
            ):
                if folder in components_for(self._step_columns):
                    raise OptionError(
                        f"{needed_by} needs {folder}/, which {redact_url(self.mirror.root)} does not have. "
                        f"Fetch it with `corpora redpajama download`, or leave out {needed_by}.{self._signals_hint}"
                    )
                lacking.append(f"{folder}/")
        if lacking and "head_middle" in self.partitions:
            warn(
                f"{redact_url(self.mirror.root)} has no {' and no '.join(lacking)}, so what would come from there "
                "is null."
            )


def _similarity_of(columns: Set[str]) -> str | None:
    return next((similarity for similarity, column in SIGNATURE_COLUMNS.items() if column in columns), None)


def _rules_in(steps: Iterable[Step]) -> list[Rule]:
    return [rule for step in steps if isinstance(step, Rules) for rule in step.rules]
