"""The plan of a mix: how many tokens each build gives. It follows from the manifests alone."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np

from corpora.builds.planning import BuildSettings
from corpora.core.errors import OptionError, warn
from corpora.core.mixture import Mixture
from corpora.core.options import digest, from_options, option, require_positive
from corpora.core.tables import table_lines
from corpora.core.weights import Weights, epoch_caps, shares_of
from corpora.io.binary import Location
from corpora.mixing.inputs import InputBuild, mixed_sources, open_builds
from corpora.token_files.manifest import FORMAT_VERSION, Format, SourceRecord
from corpora.token_files.writing import dtype_for
from corpora.tokenization.record import TokenizerRecord

MixSources = Location | Sequence[Location] | Weights

MAX_SHARDS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class MixSettings:
    tokens: int | None = option(None, "The size of the mix.  [default: until a build would start its second epoch]")
    format: Format = option(BuildSettings.format, "The format of the shards.")
    shard_size: int = option(BuildSettings.shard_size, "The tokens in a shard.")
    seed: int = option(0, "The seed of the documents' order.")

    def __post_init__(self) -> None:
        require_positive(tokens=self.tokens)
        BuildSettings(format=self.format, shard_size=self.shard_size)  # checks the size against the format


@dataclass(frozen=True)
class MixPlan:
    settings: MixSettings
    builds: list[InputBuild]
    """Only those that give tokens."""
    quotas: list[int]
    """The tokens that each build gives. The document in which a quota ends is written whole."""
    sources: list[list[SourceRecord]]
    """Each build's sources, with their names in the mix."""

    @classmethod
    def create(cls, sources: MixSources, max_epochs: float | Weights | None, options: Mapping[str, Any]) -> "MixPlan":
        settings, names = from_options(MixSettings, options), _names(sources)
        given = shares_of(sources, names, "sources") if isinstance(sources, Mapping) else None
        caps = epoch_caps(max_epochs, names)
        builds = open_builds([name for name in names if given is None or given[name]])
        weights = [given[build.name] if given else Fraction(build.num_tokens) for build in builds]
        quotas = _quotas(builds, weights, caps, settings.tokens)
        if sum(quotas) > MAX_SHARDS * settings.shard_size:
            raise OptionError(
                f"A mix of {sum(quotas):,} tokens in shards of {settings.shard_size:,} would have over {MAX_SHARDS:,} "
                "shards. Lower tokens, or raise shard_size."
            )
        for build, quota in zip(builds, quotas, strict=True):
            if not quota:
                warn(f"The share of {build.name} comes to less than one token, so the mix holds none of it.")
        builds = [build for build, quota in zip(builds, quotas, strict=True) if quota]
        return cls(settings, builds, list(filter(None, quotas)), mixed_sources(builds))

    @property
    def num_tokens(self) -> int:
        return sum(self.quotas)

    @property
    def tokenizer(self) -> TokenizerRecord:
        return self.builds[0].tokenizer

    @property
    def dtype(self) -> "np.dtype[Any]":
        return dtype_for(self.settings.format, self.tokenizer.vocab_size)

    def reached(self, position: int) -> list[int]:
        """How many tokens each build has given when the mix has `position` tokens. All advance at a steady rate."""
        return [math.ceil(Fraction(quota * position, self.num_tokens)) for quota in self.quotas]

    def table(self) -> list[str]:
        """Each build's share, tokens and epochs, as lines of text."""
        rows = [("source", "share", "tokens", "epochs", "stored tokens")]
        for build, quota in zip(self.builds, self.quotas, strict=True):
            share, epochs = quota / self.num_tokens, quota / build.num_tokens
            rows.append((str(build.name), f"{share:.1%}", f"{quota:,}", f"{epochs:,.2f}", f"{build.num_tokens:,}"))
        return table_lines(rows, numeric=True)

    def header(self) -> dict[str, Any]:
        """The manifest's fields that are known before any work is done."""
        mixed = [
            {"name": build.label, "digest": build.content_digest(), "tokens": quota}
            for build, quota in zip(self.builds, self.quotas, strict=True)
        ]
        fields = {
            "format_version": FORMAT_VERSION,
            "format": self.settings.format,
            "dtype": self.dtype.name,
            "tokenizer": self.tokenizer,
            "settings": {"shard_size": self.settings.shard_size, "seed": self.settings.seed, "mix": mixed},
            "sources": [source for sources in self.sources for source in sources],
            "inputs_digest": digest([each["digest"] for each in mixed]),
        }
        return msgspec.json.decode(msgspec.json.encode(fields))


def _names(sources: Any) -> list[Any]:
    names = list(sources) if isinstance(sources, Mapping | list | tuple) else [sources]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise OptionError(f"sources must be a build, a list of builds or {{build: weight}}, but it is {sources!r}.")
    return names


def _quotas(
    builds: list[InputBuild], weights: list[Fraction], caps: Mapping[Any, Fraction], num_tokens: int | None
) -> list[int]:
    """The tokens that the loader's mixture takes of each build, if each of its rows is one token."""
    limits = {
        number: max(math.floor(caps.get(build.name, 1) * build.num_tokens), 1)
        for number, build in enumerate(builds)
        if num_tokens is None or build.name in caps
    }
    uncapped = Mixture({0: weights}, [0] * len(builds), {})
    if num_tokens is None:
        ends = (uncapped.row_of(number, limit) for number, limit in limits.items())
        return uncapped.taken(min(end for end in ends if end is not None))
    quotas = Mixture({0: weights}, [0] * len(builds), limits).taken(num_tokens)
    capped = ", ".join(str(builds[number].name) for number, limit in limits.items() if quotas[number] == limit)
    if sum(quotas) < num_tokens:
        warn(f"max_epochs allows {sum(quotas):,} tokens, so the mix is smaller than the {num_tokens:,} asked for.")
    elif quotas != uncapped.taken(num_tokens):
        warn(f"max_epochs keeps {capped} below the share that was asked for. The other builds make up the difference.")
    return quotas
