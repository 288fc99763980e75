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

# These are named arguments. They are listed here so that a misspelling's error can suggest them.
_FEEDING_OPTIONS = ("seed", "shuffle", "rank", "world_size", "buffer_size", "streaming")
# Options of `load_dataset` that are accepted but may have no effect: `split` decides what is prepared, and a stream
# prepares nothing.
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
    """A torch `DataLoader` of WikiText. See `build_dataloader`, which also describes the other arguments.

    Args:
        tokenizer: A tokenizer, its name on the Hub, or its folder or file.
        split: `"train"`, `"validation"` or `"test"`.
        name: `"wikitext-103-v1"`, `"wikitext-103-raw-v1"`, `"wikitext-2-v1"` or `"wikitext-2-raw-v1"`.

    >>> loader = corpora.build_wikitext_dataloader("openai-community/gpt2", seq_len=1024)  # doctest: +SKIP
    """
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
    """A torch `DataLoader` of C4. See `build_dataloader`, which also describes the other arguments.

    Args:
        tokenizer: A tokenizer, its name on the Hub, or its folder or file.
        split: `"train"` or `"validation"`.
        streaming: Whether to read the files as training goes. The training split is 327 GB, so either stream it or pass
            `num_shards`.

    >>> loader = corpora.build_c4_dataloader("openai-community/gpt2", streaming=True)  # doctest: +SKIP
    """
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
    """A torch `DataLoader` of the Pile. See `build_dataloader`, which also describes the other arguments.

    Args:
        tokenizer: A tokenizer, its name on the Hub, or its folder or file.
        split: `"train"`, `"validation"` or `"test"`.
        streaming: Whether to read the files as training goes, which is the default for the Pile.

    >>> loader = corpora.build_pile_dataloader("openai-community/gpt2", seq_len=2048)  # doctest: +SKIP
    """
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
    """A torch `DataLoader` of the blocks of `source`.

    A batch holds int64 `input_ids` and `attention_mask`. With boundaries, it holds `position_ids` and `labels` in place
    of the mask.

    No block comes twice in an epoch, whatever the workers and ranks. In a training split, every rank takes the same
    number of steps. Any other split yields every block.

    Args:
        source: A name such as `"wikitext103"` or `"c4:realnewslike"`, or files.
        tokenizer: A tokenizer, its name on the Hub, or its folder or file.
        split: The split to read. No other is prepared.
        seq_len: The number of tokens in each block.
        batch_size: The number of blocks in each rank's batch.
        num_workers: The number of torch's worker processes.
        cache_dir: Where prepared blocks are kept. By default, in the cache of `datasets`.
        streaming: Whether to read the files as training goes, and cache nothing. By default, only for the Pile.
        seed: The seed of the shuffle.
        shuffle: Whether to shuffle anew for each epoch. By default, only a training split is shuffled.
        rank: This process's data-parallel rank. By default, that of `torch.distributed`.
        world_size: The number of data-parallel ranks. By default, that of `torch.distributed`.
        buffer_size: The blocks in each worker's shuffle buffer, when streaming. By default, about 8 million tokens.
        **options: The options of `load_dataset`, such as `filters`, `packing` and `boundaries`.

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

    if isinstance(source, str | os.PathLike):
        kind, implied = parse_source(source, options.get("data_dir"))
    else:
        kind, implied = "files", {"data_files": source}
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
        del options["name"]  # use the builder's default config
    builder_class = resolve(BUILDERS.get(kind, BUILDERS["corpora"]))
    builder = builder_class(splits=split.partition("[")[0], **options)
    builder.download_and_prepare(num_proc=num_proc)
    blocks = builder.as_dataset(split)
    loader = BlockLoader(PreparedBlocks(blocks), feeding, BlockOrder(len(blocks), feeding))
    attach_ledger(loader, ledger(blocks))
    return loader
