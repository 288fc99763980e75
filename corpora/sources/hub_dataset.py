"""Any dataset repository of data files on the Hugging Face Hub, or a copy of one."""

import dataclasses
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import type_at
from corpora.core.documents import DOC_ID, TEXT
from corpora.core.errors import InputChanged, OptionError, Unreachable, warn
from corpora.core.options import option, require_positive
from corpora.io import hub, shared_answers
from corpora.io.archives import may_be_archive
from corpora.io.arrow_rows import column_paths
from corpora.io.dataset_card import CardConfig, DatasetCard
from corpora.io.formats import dialect_format, require_format
from corpora.io.locations import File, is_http, is_local
from corpora.io.records import Reader
from corpora.io.repository import CommitFiles, CopiedFiles, RepositoryFiles
from corpora.io.retries import quick_check
from corpora.io.rows import Dialect, SampleBy
from corpora.registry import NAMED_CORPORA
from corpora.sources.base import Credit
from corpora.sources.data_files import DataFiles
from corpora.sources.hub_layout import config_files, refuse_config_of_script
from corpora.sources.sampling import sample_schema

GLANCE_ROWS = 10
_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# What may go from somebody's card into a published one. Anything else could be read as Markdown or HTML there.
_LICENSE_ID = re.compile(r"[a-z0-9][a-z0-9 .+-]{0,99}", re.IGNORECASE)
_LICENSE_LINK = re.compile(r"https?://[\w./%#?=&:~+-]{1,300}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class HubDataset(DataFiles):
    """One config of a repository, at one commit. A `doc_id` is the file's path in the repository, and the row."""

    variant_option = "subset"

    repo: str | None = option(None, "The dataset's repository on the Hub.", metavar="OWNER/NAME")
    subset: str | None = option(None, "The config. By default, the default one of the card.", metavar="NAME")
    num_shards: int | None = option(None, "Only the first N files of each split.")
    shards: tuple[int, ...] | None = option(None, "Only the files of each split that have these numbers, from 0.")
    sample_by: SampleBy | None = option(  # type: ignore[assignment]
        None, "What a document of a text file is. By default what the card says, or else a line, as in `datasets`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(num_shards=self.num_shards)
        if named := NAMED_CORPORA.get(self.name):
            if self.repo not in (None, named.repo):
                raise OptionError(f"{self.name} is {named.repo}. To read {self.repo}, use the source hub.")
            object.__setattr__(self, "repo", named.repo)
        if not _REPO_ID.fullmatch(self.repo or "") and (self.repo is not None or self.data_dir is None):
            found = "none is named" if self.repo is None else f"it is {self.repo!r}"
            found += ". Give the revision with revision= (--revision)" * ("@" in found)
            raise OptionError(f'Name the dataset with its owner, as in hf:org/name or repo="org/name", but {found}.')
        if self.data_dir is not None and is_http(self.data_dir):
            raise OptionError("data_dir must be a folder or a bucket, since HTTP has no listings. See HF_ENDPOINT.")
        if self.shards is not None:
            if self.num_shards is not None:
                raise OptionError("num_shards and shards both choose the files. Give one of them.")
            if not self.shards or min(self.shards) < 0:
                raise OptionError(f"shards must list numbers from 0 up, but it is {list(self.shards)}.")
            object.__setattr__(self, "shards", tuple(sorted(set(self.shards))))

    @property
    def default_columns(self) -> list[str]:
        """The dataset's own columns, and `doc_id`. Text files name no column, and have only their text."""
        names = self._sampled_schema.names or [self.text_column]
        return [*(name for name in names if name not in self._our_columns), DOC_ID]

    @property
    def credit(self) -> Credit:
        named, card = NAMED_CORPORA.get(self.name), self._card
        licenses = [each.lower() for each in card.licenses if _LICENSE_ID.fullmatch(each)]
        licenses = list(dict.fromkeys(licenses)) or [named.license if named else "unknown"]
        details = [_LICENSE_ID.fullmatch(card.license_name), _LICENSE_LINK.fullmatch(card.license_link)]
        terms = [*licenses, *(match[0] for match in details if match)]
        return Credit(
            named.title if named else self.repo or "A copy of a dataset repository",
            f"https://huggingface.co/datasets/{self.repo}" if self.repo else "",
            licenses[0] if len(licenses) == 1 else "other",
            ", ".join(terms) if len(terms) > 1 else "",
        )

    def validate(self) -> None:
        """Refuse a dataset without the text column now, when only the starts of a few files have been read."""
        schema = self._glance or self._sampled_schema
        self._require_text_column(schema)
        if hidden := " and ".join(name for name in self._our_columns if name in schema.names):
            warn(f"In {self._repository.place}, the dataset's own {hidden} cannot be read, since we use that name.")

    def reader(self, ledger: Ledger) -> Reader:
        if isinstance(self._repository, CommitFiles):
            ledger.facts.update(repository=self._repository.repo.id, revision=self._repository.commit)
        return super().reader(ledger)

    def implied_settings(self) -> dict[str, Any]:
        """Without text files `sample_by` has no effect, so it gets the default of the source `files`."""
        if self.sample_by is not None:
            return {}
        files = (file for each in self._files.values() for file in each)
        may_hold_text = any(
            may_be_archive(file.name) or dialect_format(file, self._dialect) == "text" for file in files
        )
        return {"sample_by": self._dialect.sample_by if may_hold_text else Dialect.sample_by}

    def _find_files(self) -> dict[str, list[File]]:
        self._require_current_commit()
        found = config_files(self._repository, self._config, self._is_input)
        most = max(map(len, found.values()))
        if self.shards and self.shards[-1] >= most:
            raise OptionError(
                f"shards must list numbers from 0 to {most - 1}, since no split of {self._repository.place} has more "
                f"files, but it is {list(self.shards)}."
            )
        splits = {split: chosen for split, files in found.items() if (chosen := self._chosen(files))}
        for file in (file for files in splits.values() for file in files if not may_be_archive(file.name)):
            require_format(file, self._dialect)
        return splits

    def _find_schema(self) -> pa.Schema:
        self._require_text_column(self._glance)
        return self._remembered_schema("columns", super()._find_schema)

    @cached_property
    def _glance(self) -> pa.Schema:
        """The columns of each split's first few rows. The full sample can be gigabytes if the documents are long.

        It is empty for Parquet, whose full sample is only footers, and if bad rows are skipped, since later rows may
        then have a text that the first ones lack.
        """

        def sample() -> pa.Schema:
            firsts = {split: files[:1] for split, files in self._files.items()}
            if self.on_error == "skip" or all(self.is_parquet(file) for [file] in firsts.values()):
                return pa.schema([])
            record = self._record(self.text_column)
            return sample_schema(self.reader(Ledger()), firsts, record, self._dialect, GLANCE_ROWS)

        return self._remembered_schema("first columns", sample)

    def _require_text_column(self, schema: pa.Schema) -> None:
        if schema.names and not self.conversation_columns and type_at(schema, self.text_column) is None:
            problem = super().reader(Ledger()).lacks_column(self.text_column, column_paths(schema))
            raise OptionError(f"{self._repository.place} {problem}.")

    def _remembered_schema(self, name: str, sample: Callable[[], pa.Schema]) -> pa.Schema:
        """A commit's columns are kept on disk, so that a prepared dataset loads without opening a remote file."""
        question = [name, self.settings() | {"revision": None}]
        stored = self._repository.remembered(question, lambda: sample().serialize().to_pybytes().hex())
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(stored)))

    @property
    def _our_columns(self) -> list[str]:
        """The names that we give a meaning, so that the dataset's columns of those names cannot be read."""
        return [DOC_ID] if self.text_column == TEXT else [DOC_ID, TEXT]

    def _chosen(self, files: list[File]) -> list[File]:
        if self.shards:
            return [files[index] for index in self.shards if index < len(files)]
        return files[: self.num_shards]

    def _is_input(self, file: File) -> bool:
        return not (self._is_output and is_local(file.url) and self._is_output(file.url))

    def _require_current_commit(self) -> None:
        """A remembered commit may describe the dataset, but files are read only from the one that the Hub names."""
        used = self._repository
        if isinstance(used, CommitFiles) and self._current_commit() != used.commit:
            raise InputChanged(f"{self.repo} has changed since it was last read, and was out of reach. Run again.")

    def _current_commit(self) -> str:
        commit = self.storage.commit(hub.HubRepo(str(self.repo)), self.revision)
        shared_answers.remember(self._commit_key, commit)
        return commit

    @property
    def _commit_key(self) -> str:
        return f"the last commit of {hub.page_url(hub.HubRepo(str(self.repo)))}@{self.revision or 'main'}"

    @cached_property
    def _repository(self) -> RepositoryFiles:
        """If the Hub is out of reach, this is the commit that was last read, so that a prepared dataset still loads."""
        if self.data_dir is not None:
            return CopiedFiles(self.storage, self.data_dir)
        commit = shared_answers.saved(self._commit_key)
        try:
            with quick_check() if commit else nullcontext():
                commit = self._current_commit()
        except Unreachable:
            if not commit:
                raise
        return CommitFiles(self.storage, hub.HubRepo(str(self.repo)), commit)

    @cached_property
    def _card(self) -> DatasetCard:
        return self._repository.card()

    @cached_property
    def _config(self) -> CardConfig:
        if self.subset not in (None, "default") and not self._card.configs:
            refuse_config_of_script(self._repository, str(self.subset))
            if self.data_dir is not None:
                raise OptionError(
                    f"{self._repository.place} has no README.md that names configs, so the files of {self.subset!r} "
                    "are not known. Copy the repository's README.md there, or leave out the config to read all files."
                )
        return self._card.config(self.subset, self._repository.place)

    @cached_property
    def _dialect(self) -> Dialect:
        """The user's options win over the card's."""
        usual, given = vars(Dialect()), dataclasses.asdict(self._given_dialect())
        chosen = {name: value for name, value in given.items() if value not in (None, usual[name])}
        chosen |= {"sample_by": self.sample_by} if self.sample_by else {}
        try:
            return msgspec.convert({"sample_by": "line", **self._config.dialect, **chosen}, Dialect)
        except (msgspec.ValidationError, OptionError) as error:
            raise OptionError(
                f"The card of {self._repository.place} sets an option that cannot be used: {str(error).rstrip('.')}. "
                "Pass that option yourself."
            ) from None
