"""The functions of the original's `dataset.py`. Their datasets are held in memory, and no cache file is written."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

from coconut_data.catalog import DatasetRecords, RecordFiles
from coconut_data.curriculum import Curriculum
from coconut_data.pieces import Record, mismatches, tokenize
from coconut_data.seeds import draw_seed
from coconut_data.source import CoconutSource, records_of
from coconut_data.stages import PIECES, Markers, Stage
from corpora.core.accounting import Ledger, empty_result
from corpora.core.arrays import single, to_numpy
from corpora.core.errors import DataError, OptionError
from corpora.core.options import digest, from_options, whole_number
from corpora.core.ragged import Array
from corpora.io.binary import Location
from corpora.io.splits import training_split
from corpora.pipeline import Pipeline

OnError = Literal["raise", "skip"]

# This is part of every stage's fingerprint. Increase it if a change makes the same arguments give other rows.
_STAGE_VERSION = 1
_PROMPT_SETTINGS = ("c_thought", "max_latent_stage", "pad_latent_to_max")


def get_dataset(
    path: Location | Dataset | IterableDataset,
    tokenizer: Any,
    max_size: int | None = 1000000000,
    *,
    on_error: OnError = "raise",
    encoding: str = "utf-8",
    question_column: str = "question",
    steps_column: str | None = None,
    answer_column: str = "answer",
    chat_template: bool | str = False,
) -> Dataset:
    """Tokenize records into the columns `idx`, `question_tokenized`, `steps_tokenized` and `answer_tokenized`.

    Args:
        path: A `Dataset`, or a file in any form that `load_dataset("coconut_data", "files")` reads. Of a folder that
            holds splits, only train is read.
        tokenizer: A Hub name, a folder, a `tokenizer.json` or a tokenizer object, which is not changed.
        max_size: How many records to read at most.
        on_error: Whether a bad record stops the call, or is skipped with a warning.
        encoding: The encoding of the file.
        question_column: The column of questions.
        steps_column: The column of steps: a list of texts, or one text with a step on each line. By default it is
            `steps`, and a record that lacks it takes its steps from the lines before `####` in its answer.
        answer_column: The column of answers.
        chat_template: True puts each question in the tokenizer's chat template. A template's text or file is used in
            place of the tokenizer's.

    >>> base = get_dataset("gsm_train.json", "openai-community/gpt2")  # doctest: +SKIP
    >>> base = get_dataset(metamath, tokenizer, question_column="query", answer_column="response")  # doctest: +SKIP
    """
    columns = {"question_column": question_column, "steps_column": steps_column, "answer_column": answer_column}
    reading = {"max_size": max_size, "on_error": on_error, "encoding": encoding}
    source = _source(path, tokenizer, chat_template=chat_template, **columns, **reading)
    tables = [tokenize(source.tokenizer, records, source.chat)[0] for records in _records(source, path)]
    table = pa.concat_tables(tables).combine_chunks()
    content = xxhash.xxh3_64()
    for column in table.columns:
        for buffer in filter(None, single(column).buffers()):
            content.update(buffer)
    return Dataset(table, fingerprint=content.hexdigest())


def find_mismatches(
    path: Location | Dataset | IterableDataset,
    tokenizer: Any,
    max_size: int | None = None,
    *,
    on_error: OnError = "raise",
    encoding: str = "utf-8",
    question_column: str = "question",
    steps_column: str | None = None,
    answer_column: str = "answer",
    chat_template: bool | str = False,
) -> list[int]:
    """The `idx` of each record whose pieces, put together, differ from the tokens of its text as a whole.

    Training uses the pieces in any case. A record on this list is cut into tokens in a way that the model would not
    meet in ordinary text.

    Args:
        path: A `Dataset`, or a file of records.
        tokenizer: A Hub name, a folder, a `tokenizer.json` or a tokenizer object.
        max_size: How many records to read at most.
        on_error, encoding, question_column, steps_column, answer_column, chat_template: As for `get_dataset`.

    >>> find_mismatches("gsm_train.json", "openai-community/gpt2")  # doctest: +SKIP
    []
    """
    columns = {"question_column": question_column, "steps_column": steps_column, "answer_column": answer_column}
    reading = {"max_size": max_size, "on_error": on_error, "encoding": encoding}
    source = _source(path, tokenizer, chat_template=chat_template, **columns, **reading)
    return [idx for records in _records(source, path) for idx in mismatches(source.tokenizer, records, source.chat)]


def get_cot_latent_dataset(
    scheduled_stage: int,
    base_dataset: Dataset,
    configs: Any,
    start_id: int,
    latent_id: int,
    end_id: int,
    no_special_marker: bool = False,
    shuffle: bool = False,
    *,
    seed: int | None = None,
) -> Dataset:
    """A stage's training rows: `idx`, `input_ids`, `labels`, `attention_mask` and `position_ids`.

    Args:
        scheduled_stage: How many of a record's first steps are replaced by latents.
        base_dataset: What `get_dataset` returns.
        configs: A `Curriculum`, or any object or mapping with `c_thought`, `max_latent_stage` and `pad_latent_to_max`,
            and optionally `uniform_prob` and `no_cot`.
        start_id: The id of `<|start-latent|>`.
        latent_id: The id of `<|latent|>`.
        end_id: The id of `<|end-latent|>`.
        no_special_marker: Whether to leave out the start and end markers.
        shuffle: Whether to shuffle the rows.
        seed: Decides the order, and which rows `uniform_prob` picks. Without it, a call that needs a seed draws one
            from Python's `random`, and every rank of `torch.distributed` uses rank 0's.

    >>> rows = get_cot_latent_dataset(1, base, Curriculum(), start_id, latent_id, end_id)  # doctest: +SKIP
    """
    curriculum = _curriculum(configs, "uniform_prob", "no_cot")
    stage = _stage(scheduled_stage, curriculum, start_id, latent_id, end_id, no_special_marker)
    pieces, rows = _pieces(base_dataset)
    if shuffle or curriculum.uniform_prob:
        seed = draw_seed(f"stage {stage.number} of {len(base_dataset)} rows") if seed is None else seed
        stage = dataclasses.replace(stage, seed=whole_number("seed", seed))
    return _build(stage, base_dataset, pieces, rows, shuffle=bool(shuffle))


def get_question_latent_dataset(
    scheduled_stage: int,
    base_dataset_valid: Dataset,
    configs: Any,
    start_id: int,
    latent_id: int,
    end_id: int,
    no_special_marker: bool = False,
) -> Dataset:
    """A stage's generation prompts, which end after the latents and the end marker, and have no `labels`.

    Args:
        scheduled_stage: How many of a record's steps the latents stand for.
        base_dataset_valid: What `get_dataset` returns.
        configs, start_id, latent_id, end_id, no_special_marker: As for `get_cot_latent_dataset`.

    >>> prompts = get_question_latent_dataset(1, base, Curriculum(), start_id, latent_id, end_id)  # doctest: +SKIP
    """
    stage = _stage(scheduled_stage, _curriculum(configs), start_id, latent_id, end_id, no_special_marker)
    return _build(dataclasses.replace(stage, prompts=True), base_dataset_valid, *_pieces(base_dataset_valid))


def _source(path: Any, tokenizer: Any, **options: Any) -> CoconutSource:
    if tokenizer is None:
        raise OptionError('Give a tokenizer, such as "openai-community/gpt2".')
    options.update(name="files", tokenizer=tokenizer)
    if isinstance(path, DatasetDict | IterableDatasetDict):
        raise OptionError(f"Give one split of the {type(path).__name__}, as in dataset[{next(iter(path), 'train')!r}].")
    if isinstance(path, Dataset | IterableDataset):
        return from_options(DatasetRecords, {"dataset": path, **options})
    source = from_options(RecordFiles, {"data_files": path, **options})
    training_split(str(path), {split: source.files(split) for split in source.splits()})  # warns of the other splits
    return source


def _records(source: CoconutSource, path: Any) -> Iterator[list[Record]]:
    ledger = Ledger()
    yield from map(records_of, Pipeline.of(source).documents("train", ledger))
    if not ledger.documents_written:
        raise empty_result("The dataset" if isinstance(source, DatasetRecords) else str(path), ledger)


def _curriculum(configs: Any, *optional: str) -> Curriculum:
    settings = {}
    for name in (*_PROMPT_SETTINGS, *optional):
        value = configs.get(name) if isinstance(configs, Mapping) else getattr(configs, name, None)
        if value is None and name not in optional:
            raise OptionError(f"configs has no {name}. It needs {', '.join(_PROMPT_SETTINGS)}; a Curriculum has them.")
        value = value.item() if isinstance(value, np.generic) else value
        # argparse scripts pass switches as 0 and 1.
        settings[name] = bool(value) if name in ("pad_latent_to_max", "no_cot") and value in (0, 1) else value
    return from_options(Curriculum, settings)


def _stage(number: int, curriculum: Curriculum, start: int, latent: int, end: int, no_special_marker: bool) -> Stage:
    # Accept None for an id that no row will hold, since a tokenizer without the latent tokens gives None for them.
    markers = Markers(
        start=0 if no_special_marker else whole_number("start_id", start),
        end=0 if no_special_marker else whole_number("end_id", end),
        latent=whole_number("latent_id", latent) if curriculum.c_thought else 0,
    )
    number = whole_number("scheduled_stage", number, least=0)
    return Stage(number=number, curriculum=curriculum, markers=markers, no_special_marker=bool(no_special_marker))


def _pieces(base: Dataset) -> tuple[pa.Table, Array | None]:
    """The table under a dataset, and the rows of it that a shuffle, a selection or a filter has left."""
    remedy = 'Pass what get_dataset returns, or one split of load_dataset("coconut_data", ..., tokenizer=...).'
    if not isinstance(base, Dataset):
        raise OptionError(f"The base dataset must be a datasets.Dataset, but it is a {type(base).__name__}. {remedy}")
    if missing := [name for name in PIECES.names if name not in base.column_names]:
        raise DataError(f"The base dataset lacks the columns {missing}. It has {base.column_names}. {remedy}")
    try:
        pieces = base.data.table.select(PIECES.names).cast(PIECES)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise DataError(f"The base dataset's pieces are not lists of token ids: {error}. {remedy}") from None
    # Use the private `_indices`, because reading the rows through the public interface takes longer than the stage.
    rows = None if base._indices is None else to_numpy(base._indices.column(0).cast(pa.int64()), np.int64)
    return pieces, rows


def _build(stage: Stage, base: Dataset, pieces: pa.Table, rows: Array | None, *, shuffle: bool = False) -> Dataset:
    tables = list(stage.tables(pieces, rows, shuffle=shuffle)) or [stage.schema.empty_table()]
    # Give a fingerprint, or `datasets` would hash every row to make one.
    fingerprint = digest([_STAGE_VERSION, base._fingerprint, dataclasses.asdict(stage), shuffle])[:16]
    return Dataset(pa.concat_tables(tables), split=base.split, fingerprint=fingerprint)
