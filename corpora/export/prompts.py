"""From rows of prompts and code to CodeGeeX's triple: three Megatron pairs of ids, masks and labels."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from corpora.core.accounting import Ledger, count, empty_result
from corpora.core.arrays import strings
from corpora.core.errors import BuildError, DataError, OptionError, unknown, warn
from corpora.core.options import option, require_positive, whole_number
from corpora.core.progress import progress_bar
from corpora.core.ragged import Array
from corpora.io.archives import is_data_or_archive, read_file_or_archive
from corpora.io.atomic import move_if_free
from corpora.io.locations import File
from corpora.io.patterns import resolve_files
from corpora.io.records import Reader, batched
from corpora.io.rows import Dialect
from corpora.io.scratch import remove_abandoned, scratch_folder
from corpora.io.storage import Storage
from corpora.megatron.index import MAGIC, read_index
from corpora.megatron.language_tags import LANGUAGE_TAGS
from corpora.megatron.prompt_dataset import COLUMNS
from corpora.megatron.writing import IndexedDatasetBuilder
from corpora.packing.boundaries import IGNORED_LABEL
from corpora.tokenization.documents import drop_too_long
from corpora.tokenization.engines import StretchTooLong
from corpora.tokenization.tokenizer import Tokenizer

MAX_SEQ_LEN = 2**31 - 2  # an index holds lengths as int32
USUAL_STRIDE = 200
MODES = ("pretrain", "finetune")
SPACE_RUNS = {" " * spaces: f"<|extratoken_{spaces + 8}|>" for spaces in range(2, 11)}
_SPACE_RUN = re.compile(" {2,10}")


@dataclass(frozen=True, kw_only=True)
class Prompts:
    """How rows become samples of `seq_len + 1` entries. docs/reference/prompts.md has the details."""

    seq_len: int = option(2048, "A sample holds this many tokens and one more.")
    mode: str = option("pretrain", "pretrain leaves the prompts out; finetune keeps them.", metavar="MODE")
    language: str | None = option(None, "Put CodeGeeX's tag before the code: python, cpp, go and so on.", metavar="KEY")
    sliding_stride: int | None = option(None, "Tokens between the windows of a long row.  [default: up to 200]")
    discard_overlong: bool = option(False, "Drop and count the rows that do not fit one sample.")
    prompt_field: str = option("prompt", "The field that holds the prompt.", metavar="NAME")
    code_field: str = option("code", "The field that holds the code.", metavar="NAME")
    on_error: Literal["raise", "skip"] = option("raise", "What to do about a bad file or row.")
    max_line_bytes: int = option(256 << 20, "The longest line that is read.")

    def __post_init__(self) -> None:
        whole_number("seq_len", self.seq_len, least=1, most=MAX_SEQ_LEN)
        require_positive(sliding_stride=self.sliding_stride, max_line_bytes=self.max_line_bytes)
        if self.stride > self.width:
            raise OptionError(
                f"A sliding stride of {self.stride} would pass over code between windows of {self.width} tokens. "
                f"Pass a --sliding-stride of at most {self.width}."
            )
        if self.keeps_prompts and self.prompt_field == self.code_field:
            raise OptionError(f"The prompt and the code are both in the field {self.code_field!r}. Name two fields.")
        # Only warn about an unknown mode or language. Either may be a typo, but CodeGeeX accepts both, and its scripts
        # must go on working.
        if self.mode not in MODES:
            warn(f"{unknown('mode', self.mode, MODES)} As in CodeGeeX, it keeps the prompts.")
        if self.language is not None and self.language not in LANGUAGE_TAGS:
            warn(f"{unknown('language', self.language, sorted(LANGUAGE_TAGS))} As in CodeGeeX, no tag is added.")

    @property
    def width(self) -> int:
        """One more than `seq_len`, since the trainer shifts the labels by one."""
        return self.seq_len + 1

    @property
    def stride(self) -> int:
        return min(USUAL_STRIDE, self.width) if self.sliding_stride is None else self.sliding_stride

    @property
    def keeps_prompts(self) -> bool:
        return self.mode != "pretrain"

    def window_starts(self, prompt_length: int, length: int) -> Sequence[int]:
        """Where the samples of a row start. Together they hold all its code, unless the row is discarded."""
        last = length - self.width
        if last <= 0:
            return [0]
        if self.discard_overlong:
            return []
        first = max(0, prompt_length - self.width + self.stride)  # the first window holds at least one stride of code
        return [*range(first, last, self.stride), last]


class _PromptRow(NamedTuple):
    file_name: str
    number: int
    record: Any
    """A struct with `code`, and with `prompt` if the mode keeps prompts."""


def write_triple(patterns: Any, prefix: str, tokenizer: Tokenizer, settings: Prompts, dialect: Dialect) -> Ledger:
    """Write the samples of some files' rows, in order, each as a document. A failure leaves none of the six files.

    Memory holds one batch of rows, and 36 bytes a sample for the indexes.
    """
    if tokenizer.eos_id is None:
        raise OptionError(
            f"The tokenizer {tokenizer.name} has no EOS token to end the code. Name one with --eos-token."
        )
    name = os.path.basename(prefix)
    if not name or os.path.isdir(prefix):
        raise OptionError(f"--out is the start of six files' names, not a folder. Try {os.path.join(prefix, 'code')}.")
    target = Path(prefix).absolute()
    killed_runs: list[Path] = []
    remove_abandoned(target, killed_runs.append)
    _older_triple(prefix, may_be_partial=bool(killed_runs))
    ledger = Ledger(facts=tokenizer.facts())
    skip = settings.on_error == "skip"
    reader = Reader(Storage(), ledger, skip, settings.max_line_bytes, "--code-field or --prompt-field")
    files = resolve_files(reader.storage, patterns, wanted=is_data_or_archive)
    rows = _encode_batches(_read(reader, files, settings, dialect), tokenizer, settings, reader)
    with scratch_folder(target) as scratch:
        stems = [Path(scratch, f"{name}_{column}") for column in COLUMNS]
        builders = [IndexedDatasetBuilder(f"{stem}.bin", np.int32) for stem in stems]
        for sample in _samples(rows, tokenizer.eos_id, settings, ledger):
            for builder, values in zip(builders, sample, strict=True):
                builder.add_item(values)
        if not ledger.documents_written:
            raise empty_result(prefix, ledger)
        for builder, stem in zip(builders, stems, strict=True):
            builder.finalize(f"{stem}.idx")
        # Delete the whole older triple first, so that a crash cannot leave old labels beside new ids. Each .bin is
        # deleted before its index and moved in after it, so that what a crash leaves is still recognised as part of a
        # triple.
        for path in _older_triple(prefix, may_be_partial=bool(killed_runs)):
            path.unlink()
        for path in sorted(scratch.iterdir(), key=lambda path: path.suffix != ".idx"):
            move_if_free(path, target.with_name(path.name))
    return ledger


def _older_triple(prefix: str, *, may_be_partial: bool) -> list[Path]:
    """The files that the new triple replaces, each .bin before its index. Anything but a triple is refused.

    With `may_be_partial`, a part of a triple is accepted too, as a run leaves it that was killed while moving files.
    """
    files = []
    for column in COLUMNS:
        data, index = Path(f"{prefix}_{column}.bin"), Path(f"{prefix}_{column}.idx")
        for path in filter(os.path.lexists, (data, index)):
            if path.is_symlink() or not path.is_file() or not _is_index(index):
                raise _in_the_way(path)
            files.append(path)
    if files and not (_is_triple(prefix) if len(files) == 2 * len(COLUMNS) else may_be_partial):
        raise _in_the_way(files[0])
    return files


def _in_the_way(path: Path) -> BuildError:
    return BuildError(f"{path} is in the way, and is no part of a whole triple. Move it, or choose another --out.")


def _is_triple(prefix: str) -> bool:
    """Whether the three pairs hold int32, and equally many samples that all have one length."""
    try:
        indexes = [read_index(f"{prefix}_{column}") for column in COLUMNS]
    except DataError:
        return False
    shapes = {(index.num_sequences, index.num_tokens) for index in indexes}
    return len(shapes) == 1 and all(each.dtype == np.int32 and len(np.unique(each.lengths())) == 1 for each in indexes)


def _is_index(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _read(reader: Reader, files: list[File], settings: Prompts, dialect: Dialect) -> Iterator[list[_PromptRow]]:
    """Batches of the rows of all the files."""
    fields = {"code": settings.code_field} | ({"prompt": settings.prompt_field} if settings.keeps_prompts else {})
    record = msgspec.defstruct("Row", [(name, str) for name in fields], rename=fields)
    rows = (
        (number, _PromptRow(file.name, number, content), size)
        for file in files
        for number, content, size in read_file_or_archive(reader, file, record, dialect)
    )
    with progress_bar("prompts", "row", None) as bar:
        for _, batch in batched(rows):
            reader.ledger.documents_read += len(batch)
            yield batch
            bar.update(len(batch))


def _encode_batches(
    batches: Iterable[list[_PromptRow]], tokenizer: Tokenizer, settings: Prompts, reader: Reader
) -> Iterator[tuple[Array, int]]:
    """Each row's ids, and how many of them come before the code."""
    plain = tokenizer.without_special_tokens().for_lines_of(settings.max_line_bytes)
    opening, ending = np.array(tokenizer.template.before, np.int32), np.array([tokenizer.eos_id], np.int32)
    tag = f"{LANGUAGE_TAGS[settings.language]}\n" if settings.language in LANGUAGE_TAGS else ""
    has_space_runs = all(tokenizer.token_id(token) is not None for token in SPACE_RUNS.values())
    reader.ledger.facts["space-run tokens"] = "used" if has_space_runs else "not in the vocabulary"

    def encode(texts: list[str]) -> list[Array]:
        if has_space_runs:
            texts = [_SPACE_RUN.sub(lambda run: SPACE_RUNS[run[0]], text) for text in texts]
        ids, offsets = plain.encode(strings(texts))
        return [ids[start:stop] for start, stop in pairwise(offsets.tolist())]

    def encode_rows(rows: list[_PromptRow]) -> Iterator[tuple[Array, Array]]:
        while True:
            try:
                prompts = encode([row.record.prompt if settings.keeps_prompts else "" for row in rows])
                return zip(prompts, encode([tag + row.record.code for row in rows]), strict=True)
            except StretchTooLong as error:
                row = rows.pop(error.text_index)
                drop_too_long(reader, row.file_name, row.number, error)

    for batch in batches:
        for prompt, code in encode_rows(batch):
            yield np.concatenate([opening, prompt, code, ending], dtype=np.int32), len(opening) + len(prompt)


def _samples(rows: Iterable[tuple[Array, int]], eos_id: int, settings: Prompts, ledger: Ledger) -> Iterator[Array]:
    """The ids, mask and labels of each sample, as the rows of one array."""
    blank = np.repeat(np.array([[eos_id], [0], [IGNORED_LABEL]], np.int32), settings.width, axis=1)
    for ids, prompt_length in rows:
        starts = settings.window_starts(prompt_length, len(ids))
        if not starts:
            count(ledger.documents_dropped, f"longer than {settings.width:,} tokens")
            continue
        ledger.documents_written += 1
        count(ledger.notes, "samples written", len(starts))
        count(ledger.notes, "rows cut into windows", len(ids) > settings.width)
        count(ledger.notes, "prompt tokens left out", starts[0])
        for start in starts:
            window, code_start = ids[start : start + settings.width], max(0, prompt_length - start)
            sample = blank.copy()
            sample[0, : len(window)] = window
            sample[1, : len(window)] = 1
            sample[2, code_start : len(window)] = window[code_start:]
            yield sample
