"""Published filter recipes, as the rules that a document must pass."""

# The five checks of the example on the dataset card of togethercomputer/RedPajama-Data-V2. Its comment says 10,000
# words and its code 100,000; the code agrees with the Gopher paper.
_GOPHER_CARD_QUALITY = (
    "50 <= rps_doc_word_count <= 100000",
    "3 <= rps_doc_mean_word_length <= 10",
    "rps_doc_symbol_to_word_ratio <= 0.1",
    "sum(rps_lines_start_with_bulletpoint) / ccnet_nlines <= 0.9",
)
# Rae et al. 2021, "Scaling Language Models" (arXiv:2112.11446), with the thresholds of datatrove's
# GopherQualityFilter and GopherRepetitionFilter. Its rules on stop words and on duplicate lines have no signal.
_GOPHER_QUALITY = (
    *_GOPHER_CARD_QUALITY,
    "rps_doc_frac_lines_end_with_ellipsis <= 0.3",
    "rps_doc_frac_no_alph_words <= 0.2",
)
_GOPHER_REPETITION = (
    "rps_doc_frac_chars_top_2gram <= 0.2",
    "rps_doc_frac_chars_top_3gram <= 0.18",
    "rps_doc_frac_chars_top_4gram <= 0.16",
    "rps_doc_frac_chars_dupe_5grams <= 0.15",
    "rps_doc_frac_chars_dupe_6grams <= 0.14",
    "rps_doc_frac_chars_dupe_7grams <= 0.13",
    "rps_doc_frac_chars_dupe_8grams <= 0.12",
    "rps_doc_frac_chars_dupe_9grams <= 0.11",
    "rps_doc_frac_chars_dupe_10grams <= 0.1",
)

RECIPES = {
    "gopher": _GOPHER_QUALITY + _GOPHER_REPETITION,
    "gopher_card": _GOPHER_CARD_QUALITY + _GOPHER_REPETITION[:1],
    "gopher_repetition": _GOPHER_REPETITION,
    # Both from Together's release post of 30 October 2023, "RedPajama-Data-v2". Only English has the wikiref score.
    "c4": ("rps_doc_num_sentences >= 3", "rps_doc_ldnoobw_words == 0", "rps_doc_lorem_ipsum == 0"),
    "rpv1": ("rps_doc_ml_wikiref_score >= 0.25",),
}
