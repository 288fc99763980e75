"""The download guard of a build, which counts only what the build would really read."""

import math

from corpora.builds.estimate import estimate_source
from corpora.builds.planning import BuildPlan
from corpora.core.errors import OptionError
from corpora.core.shuffling import permutation
from corpora.io import cutting
from corpora.io.locations import File, is_local
from corpora.routing import Input
from corpora.sources.base import LARGE_BYTES, refuse_large
from corpora.sources.data_files import DataFiles

_REMEDY = "Select less, as with --num-shards 1; or {} --max-tokens; or pass --allow-large. `corpora plan` says more."


def refuse_large_download(plan: BuildPlan) -> None:
    """Refuse a build that would download more than `LARGE_BYTES`.

    Under `max_tokens`, this reads a sample of each remote source, unless all of them together are small.
    """
    limit = plan.settings.max_tokens
    if limit is None:
        splits = [(each.source, each.record.split) for each in plan.inputs]
        return refuse_large(splits, _REMEDY.format("set"))
    whole = [_remote_bytes(each) for each in plan.inputs]
    if sum(whole) <= LARGE_BYTES:
        return None
    weights, sizes = plan.estimated_tokens or [1], {}
    for source, most, weight in zip(plan.inputs, whole, weights, strict=True):
        if most:
            sizes[source.record.name] = min(most, _bytes_read(plan, source, limit * weight / max(sum(weights), 1)))
    if (size := sum(sizes.values())) > LARGE_BYTES:
        each = ", ".join(f"{name}: {size / 1e9:,.1f} GB" for name, size in sizes.items())
        raise OptionError(
            f"This would download about {size / 1e9:,.0f} GB for {limit:,} tokens ({each}). {_REMEDY.format('lower')}"
        )
    return None


def _remote_bytes(source: Input) -> int:
    return 0 if source.source.is_local else source.source.remote_bytes(source.record.split)


def _bytes_read(plan: BuildPlan, source: Input, quota: float) -> float:
    """About how many stored bytes of a source are read to get `quota` tokens."""
    estimate = estimate_source(plan, source)
    if not estimate.tokens:
        return math.inf
    # Count the last unit up to its end, or until it alone reaches `max_tokens`, because a task does not know the quota.
    num_units = len(source.units)
    whole_units = math.floor(quota / estimate.tokens * num_units)
    fraction = whole_units / num_units + min(1 / num_units, (plan.settings.max_tokens or 0) / estimate.tokens)
    return fraction * estimate.input_bytes + _bytes_scanned(source, fraction, plan.settings.seed)


def _bytes_scanned(source: Input, fraction: float, seed: int) -> int:
    """The bytes that are read only to reach later pieces of large remote files. Parquet's index makes that needless."""
    data_files, units = source.source, source.units
    if not isinstance(data_files, DataFiles):
        return 0
    last_pieces: dict[File, int] = {}
    for index in permutation(len(units), seed)[: math.ceil(fraction * len(units))].tolist():
        file, piece = data_files.files(units[index])[0], units[index].piece
        if piece and not is_local(file.url) and not data_files.is_parquet(file):
            last_pieces[file] = max(piece, last_pieces.get(file, 0))
    return cutting.PIECE_BYTES * sum(last_pieces.values())
