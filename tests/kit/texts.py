"""Texts of a chosen similarity, and what a drop list leaves of some sources."""

from corpora.core.accounting import Ledger
from corpora.routing import make_inputs, parse_sources


def random_text(rng, num_words):
    return " ".join(f"w{rng.getrandbits(40):x}" for _ in range(num_words))


def edited(text, jaccard):
    """The text with its last words changed, so that the two sets of 5-grams have this Jaccard similarity."""
    words = text.split()
    num_changed = round((len(words) - 4) * (1 - jaccard) / (1 + jaccard))
    return " ".join([*words[:-num_changed], *(f"{word}x" for word in words[-num_changed:])])


def column_left(name, sources, exclude, **options):
    inputs = make_inputs(parse_sources(sources), {"exclude": exclude, "columns": [name], **options})
    tables = (table for each in inputs for unit in each.units for table in each.pipeline.tables(unit, Ledger()))
    return [value for table in tables for value in table[name].to_pylist()]


def texts_left(sources, exclude, **options):
    return column_left("text", sources, exclude, **options)


def ids_left(sources, exclude, **options):
    return column_left("doc_id", sources, exclude, **options)
