"""The names of RedPajama-V2's quality signals, their Arrow types, and what each needs besides the text."""

from collections.abc import Iterable

import pyarrow as pa

from corpora.core.errors import OptionError, unknown

TOP_NGRAM_SIGNALS = {n: f"rps_doc_frac_chars_top_{n}gram" for n in range(2, 5)}
DUPLICATE_NGRAM_SIGNALS = {n: f"rps_doc_frac_chars_dupe_{n}grams" for n in range(5, 11)}
_MODEL_SCORES = (
    "rps_doc_ml_wikiref_score",
    "rps_doc_ml_palm_score",
    "rps_doc_ml_wikipedia_score",
    "rps_doc_books_importance",
    "rps_doc_openwebtext_importance",
    "rps_doc_wikipedia_importance",
)

DOCUMENT_SIGNALS = (
    "ccnet_length",
    "ccnet_original_length",
    "ccnet_nlines",
    "ccnet_original_nlines",
    "ccnet_language_score",
    "ccnet_perplexity",
    "ccnet_bucket",
    "rps_doc_word_count",
    "rps_doc_num_sentences",
    "rps_doc_mean_word_length",
    "rps_doc_frac_unique_words",
    "rps_doc_unigram_entropy",
    "rps_doc_symbol_to_word_ratio",
    "rps_doc_frac_no_alph_words",
    "rps_doc_frac_all_caps_words",
    "rps_doc_stop_word_fraction",
    "rps_doc_frac_lines_end_with_ellipsis",
    "rps_doc_curly_bracket",
    "rps_doc_lorem_ipsum",
    "rps_doc_ldnoobw_words",
    "rps_doc_ut1_blacklist",
    *TOP_NGRAM_SIGNALS.values(),
    *DUPLICATE_NGRAM_SIGNALS.values(),
    *_MODEL_SCORES,
)
LINE_SIGNALS = (
    "rps_lines_ending_with_terminal_punctution_mark",  # the published key is misspelt
    "rps_lines_start_with_bulletpoint",
    "rps_lines_javascript_counts",
    "rps_lines_num_words",
    "rps_lines_numerical_chars_fraction",
    "rps_lines_uppercase_letter_fraction",
)
SIGNAL_TYPES: dict[str, pa.DataType] = {
    **dict.fromkeys(DOCUMENT_SIGNALS, pa.float64()),
    **dict.fromkeys(LINE_SIGNALS, pa.list_(pa.float64())),
}

PUBLISHED_ONLY = {
    **dict.fromkeys(("ccnet_original_length", "ccnet_original_nlines"), "the crawled page"),
    **dict.fromkeys(("ccnet_language_score", "ccnet_perplexity", "ccnet_bucket", *_MODEL_SCORES), "a model"),
    "rps_doc_ut1_blacklist": "the UT1 list of domains",
}
"""The signals that do not follow from the text, each with what it needs."""
COMPUTED_SIGNALS = tuple(name for name in SIGNAL_TYPES if name not in PUBLISHED_ONLY)
LIST_SIGNALS = ("rps_doc_stop_word_fraction", "rps_doc_ldnoobw_words")
"""The computed signals that need word lists."""


def not_computable(name: str) -> OptionError:
    """The error for one of `PUBLISHED_ONLY`."""
    return OptionError(
        f"The signal {name} needs {PUBLISHED_ONLY[name]}, so it cannot be computed from the text. "
        "It exists only among RedPajama-V2's published signals: use those, or leave it out."
    )


def check_computable(names: Iterable[str]) -> None:
    """Raise an `OptionError` for a name that is no signal, or whose signal does not follow from the text."""
    for name in names:
        if name in PUBLISHED_ONLY:
            raise not_computable(name)
        if name not in SIGNAL_TYPES:
            raise unknown("signal", name, COMPUTED_SIGNALS)
