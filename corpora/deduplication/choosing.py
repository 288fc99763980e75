"""From the arguments of `corpora.dedup` to a `Corpus`: how documents are compared, and each source's pipeline."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from corpora.core.documents import TEXT
from corpora.core.errors import OptionError, unknown
from corpora.core.options import from_options, whole_number
from corpora.deduplication.corpus import Corpus
from corpora.deduplication.keys import Comparing
from corpora.io.storage import Storage
from corpora.routing import SourceEntry, SourceSpec, make_inputs, parse_sources
from corpora.signals.minhash import BANDS, DEFAULT_NGRAM
from corpora.sources.base import Source
from corpora.sources.catalog import source_class
from corpora.sources.data_files import DataFiles
from corpora.steps.cleaning import Cleaning, load_steps

DEFAULT_SIMILARITY = 0.8
NOT_FOR_DEDUP = ("columns", "dropped", "typed", "eos")
"""Options that shape rows, of which deduplication gives none."""


def choose_corpus(
    sources: SourceSpec | Sequence[SourceSpec],
    options: Mapping[str, Any],
    asked: Mapping[str, Any],
    is_output: Callable[[str], bool],
    own_options: Iterable[str],
) -> Corpus:
    """`asked` holds `similarity`, `exact` and `ngram`. `is_output` tells the list's own files among the inputs."""
    shared = _with_loaded_steps(options, options)
    parsed = parse_sources(sources, shared.get("data_dir"), is_output)
    entries = [entry._replace(options=_with_loaded_steps(entry.options, shared)) for entry in parsed]
    for name in NOT_FOR_DEDUP:
        if shared.get(name) or any(entry.options.get(name) for entry in entries):
            raise OptionError(f"dedup writes a drop list and no rows, so {name} does not apply. Leave it out.")
    comparing = _comparing(all(_has_published_signatures(entry, shared) for entry in entries), **asked)

    def with_column(entry: SourceEntry) -> SourceEntry:
        published = source_class(entry.kind).signature_columns
        column = published[comparing.similarity or ""] if comparing.method == "published" else TEXT
        return entry._replace(options={**entry.options, "columns": [column]})

    def adapt(source: Source[Any]) -> Source[Any]:
        return dataclasses.replace(source, _is_output=is_output) if isinstance(source, DataFiles) else source

    inputs = make_inputs(list(map(with_column, entries)), shared, other_options=own_options, adapt=adapt)
    return Corpus(inputs, comparing)


def _comparing(are_published: bool, similarity: float | None, exact: bool, ngram: int | None) -> Comparing:
    if exact:
        if similarity is not None or ngram is not None:
            raise OptionError("--exact compares whole texts, so --similarity and --ngram do not apply. Leave them out.")
        return Comparing("exact")
    try:
        level = str(float(DEFAULT_SIMILARITY if similarity is None else similarity))
    except (TypeError, ValueError):
        level = ""
    if level not in BANDS:
        raise unknown("similarity", similarity, sorted(BANDS))
    if are_published and ngram is None:
        return Comparing("published", level)
    return Comparing("minhash", level, DEFAULT_NGRAM if ngram is None else whole_number("ngram", ngram, least=1))


def _with_loaded_steps(options: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    """The options with their steps loaded, since a step that changes the text rules out published signatures."""
    given = {name: value for name, value in options.items() if value is not None}
    if "steps" in given:
        access = {**shared, **given}
        storage = Storage(access.get("token"), access.get("storage_options") or {})
        given["steps"] = load_steps(from_options(Cleaning, {"steps": given["steps"]}).steps, storage)
    return given


def _has_published_signatures(entry: SourceEntry, shared: Mapping[str, Any]) -> bool:
    steps = {**shared, **entry.options}.get("steps", ())
    return bool(source_class(entry.kind).signature_columns) and not any(step.changes_text for step in steps)
