"""A `TokenLoader` as the data module of `litgpt pretrain`. Importing this module needs litgpt."""

from collections.abc import Iterator
from typing import Any

import torch
from litgpt.data import DataModule
from torch.utils.data import DataLoader, IterableDataset

from corpora.core import ranks
from corpora.training.loader import TokenLoader


class TokenData(DataModule):
    """Gives litgpt rows of one token more than its context, which it splits into inputs and targets.

    Args:
        train: The `sources` of a `TokenLoader`.
        validation: The sources of the validation loss. Each evaluation reads the same rows.
        options: Other options of the training loader, such as `seed` and `shuffle`.

    Example:
        $ litgpt pretrain pythia-160m --data corpora.training.for_litgpt.TokenData \\
              --data.train web/train --data.validation web/validation
    """

    def __init__(self, train: Any, validation: Any, options: dict[str, Any] | None = None) -> None:
        super().__init__()
        self._train, self._validation, self._options = train, validation, options or {}

    def connect(self, tokenizer: Any = None, batch_size: int = 1, max_seq_length: int = 1024, **_: Any) -> None:
        self._batch_size, self._seq_len = batch_size, max_seq_length

    def train_dataloader(self) -> Any:
        loader = self._loader(self._train, self._options)
        dataloader = DataLoader(loader, batch_size=None, collate_fn=_with_last_target)
        # Fabric's wrapper copies a DataLoader's attributes, and not its methods. With these two, it saves the state.
        dataloader.state_dict, dataloader.load_state_dict = loader.state_dict, loader.load_state_dict
        return dataloader

    def val_dataloader(self) -> Any:
        file_options = {name: value for name, value in self._options.items() if name in ("eos_id", "dtype")}
        loader = self._loader(self._validation, file_options)
        return DataLoader(_FirstEpoch(loader), batch_size=None, collate_fn=_with_last_target)

    def _loader(self, sources: Any, options: dict[str, Any]) -> TokenLoader:
        """A step of the loader is one micro-batch on every rank. The rows do not depend on the size of a step."""
        _, world_size = ranks.resolve(None, None)
        size = self._batch_size * world_size
        return TokenLoader(
            sources, self._seq_len, size, shift_labels=True, boundaries=False, return_tensors="pt", **options
        )


class _FirstEpoch(IterableDataset):
    def __init__(self, loader: TokenLoader) -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._loader.__getitem__, range(max(self._loader.steps_per_epoch, 1)))


def _with_last_target(batch: dict[str, Any]) -> Any:
    return torch.cat([batch["input_ids"], batch["labels"][:, -1:]], dim=1)
