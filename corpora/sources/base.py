"""What a source is: it lists its work units, and reads one unit into batches of documents."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import type_at
from corpora.core.documents import TEXT, Documents
from corpora.core.errors import OptionError
from corpora.core.options import option, require_positive
from corpora.core.ragged import Eos
from corpora.core.step import Step
from corpora.io.locations import File, absolute, is_local
from corpora.io.records import Reader
from corpora.io.storage import Storage
from corpora.token_files.manifest import SourceRecord

Unit = TypeVar("Unit")

LARGE_BYTES = 100e9
SELECT_LESS = "Select less, as with --num-shards 1, or pass --allow-large."
_FILES_AT_ONCE = 1 << 16  # a selection may have millions

# Field metadata for options that say where the data is or how to reach it, not what it is. They stay out of
# `settings()`, and so out of manifests and cards; the input files stand for them.
NOT_IN_SETTINGS = {"private": True}


class Credit(NamedTuple):
    """What a dataset card says about where the data came from."""

    title: str
    homepage: str = ""
    license: str = "other"
    """The Hub's id for it."""
    terms: str = ""
    citation: str = ""


OWN_FILES = Credit("Your own files", license="unknown")


@dataclass(frozen=True, kw_only=True)
class Source(ABC, Generic[Unit]):
    """A corpus, narrowed by its options, which are the fields of the dataclass.

    Making one checks the options and touches no network. Listings belong in cached properties, which travel to the
    workers with the pickled source. Units are small and picklable, and the same whatever the worker count.
    """

    text_field: ClassVar[str | None] = "text"
    """What its default rows call the text. None: it has no such text, and takes no steps or tokenizer options."""
    known_languages: ClassVar[tuple[str, ...]] = ()
    """If its files are divided by language, all the languages. A rule can then be given for one of them."""
    variant_option: ClassVar[str | None] = None
    """The option that the part after the colon sets in a name such as `c4:realnewslike`."""
    unused_options: ClassVar[tuple[str, ...]] = ()
    """Those of the options below that would do nothing for this source, and are refused as unknown."""
    splits_special_tokens: ClassVar[bool] = True
    """The default of `split_special_tokens`: whether a `</s>` in its documents is ordinary text, and not the token."""
    has_shard_ids: ClassVar[bool] = False
    """Whether each unit is a shard with a `shard_id`. Drop lists know the files of other sources by their content."""
    signature_columns: ClassVar[Mapping[str, str]] = {}
    """If it publishes MinHash signatures, the column that holds their keys for each similarity."""

    name: str = field(metadata={"flag": False})
    on_error: Literal["raise", "skip"] = option(
        "raise", "What to do about a bad file or row: stop, or skip and count it."
    )
    max_line_bytes: int = option(256 << 20, "The longest row of a text format that is read.")
    revision: str | None = option(None, "The branch, tag or commit of the source's Hub repository.", metavar="NAME")
    data_dir: str | None = option(
        None,
        "A folder or URL that mirrors the source's layout. For files, where their paths start.",
        metavar="DIR",
        private=True,
    )
    token: str | bool | None = option(None, "The access token for the Hub.", flag=False, private=True)
    storage_options: Any = option(
        None, "fsspec's options for a bucket, or the `headers` of HTTP requests.", flag=False, private=True
    )

    def __post_init__(self) -> None:
        require_positive(max_line_bytes=self.max_line_bytes)
        if self.data_dir is not None and self.revision is not None:
            raise OptionError("revision picks a commit of the public files, which data_dir replaces. Drop one.")
        if self.data_dir is not None:
            object.__setattr__(self, "data_dir", absolute(self.data_dir))

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """Every column that it can supply. Its text is called `text` here, and the pipeline adds `doc_id`."""

    @property
    def default_columns(self) -> list[str]:
        """The columns of its rows when the user names none."""
        return self.schema.names

    @property
    def text_names(self) -> tuple[str, ...]:
        """Every name that its text answers to."""
        return () if self.text_field is None else tuple(dict.fromkeys([TEXT, self.text_field]))

    def column_type(self, name: str) -> pa.DataType | None:
        """None if it has no such column. A dot reaches into a nested field."""
        return type_at(self.schema, name)

    def explain_type(self, name: str) -> str:
        """A sentence on why a column has its type, for the error of a step that cannot use it. It may be empty."""
        return ""

    @abstractmethod
    def splits(self) -> Sequence[str]:
        """The splits that it offers."""

    @abstractmethod
    def units(self, split: str) -> Sequence[Unit]:
        """The units of a split, in order. The sequence may be lazy."""

    @abstractmethod
    def files(self, unit: Unit) -> Sequence[File]:
        """The files that `read` opens for a unit."""

    @abstractmethod
    def read(self, unit: Unit, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        """All of a unit's documents, in batches of a few MB. Only the pipeline calls this, and it does the counting.

        A batch holds at least `columns`, or for a nested field the column around it. Its text is never null.
        """

    def with_own_steps(self, filters: list[Step], steps: list[Step]) -> list[Step]:
        """The user's filters and steps in order, with the steps that the source's own options stand for among them."""
        return filters + steps

    def narrowed(self, columns: Set[str], step_columns: Set[str], steps: Sequence[Step]) -> "Source[Unit]":
        """The source that the pipeline keeps, for a source whose files or units depend on what is needed of it.

        `columns` are all that will be read, and `step_columns` those of them that `steps` need.
        """
        return self

    def validate(self) -> None:
        """Refuse, or warn about, what can be told before anything is read. It is called once, in the user's process."""

    def take_training_split(self) -> None:
        """Before train is read to be trained on, warn of held-out splits that the user may not know of."""

    @property
    def row_schema(self) -> pa.Schema | None:
        """The columns that `rows` makes, for a source that overrides it."""
        return None

    def rows(self, batches: Iterator[Documents], unit: Unit, ledger: Ledger) -> Iterator[pa.Table]:
        """The rows of a unit's documents. A source without text may make its own, and then counts their tokens."""
        return (documents.table for documents in batches if documents.size)

    def shard_id(self, unit: Unit) -> str:
        """With `has_shard_ids`: what the unit's `doc_id`s start with, which is the same in every mirror."""
        raise NotImplementedError

    def stream_units(self, split: str) -> Sequence[Unit]:
        """The same documents as `units`, for a source that can start sooner by including units that prove empty."""
        return self.units(split)

    def stamped_inputs(self, split: str) -> Iterator[File]:
        """The files whose versions decide a split's rows, with their stamps. No other version is read after this."""
        files = (file for unit in self.units(split) for file in self.files(unit))
        while batch := list(islice(files, _FILES_AT_ONCE)):
            yield from self.storage.stamped(batch)

    def index_units(self, units: Iterable[Unit]) -> None:
        """Find where these units start, if that takes reading, so that the workers need not each do it."""

    @property
    def selected_languages(self) -> Sequence[str]:
        """Those of `known_languages` that its options leave."""
        return self.known_languages

    @property
    def default_eos(self) -> Eos:
        return self.default_eos_for(self.settings())

    @classmethod
    def default_eos_for(cls, selection: Mapping[str, Any]) -> Eos:
        """Where the EOS goes under these `settings()`, which a text build has recorded, unless the user chooses."""
        return "after"

    @property
    def is_local(self) -> bool:
        """Whether its files are on this machine, where listing them is cheap and their sizes and times are known."""
        return self.data_dir is not None and is_local(self.data_dir)

    def remote_bytes(self, split: str) -> int:
        """About how much preparing a split downloads, worked out without reading its files."""
        return 0

    @classmethod
    def group_of(cls, file: str) -> str:
        """The part of the source that a document's file belongs to, for reporting shares: a snapshot and language."""
        return ""

    @property
    def credit(self) -> Credit:
        return OWN_FILES

    def earlier_sources(self, split: str) -> Sequence[SourceRecord | None]:
        """The sources that `Documents.source` may name, where text builds are read. None stands for this source."""
        return [None]

    def all_earlier_sources(self) -> Sequence[SourceRecord]:
        """The sources of the text builds in all its splits."""
        return []

    def settings(self) -> dict[str, Any]:
        """The options that decide its rows, as JSON values, without local paths or secrets."""
        fields = (each for each in dataclasses.fields(self) if not each.metadata.get("private"))
        values = {each.name: getattr(self, each.name) for each in fields}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def implied_settings(self) -> dict[str, Any]:
        """The values that it reads with, for options that `settings()` leaves open. This may list its files."""
        return {}

    def locations(self) -> Any:
        """The folders, patterns and addresses that it was given, as a JSON value. It must not need the network."""
        return self.data_dir

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.token, self.storage_options or {})

    def reader(self, ledger: Ledger) -> Reader:
        return Reader(self.storage, ledger, self.on_error == "skip", self.max_line_bytes)


def refuse_large(splits: Sequence[tuple[Source[Any], str]], hint: str) -> None:
    """Stop before a download that would take days, and that the user may not have meant."""
    remote = [(source, split) for source, split in splits if not source.is_local]
    refuse_large_sizes([(f"{source.name} {split}", source.remote_bytes(split)) for source, split in remote], hint)


def refuse_large_sizes(sizes: Sequence[tuple[str, int]], hint: str) -> None:
    """As `refuse_large`, given the name and the bytes of each part of the download."""
    if (size := sum(size for _, size in sizes)) > LARGE_BYTES:
        each = ", ".join(f"{name}: {size / 1e9:,.1f} GB" for name, size in sizes)
        raise OptionError(f"This would download about {size / 1e9:,.0f} GB ({each}). {hint}")
