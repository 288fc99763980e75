"""From a user's sources and options to open sources, and the settings that a state records."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from corpora.core.errors import OptionError, unknown, warn
from corpora.core.options import whole_number
from corpora.core.weights import Weights, by_name, epoch_caps, shares_of
from corpora.token_files.paths import build_folder
from corpora.training.source import Separating, TokenSource
from corpora.training.state import Shuffle, SourceSettings, StateSettings


def open_sources(
    names: Sequence[Any], *, seq_len: int, seed: int, shuffle: Shuffle, separating: Separating, dtype: Any
) -> dict[str, TokenSource]:
    """The sources by identity, in the order given. A second copy of one has an identity and an order of its own."""
    sources: dict[str, TokenSource] = {}
    copies: Counter[str] = Counter()
    dtypes = by_name(dtype, names, "dtype") if isinstance(dtype, Mapping) else dict.fromkeys(names, dtype)
    for name in names:
        source = TokenSource(name, seq_len=seq_len, separating=separating, dtype=dtypes.get(name))
        copy = copies[source.identity]
        copies[source.identity] += 1
        source.epochs.shuffle(shuffle, seed, copy)
        sources[f"{source.identity}-{copy}" if copy else source.identity] = source
    _require_one_vocabulary(sources.values())
    return sources


def with_whole_folders(sources: Mapping[str, TokenSource], saved: StateSettings) -> dict[str, TokenSource]:
    """The same sources in the same order, but with the held-out files of each folder that the saved run read whole.

    Runs with a state of version 1 read all the splits of a folder, and cannot resume exactly on its train split alone.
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
        whole.epochs.shuffle(saved.shuffle, saved.seed, 0)
        found[whole.identity] = whole
    return found


def make_settings(
    sources: Any,
    *,
    seq_len: int,
    seed: int = 0,
    shuffle: Shuffle = True,
    boundaries: bool = True,
    weight_changes: Mapping[int, Weights] | None = None,
    max_epochs: float | Weights | None = None,
    eos_id: int | None = None,
    eos: str | None = None,
    dtype: Any = None,
) -> tuple[StateSettings, dict[str, TokenSource]]:
    """Check the options, open the sources, and return the settings with the sources by identity."""
    seq_len, seed = whole_number("seq_len", seq_len, least=1), whole_number("seed", seed)
    if shuffle not in (True, False, "rows"):
        raise unknown("shuffle", shuffle, (True, False, "rows"))
    if eos not in (None, "after", "before"):
        raise unknown("eos", eos, ("after", "before"))
    shuffle, boundaries = "rows" if shuffle == "rows" else bool(shuffle), switch("boundaries", boundaries)
    eos_id = None if eos_id is None else whole_number("eos_id", eos_id, least=0)
    names, changes = _names(sources), _changes(weight_changes or {})
    first_shares = shares_of(sources, names, "sources") if isinstance(sources, Mapping) else None
    later_shares = [shares_of(changes[at], names, f"weight_changes[{at}]") for at in sorted(changes)]
    caps, separating = epoch_caps(max_epochs, names), Separating(eos_id, eos == "before")
    opened = open_sources(names, seq_len=seq_len, seed=seed, shuffle=shuffle, separating=separating, dtype=dtype)
    sizes = {source.name: source.num_tokens for source in opened.values()}
    shares = [first_shares or shares_of(sizes, names, "sources"), *later_shares]
    settings = StateSettings(
        seq_len=seq_len,
        seed=seed,
        shuffle=shuffle,
        boundaries=boundaries,
        weight_changes=sorted(changes),
        sources={
            identity: SourceSettings(
                num_tokens=source.num_tokens,
                documents=source.description,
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


def _names(sources: Any) -> list[Any]:
    """Each source's name. A list of token files is read as one source, but each build in a list is a source."""
    is_list = isinstance(sources, list | tuple)
    names = list(sources) if isinstance(sources, Mapping) else [tuple(sources) if is_list else sources]
    for name in names:
        paths = name if isinstance(name, tuple) else [name]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise OptionError(f"sources must be a path, a list of paths or {{path: weight}}, but it has {name!r}.")
    return list(dict.fromkeys(sources)) if is_list and any(map(build_folder, sources)) else names


def _changes(weight_changes: Any) -> dict[int, Weights]:
    if not isinstance(weight_changes, Mapping):
        raise OptionError(f"weight_changes must be {{number of tokens: {{source: weight}}}}, not {weight_changes!r}.")
    changes = {whole_number("A token count of weight_changes", at, least=1): new for at, new in weight_changes.items()}
    if len(changes) < len(weight_changes):
        raise OptionError(f"weight_changes has the same token count twice among {list(weight_changes)}. Keep one.")
    return changes
