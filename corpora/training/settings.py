"""From a user's sources and options to open sources, and the settings that a state records."""

import math
import numbers
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from corpora.core.errors import OptionError, unknown, warn
from corpora.core.options import whole_number
from corpora.training.source import TokenSource
from corpora.training.state import SourceSettings, StateSettings

Weights = Mapping[Any, float]


def open_sources(
    names: Sequence[Any], *, seq_len: int, seed: int, shuffle: bool, eos_id: int | None, dtype: Any
) -> dict[str, TokenSource]:
    """The sources by identity, in the order given. A second copy of one has an identity and an order of its own."""
    sources: dict[str, TokenSource] = {}
    copies: Counter[str] = Counter()
    dtypes = _by_name(dtype, names, "dtype") if isinstance(dtype, Mapping) else dict.fromkeys(names, dtype)
    for name in names:
        source = TokenSource(name, seq_len=seq_len, eos_id=eos_id, dtype=dtypes.get(name))
        copy = copies[source.identity]
        copies[source.identity] += 1
        if shuffle:
            source.shuffle(seed, copy)
        sources[f"{source.identity}-{copy}" if copy else source.identity] = source
    _require_one_vocabulary(sources.values())
    return sources


def with_whole_folders(sources: Mapping[str, TokenSource], saved: StateSettings) -> dict[str, TokenSource]:
    """The same sources, except that a folder of splits is read whole where the run that was `saved` read it whole.

    Runs with a state of version 1 did so, and they cannot resume exactly on the train split alone. The order is kept.
    """
    found: dict[str, TokenSource] = {}
    for identity, source in sources.items():
        unmatched = saved.sources.keys() - sources.keys() - found.keys()
        if identity in saved.sources or source.whole_identity not in unmatched:
            found[identity] = source
            continue
        warn(
            f"The state covers all of {source.name}, so the run goes on training on its held-out files too. To leave "
            "them out, name the training files with a glob, and pass new_phase=True."
        )
        whole = source.with_held_out_files()
        if saved.shuffle:
            whole.shuffle(saved.seed, 0)
        found[whole.identity] = whole
    return found


def make_settings(
    sources: Any,
    *,
    seq_len: int,
    seed: int = 0,
    shuffle: bool = True,
    boundaries: bool = True,
    weight_changes: Mapping[int, Weights] | None = None,
    max_epochs: float | Weights | None = None,
    eos_id: int | None = None,
    dtype: Any = None,
) -> tuple[StateSettings, dict[str, TokenSource]]:
    """Every option is checked before a file is opened."""
    seq_len, seed = whole_number("seq_len", seq_len, least=1), whole_number("seed", seed)
    shuffle, boundaries = switch("shuffle", shuffle), switch("boundaries", boundaries)
    eos_id = None if eos_id is None else whole_number("eos_id", eos_id, least=0)
    weights, changes = _weights(sources), _changes(weight_changes or {})
    names = list(weights)
    shares = [_shares(weights, names, "sources")]
    shares += [_shares(changes[at], names, f"weight_changes[{at}]") for at in sorted(changes)]
    caps = _caps(max_epochs, names)
    opened = open_sources(names, seq_len=seq_len, seed=seed, shuffle=shuffle, eos_id=eos_id, dtype=dtype)
    settings = StateSettings(
        seq_len=seq_len,
        seed=seed,
        shuffle=shuffle,
        boundaries=boundaries,
        weight_changes=sorted(changes),
        sources={
            identity: SourceSettings(
                num_tokens=source.num_tokens,
                documents=source.documents.description,
                weights=[str(share[source.name]) for share in shares],
                max_epochs=str(caps[source.name]) if source.name in caps else None,
            )
            for identity, source in opened.items()
        },
    )
    return settings, opened


def switch(name: str, value: Any) -> bool:
    """`value` as a bool. The string "false" of a config file would otherwise be true."""
    if value not in (True, False):
        raise unknown(name, value, (True, False))
    return bool(value)


def same_name(one: Any, other: Any) -> bool:
    """A `Path` and its string name the same source."""
    return str(one).rstrip("/") == str(other).rstrip("/")


def _require_one_vocabulary(sources: Iterable[TokenSource]) -> None:
    recorded = {each.tokenizer.vocabulary: (each.name, each.tokenizer) for each in sources if each.tokenizer}
    if len(recorded) > 1:
        found = "; ".join(
            f"{name} with {tokenizer.name} (vocabulary {vocabulary[:8]}, {tokenizer.vocab_size:,} tokens)"
            for vocabulary, (name, tokenizer) in recorded.items()
        )
        raise OptionError(
            f"The sources were built with different tokenizers, so their ids mean different things: {found}. "
            "Build them all with one --tokenizer."
        )


def _weights(sources: Any) -> Weights:
    """A source is a path, or several that are read as one. Without a weight, it is the only source."""
    if not isinstance(sources, Mapping):
        sources = {tuple(sources) if isinstance(sources, list) else sources: 1}
    for name in sources:
        paths = name if isinstance(name, tuple) else [name]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise OptionError(f"sources must be a path or {{path: weight}}, but it has {name!r}.")
    return sources


def _changes(weight_changes: Any) -> dict[int, Weights]:
    if not isinstance(weight_changes, Mapping):
        raise OptionError(f"weight_changes must be {{number of tokens: {{source: weight}}}}, not {weight_changes!r}.")
    changes = {whole_number("A token count of weight_changes", at, least=1): new for at, new in weight_changes.items()}
    if len(changes) < len(weight_changes):
        raise OptionError(f"weight_changes has the same token count twice among {list(weight_changes)}. Keep one.")
    return changes


def _shares(weights: Weights, names: list[Any], where: str) -> dict[Any, Fraction]:
    exact = _fractions(weights, names, where, "weight")
    for name in names:
        if name not in exact:
            raise OptionError(f"{where} gives {name} no weight. Name every source; a weight of 0 leaves one out.")
    total = sum(exact.values())
    if not total:
        raise OptionError(f"{where} has no source with a weight above 0. Give at least one.")
    return {name: weight / total for name, weight in exact.items()}


def _caps(max_epochs: float | Weights | None, names: list[Any]) -> dict[Any, Fraction]:
    given = max_epochs if isinstance(max_epochs, Mapping) else dict.fromkeys(names, max_epochs)
    caps = _fractions({name: cap for name, cap in given.items() if cap is not None}, names, "max_epochs", "cap")
    if 0 in caps.values():
        raise OptionError("max_epochs must be greater than 0. To leave a source out, give it a weight of 0.")
    return caps


def _by_name(values: Mapping[Any, Any], names: Sequence[Any], where: str) -> dict[Any, Any]:
    found = {}
    for given, value in values.items():
        matches = [given] if given in names else [name for name in names if same_name(name, given)]
        if not matches:
            raise unknown(f"source in {where}", str(given), names)
        found[matches[0]] = value
    return found


def _fractions(values: Mapping[Any, Any], names: list[Any], where: str, what: str) -> dict[Any, Fraction]:
    if not isinstance(values, Mapping):
        raise OptionError(f"{where} must be {{source: {what}}}, but it is {values!r}.")
    found = {}
    for name, value in _by_name(values, names, where).items():
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise OptionError(
                f"In {where}, the {what} of {name} is {value!r}. Give a finite number that is not negative."
            )
        # Through its digits, so that 0.1 and 0.3 are the same mixture as 1 and 3.
        found[name] = Fraction(str(value if isinstance(value, Fraction) else float(value)))
    return found
