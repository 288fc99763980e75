"""Padding a batch so that its first latents share a column, which lets the model reuse its key-value cache.

q q q q q < L L > s s a -
- - - q q < L L > s s s a
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from transformers import BatchEncoding

from coconut_data.tokenizer import require_right_padding
from corpora.core.errors import DataError, OptionError, unknown
from corpora.core.ragged import Array

_TENSOR_KINDS = ("pt", "np")


@dataclass
class LatentCollator:
    """Turns rows into a `BatchEncoding` of int64 tensors, and leaves the rows as they are.

    Rows that hold `latent_id` are padded on the left until their first latents line up; then all are padded on the
    right. Padding has mask 0 and position 0. Other keys are kept: a list with a value for each token is padded with 0
    in the same way, numbers are stacked, and anything else stays a list. A call takes `return_tensors="np"` for numpy.

    Args:
        tokenizer: Gives the id to pad with: its pad token, or else its EOS.
        latent_id: The id of `<|latent|>`. Without it, rows are only padded on the right.
        label_pad_token_id: The label of padding.

    >>> loader = DataLoader(rows, batch_size=32, collate_fn=LatentCollator(tokenizer, latent_id))  # doctest: +SKIP
    """

    tokenizer: Any
    latent_id: int | None = None
    label_pad_token_id: int = -100

    def __call__(self, features: Sequence[Mapping[str, Any]], return_tensors: str | None = None) -> BatchEncoding:
        require_right_padding(self.tokenizer)
        if return_tensors is not None and return_tensors not in _TENSOR_KINDS:
            raise unknown("return_tensors", return_tensors, _TENSOR_KINDS)
        columns = _columns(features)
        rows = columns.pop("input_ids")
        layout = _RowLayout(rows, self.latent_id)
        batch: dict[str, Any] = {"input_ids": layout.spread(layout.ids, self._pad_id())}
        batch["attention_mask"] = layout.mask(columns.pop("attention_mask", None))
        labels = columns.pop("label" if "label" in columns and "labels" not in columns else "labels", [])
        if any(row is not None for row in labels):
            batch["labels"] = layout.pad("labels", labels, self.label_pad_token_id)
        positions = columns.pop("position_ids", None)
        if layout.has_latents:
            batch["position_ids"] = layout.positions()
        elif positions is not None:
            batch["position_ids"] = layout.pad("position_ids", positions, 0)
        batch.update((name, _extra(name, values, layout)) for name, values in columns.items())
        if return_tensors != "np":
            import torch

            batch = {name: torch.from_numpy(x) if isinstance(x, np.ndarray) else x for name, x in batch.items()}
        return BatchEncoding(batch)

    def _pad_id(self) -> int:
        for name in ("pad_token_id", "eos_token_id"):
            if (found := getattr(self.tokenizer, name)) is not None:
                return found
        raise OptionError("The tokenizer has neither a pad token nor an EOS to pad with. Set tokenizer.eos_token.")


class _RowLayout:
    """Where each row's tokens lie in the batch."""

    def __init__(self, rows: list[Any], latent_id: int | None) -> None:
        self.ids = _flatten("input_ids", rows)
        self.lengths = list(map(len, rows))
        lengths = np.array(self.lengths)
        starts = lengths.cumsum() - lengths
        latents = starts[:0] if latent_id is None else (self.ids == latent_id).nonzero()[0]
        self.has_latents = len(latents) > 0
        # Find the first latent at or after each row's start. If there is none, use the end of all the ids.
        first = np.append(latents, len(self.ids))[latents.searchsorted(starts)] - starts
        holds_latent = first < lengths
        left = (first[holds_latent].max(initial=0) - first) * holds_latent
        self._places = np.arange((left + lengths).max()) - left[:, None]
        self._is_token = (self._places >= 0) & (self._places < lengths[:, None])

    def spread(self, values: Array, fill: int) -> Array:
        padded = np.full(self._is_token.shape + values.shape[1:], fill, values.dtype)
        padded[self._is_token] = values
        return padded

    def pad(self, name: str, rows: list[Any], fill: int) -> Array:
        values = _flatten(name, rows)
        if (lengths := list(map(len, rows))) != self.lengths:
            number = int(np.not_equal(lengths, self.lengths).argmax())
            raise DataError(
                f"Row {number} of the batch has {self.lengths[number]} input_ids but {lengths[number]} {name}. Give "
                "one for each token."
            )
        return self.spread(values, fill)

    def mask(self, rows: list[Any] | None) -> Array:
        # Masks are nearly always all ones. Checking for that takes a tenth of the time of converting them.
        if rows is None or (set(map(type, rows)) == {list} and rows == [[1] * length for length in self.lengths]):
            return self._is_token.astype(np.int64)
        return self.pad("attention_mask", rows, 0)

    def positions(self) -> Array:
        return self._places * self._is_token


def _columns(features: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    if len(features) == 0:
        raise DataError("The batch has no rows. Give the collator at least one.")
    names = dict.fromkeys(["input_ids", *features[0]]).keys()
    for number, row in enumerate(features):
        if row.keys() != names:
            odd = sorted(names ^ row.keys())
            raise DataError(
                f"Row {number} of the batch {'has' if odd[0] in row else 'lacks'} the key {odd[0]!r}. Give every row "
                "input_ids, and the same other keys."
            )
    return {name: [row[name] for row in features] for name in names}


def _flatten(name: str, rows: list[Any]) -> Array:
    """Rows of integers, back to back. `struct` converts a list twice as fast as numpy."""
    try:
        plain = rows if isinstance(rows[0], list) else [np.asarray(row).tolist() for row in rows]
        return np.frombuffer(b"".join([_packer(len(row))(*row) for row in plain]), np.int64)
    except (struct.error, TypeError) as error:
        raise DataError(f"The {name} of every row must be a list of integers, one for each token: {error}.") from None


@lru_cache(maxsize=4096)
def _packer(length: int) -> Callable[..., bytes]:
    return struct.Struct(f"{length}q").pack


def _extra(name: str, values: list[Any], layout: _RowLayout) -> Any:
    is_per_token = all(
        (isinstance(value, list | tuple) or getattr(value, "ndim", 0)) and len(value) == length
        for value, length in zip(values, layout.lengths, strict=True)
    )
    try:
        array = np.concatenate(values) if is_per_token else np.array(values)
    except ValueError:  # they differ in shape
        return values
    if array.dtype.kind not in "biuf":
        return values
    # Convert to the types that `torch.tensor` gives Python's numbers.
    array = array.astype({"b": np.bool_, "f": np.float32}.get(array.dtype.kind, np.int64), copy=False)
    return layout.spread(array, 1 if name == "special_tokens_mask" else 0) if is_per_token else array
