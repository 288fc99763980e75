"""The functions of the original's `dataset.py`. Their datasets are held in memory, and no cache file is written."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset

from coconut_data.catalog import RecordFiles
from coconut_data.curriculum import Curriculum
from coconut_data.pieces import Record, mismatches, tokenize
from coconut_data.seeds import draw_seed
from coconut_data.source import records_of
from coconut_data.stages import PIECES, Markers, Stage
from coconut_data.tokenizer import load_piece_tokenizer
from corpora.core.accounting import Ledger, empty_result
from corpora.core.arrays import single, to_numpy
from corpora.core.errors import DataError, OptionError
from corpora.core.options import digest, from_options, whole_number
from corpora.core.ragged import Array
from corpora.io.binary import Location
from corpora.io.splits import training_split
from corpora.pipeline import Pipeline

OnError = Literal["raise", "skip"]

# Part of every stage's fingerprint: raise it if the same arguments come to give other rows.
_STAGE_VERSION = 1
_PROMPT_SETTINGS = ("c_thought", "max_latent_stage", "pad_latent_to_max")


def get_dataset(
    path: Location,
    tokenizer: Any,
    max_size: int | None = 1000000000,
    *,
    on_error: OnError = "raise",
    encoding: str = "utf-8",
) -> Dataset:
    """The first `max_size` records of a file as `idx`, `question_tokenized`, `steps_tokenized` and `answer_tokenized`.

    The file may have any form that `load_dataset("coconut_data", "files")` reads. Of a folder that holds splits, only
    train is read. `tokenizer` is left as it is.
    """
    loaded = load_piece_tokenizer(tokenizer)
    batches = _records(path, max_size=max_size, on_error=on_error, encoding=encoding)
    table = pa.concat_tables([tokenize(loaded, records)[0] for records in batches]).combine_chunks()
    content = xxhash.xxh3_64()
    for column in table.columns:
        for buffer in filter(None, single(column).buffers()):
            content.update(buffer)
    return Dataset(table, fingerprint=content.hexdigest())


def find_mismatches(
    path: Location, tokenizer: Any, max_size: int | None = None, *, on_error: OnError = "raise", encoding: str = "utf-8"
) -> list[int]:
    """The `idx` of each record whose pieces, put together, differ from the tokens of its text as a whole.

    Training uses the pieces in any case. A record on this list is cut into tokens in a way that the model would not
    meet in ordinary text.
    """
    loaded = load_piece_tokenizer(tokenizer)
    batches = _records(path, max_size=max_size, on_error=on_error, encoding=encoding)
    return [idx for records in batches for idx in mismatches(loaded, records)]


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

    `configs` is any object or mapping with `c_thought`, `max_latent_stage` and `pad_latent_to_max`, and optionally
    `uniform_prob` and `no_cot`. `seed` decides the mixing and the order. Without it, each call that needs one draws it
    from Python's `random`, and every rank of `torch.distributed` uses rank 0's.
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
    """A stage's generation prompts, which end after the latents and the end marker, and have no `labels`."""
    stage = _stage(scheduled_stage, _curriculum(configs), start_id, latent_id, end_id, no_special_marker)
    return _build(dataclasses.replace(stage, prompts=True), base_dataset_valid, *_pieces(base_dataset_valid))


def _records(path: Location, **options: Any) -> Iterator[list[Record]]:
    source = from_options(RecordFiles, {"name": "files", "data_files": path, **options})
    ledger = Ledger()
    training_split(str(path), {split: source.files(split) for split in source.splits()})  # warns of the others
    yield from map(records_of, Pipeline.of(source).documents("train", ledger))
    if not ledger.documents_written:
        raise empty_result(str(path), ledger)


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
    # An id that no row will hold may be None: that is what a tokenizer without the latent tokens gives for it.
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
    # Reading through the indices, the only public way, takes longer than building the whole stage.
    rows = None if base._indices is None else to_numpy(base._indices.column(0).cast(pa.int64()), np.int64)
    return pieces, rows


def _build(stage: Stage, base: Dataset, pieces: pa.Table, rows: Array | None, *, shuffle: bool = False) -> Dataset:
    tables = list(stage.tables(pieces, rows, shuffle=shuffle)) or [stage.schema.empty_table()]
    # Left to itself, `datasets` would hash every row.
    fingerprint = digest([_STAGE_VERSION, base._fingerprint, dataclasses.asdict(stage), shuffle])[:16]
    return Dataset(pa.concat_tables(tables), split=base.split, fingerprint=fingerprint)
