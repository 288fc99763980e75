"""Which parts of the quality kernel must run to give some signals."""

from collections.abc import Collection
from typing import NamedTuple

from corpora.signals.catalog import DUPLICATE_NGRAM_SIGNALS, TOP_NGRAM_SIGNALS

NGRAM_SIZES = {name: n for n, name in (TOP_NGRAM_SIGNALS | DUPLICATE_NGRAM_SIGNALS).items()}


class Stages(NamedTuple):
    """Each stage is one pass over a document's bytes, lines, words or tokens, and serves several signals."""

    characters: bool
    words: bool
    lorem_ipsum: bool
    bad_words: bool
    vocabulary: bool
    longest_ngram: int
    """Equal n-grams are grouped for each n up to this one, which is 0 if not even equal words are needed."""
    tokens: bool
    stop_words: bool
    line_edges: bool
    line_case: bool
    line_words: bool


def stages_for(names: Collection[str]) -> Stages:
    def wants(prefix: str, *suffixes: str) -> bool:
        return any(prefix + suffix in names for suffix in suffixes)

    lorem_ipsum = wants("rps_doc_", "lorem_ipsum")
    bad_words = wants("rps_doc_", "ldnoobw_words")
    stop_words = wants("rps_doc_", "stop_word_fraction")
    vocabulary = wants("rps_doc_", "frac_unique_words", "unigram_entropy")
    longest_ngram = max([int(vocabulary), *(NGRAM_SIZES.get(name, 0) for name in names)])
    needs_words = lorem_ipsum or bad_words or stop_words or longest_ngram > 0
    return Stages(
        characters=wants("ccnet_", "length", "nlines") or wants("rps_doc_", "curly_bracket"),
        words=needs_words or wants("rps_doc_", "word_count", "mean_word_length"),
        lorem_ipsum=lorem_ipsum,
        bad_words=bad_words,
        vocabulary=vocabulary,
        longest_ngram=longest_ngram,
        tokens=stop_words
        or wants("rps_doc_", "num_sentences", "symbol_to_word_ratio", "frac_no_alph_words", "frac_all_caps_words"),
        stop_words=stop_words,
        line_edges=wants("rps_lines_", "ending_with_terminal_punctution_mark", "start_with_bulletpoint")
        or wants("rps_doc_", "frac_lines_end_with_ellipsis"),
        line_case=wants("rps_lines_", "uppercase_letter_fraction"),
        line_words=wants("rps_lines_", "num_words", "javascript_counts", "numerical_chars_fraction"),
    )
