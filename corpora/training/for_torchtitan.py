"""A `TokenLoader` as the dataloader of torchtitan 0.4. Importing this module needs torchtitan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torchtitan.components.data.collators import TextCollator
from torchtitan.components.data.dataset import TextSequence
from torchtitan.components.data.loader import BaseDataLoader
from torchtitan.components.data.types import DatasetBuildContext

from corpora.core.errors import OptionError
from corpora.training.loader import TokenLoader


class TitanLoader(BaseDataLoader):
    """Gives torchtitan flat micro-batches with shifted labels, and positions that restart at each document.

    Its state is the same on every rank, so a checkpoint resumes with any data-parallel degree.

    Example:
        >>> config.dataloader = TitanLoader.Config(sources={"web": 9, "code": 1})  # doctest: +SKIP
    """

    @dataclass(kw_only=True, slots=True)
    class Config(BaseDataLoader.Config):
        sources: Any
        """The `sources` of a `TokenLoader`."""
        options: dict[str, Any] = field(default_factory=dict)
        """Its other options, such as `seed`, `shuffle` and `max_epochs`."""

    def __init__(
        self,
        config: Config,
        *,
        dp_world_size: int,
        dp_rank: int,
        tokenizer: Any,
        max_context_length: int,
        num_tokens_per_microbatch: int,
        **_: Any,
    ) -> None:
        num_rows, odd_tokens = divmod(num_tokens_per_microbatch, max_context_length)
        if odd_tokens:
            raise OptionError(
                f"A micro-batch of {num_tokens_per_microbatch:,} tokens is no whole number of rows of "
                f"max_context_length={max_context_length}. Set num_tokens_per_microbatch_per_dp_rank to a multiple."
            )
        if config.max_num_documents is not None:
            raise OptionError("TokenLoader fills each row, however many documents that takes. Unset max_num_documents.")
        # A step of the loader is one micro-batch on every rank. The rows do not depend on the size of a step.
        self.loader = TokenLoader(
            config.sources,
            seq_len=max_context_length,
            global_batch_size=num_rows * dp_world_size,
            rank=dp_rank,
            world_size=dp_world_size,
            shift_labels=True,
            **config.options,
        )
        context = DatasetBuildContext(
            tokenizer=tokenizer,
            max_context_length=max_context_length,
            num_tokens_per_microbatch=num_tokens_per_microbatch,
            read_options=None,
            num_mtp_layers=config.num_mtp_layers,
        )
        self._collate = TextCollator(TextCollator.Config(), context=context)

    def __iter__(self) -> Iterator[Any]:
        for batch in self.loader:
            ids, labels, positions = (batch[name].reshape(-1) for name in ("input_ids", "labels", "position_ids"))
            yield self._collate([TextSequence(input_ids=ids, labels=labels, positions=positions)])

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.loader.load_state_dict(state_dict)
