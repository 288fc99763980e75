"""From the name of a corpus to a torch `DataLoader` of blocks, in one call."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from corpora.core.errors import OptionError, unknown
from corpora.core.options import from_options, refuse_unknown
from corpora.registry import BUILDERS, WIKITEXT_NAMES, resolve

if TYPE_CHECKING:
    from corpora.training.block_loader import BlockLoader, Feeding

Location = str | os.PathLike[str]

# Listed among the valid names when one is misspelt.
_FEEDING_OPTIONS = ("seed", "shuffle", "rank", "world_size", "buffer_size", "streaming")
# `split` says what is prepared, and a stream prepares nothing, so these may have no effect.
_PREPARING_OPTIONS = ("splits", "allow_large", "trust_remote_code", "num_proc")


def build_wikitext_dataloader(
    tokenizer: Any,
    split: str = "train",
    seq_len: int = 512,
    batch_size: int = 32,
    num_workers: int = 4,
    cache_dir: Location | None = None,
    *,
    name: str = "wikitext-103-v1",
    **options: Any,
) -> "BlockLoader":
    """`build_dataloader` for one of the four WikiText configs."""
    if name not in WIKITEXT_NAMES:
        raise unknown("WikiText config", name, WIKITEXT_NAMES)
    return build_dataloader(name, tokenizer, split, seq_len, batch_size, num_workers, cache_dir, **options)


def build_c4_dataloader(
    tokenizer: Any,
    split: str = "train",
    seq_len: int = 512,
    batch_size: int = 32,
    num_workers: int = 4,
    cache_dir: Location | None = None,
    streaming: bool = False,
    **options: Any,
) -> "BlockLoader":
    """`build_dataloader` for C4. Its training split is 327 GB: stream it, or pass `num_shards`."""
    return build_dataloader("c4", tokenizer, split, seq_len, batch_size, num_workers, cache_dir, streaming, **options)


def build_pile_dataloader(
    tokenizer: Any,
    split: str = "train",
    seq_len: int = 512,
    batch_size: int = 32,
    num_workers: int = 4,
    cache_dir: Location | None = None,
    streaming: bool = True,
    **options: Any,
) -> "BlockLoader":
    """`build_dataloader` for the Pile, which is streamed unless `streaming=False`."""
    return build_dataloader("pile", tokenizer, split, seq_len, batch_size, num_workers, cache_dir, streaming, **options)


def build_dataloader(
    source: Location | Sequence[Location],
    tokenizer: Any,
    split: str = "train",
    seq_len: int = 512,
    batch_size: int = 32,
    num_workers: int = 4,
    cache_dir: Location | None = None,
    streaming: bool | None = None,
    *,
    seed: int = 0,
    shuffle: bool | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    buffer_size: int | None = None,
    **options: Any,
) -> "BlockLoader":
    """A torch `DataLoader` of the blocks of `source`: a name such as `wikitext103` or `c4:realnewslike`, or files.

    A batch holds int64 `input_ids` and `attention_mask`; with boundaries, `position_ids` and `labels` in place of the
    mask. Only `split` is prepared, and only the Pile is streamed by default. `options` are those of `load_dataset`.

    No block comes twice in an epoch, whatever the workers and ranks. A training split is shuffled from `seed`, anew
    for each pass, and every rank takes the same number of steps. Any other split yields every block, unshuffled.

    >>> loader = corpora.build_dataloader("redpajama_v2:demo", "openai-community/gpt2", seq_len=128)  # doctest: +SKIP
    """
    try:
        from corpora.training.block_loader import Feeding
    except ModuleNotFoundError as error:
        raise OptionError(
            f"A dataloader needs torch, but {error.name} is not installed. Run pip install torch."
        ) from None
    from corpora.routing import make_pipeline, pipeline_options
    from corpora.sources.catalog import parse_source, refuse_other_name, source_class
    from corpora.training.streamed_blocks import StreamedBlocks, StreamLoader

    if tokenizer is None or seq_len is None:
        raise OptionError('A dataloader needs a tokenizer, such as "openai-community/gpt2", and a seq_len.')
    is_training = "train" in str(split)
    sizes = {"batch_size": batch_size, "num_workers": num_workers, "buffer_size": buffer_size}
    order = {"seed": seed, "shuffle": is_training if shuffle is None else shuffle, "is_training": is_training}
    feeding = from_options(Feeding, {**sizes, **order, "rank": rank, "world_size": world_size})

    kind, implied = parse_source(source) if isinstance(source, str | os.PathLike) else ("files", {"data_files": source})
    if source_class(kind).text_field is None:
        raise OptionError(f"{kind} holds no text to tokenize. Read token files with corpora.TokenLoader.")
    refuse_unknown(options, [*pipeline_options(source_class(kind)), *_PREPARING_OPTIONS, *_FEEDING_OPTIONS])
    preparing = {name: options.pop(name, None) for name in _PREPARING_OPTIONS}
    options = {"name": kind, **implied, **options, "tokenizer": tokenizer, "seq_len": seq_len}
    refuse_other_name(kind, options["name"])
    if streaming or (streaming is None and kind == "pile"):
        pipeline = make_pipeline(source_class(kind), options)
        if str(split).partition("[")[0] == "train":
            pipeline.source.take_training_split()
        return StreamLoader(StreamedBlocks(pipeline, str(split), feeding), feeding)
    options.update(cache_dir=cache_dir and os.fspath(cache_dir), allow_large=preparing["allow_large"])
    return _prepared_loader(kind, options, str(split), feeding, preparing["num_proc"])


def _prepared_loader(
    kind: str, options: dict[str, Any], split: str, feeding: "Feeding", num_proc: int | None
) -> "BlockLoader":
    from corpora.hf.ledgers import attach_ledger, ledger
    from corpora.training.block_loader import BlockLoader
    from corpora.training.prepared_blocks import BlockOrder, PreparedBlocks

    if options["name"] in BUILDERS:
        del options["name"]  # which leaves the builder's default
    builder_class = resolve(BUILDERS.get(kind, BUILDERS["corpora"]))
    builder = builder_class(splits=split.partition("[")[0], **options)
    builder.download_and_prepare(num_proc=num_proc)
    blocks = builder.as_dataset(split)
    loader = BlockLoader(PreparedBlocks(blocks), feeding, BlockOrder(len(blocks), feeding))
    attach_ledger(loader, ledger(blocks))
    return loader
