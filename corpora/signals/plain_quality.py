"""RedPajama-V2's quality signals of one text, in plain Python.

This is the readable definition. The kernels are tested against it, and the demo uses it, so as to need no compiler.
It asks the interpreter about characters, so after Python 3.11 it differs from the kernels on the newest ones.
"""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from corpora.signals.catalog import DUPLICATE_NGRAM_SIGNALS, LINE_SIGNALS, TOP_NGRAM_SIGNALS
from corpora.signals.wordlists import WordLists

Score = float | None

BULLETS = "\u2022\u2023\u25b6\u25c0\u25e6\u25a0\u25a1\u25aa\u25ab\u2013"
LINE_END_MARKS = ".!?”"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normalize(text: str) -> str:
    """The text without ASCII punctuation, in lower case, with single spaces, in NFD."""
    return unicodedata.normalize("NFD", " ".join(text.translate(_NO_PUNCTUATION).lower().split()))


def words_of(text: str) -> list[str]:
    return normalize(text).split()


def lines_of(text: str) -> list[str]:
    """Each line keeps its newline."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def ngrams(words: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + n]) for start in range(len(words) - n + 1)]


def document_scores(text: str, wordlists: WordLists) -> dict[str, Score]:
    """Every document signal that follows from the text."""
    normalized = normalize(text)
    words, tokens = normalized.split(), re.findall(r"\w+|[^\w\s]+", text)
    with_letter = _mean(lambda token: bool(re.search("[a-zA-Z]", token)), tokens)
    scores = {
        "ccnet_length": len(text),
        "ccnet_nlines": text.count("\n") + 1,
        "rps_doc_word_count": len(words),
        "rps_doc_num_sentences": sum(bool(re.search(r"\w", piece)) for piece in re.split("[.!?]", text)),
        "rps_doc_mean_word_length": _mean(len, words),
        "rps_doc_frac_unique_words": _ratio(len(set(words)), len(words)),
        "rps_doc_unigram_entropy": _entropy(words),
        "rps_doc_symbol_to_word_ratio": _ratio(sum(map(text.count, ("#", "...", "…"))), len(tokens)),
        "rps_doc_frac_no_alph_words": None if with_letter is None else 1 - with_letter,
        "rps_doc_frac_all_caps_words": _mean(str.isupper, tokens),
        "rps_doc_stop_word_fraction": _mean(wordlists.stop_words.__contains__, tokens) if words else 0,
        "rps_doc_frac_lines_end_with_ellipsis": _mean(ends_with_ellipsis, lines_of(text)),
        "rps_doc_curly_bracket": _ratio(text.count("{") + text.count("}"), len(text)) or 0,
        "rps_doc_lorem_ipsum": _lorem_ipsum(normalized),
        "rps_doc_ldnoobw_words": _count_phrases(words, wordlists.bad_words),
        **{name: _in_commonest_ngram(words, n) for n, name in TOP_NGRAM_SIGNALS.items()},
        **{name: _in_repeated_ngrams(words, n) for n, name in DUPLICATE_NGRAM_SIGNALS.items()},
    }
    return {name: _rounded(score) for name, score in scores.items()}


def line_scores(line: str) -> dict[str, Score]:
    normalized = normalize(line)
    scores = {
        "rps_lines_ending_with_terminal_punctution_mark": line.rstrip().endswith(tuple(LINE_END_MARKS)),
        "rps_lines_javascript_counts": normalized.split().count("javascript"),
        "rps_lines_num_words": len(normalized.split()),
        "rps_lines_numerical_chars_fraction": _mean(str.isnumeric, normalized) or 0,
        "rps_lines_start_with_bulletpoint": line.lstrip().startswith(tuple(BULLETS)),
        "rps_lines_uppercase_letter_fraction": _mean(str.isupper, line),
    }
    return {name: _rounded(score) for name, score in scores.items()}


def all_scores(text: str, wordlists: WordLists) -> dict[str, Score | list[Score]]:
    """Every signal that follows from the text, as `compute` gives them. A line signal has a score for each line."""
    lines = [line_scores(line) for line in lines_of(text)]
    by_line = {name: [line[name] for line in lines] for name in LINE_SIGNALS}
    if not lines:  # RedPajama gives this one signal a null for an empty text
        by_line["rps_lines_start_with_bulletpoint"] = [None]
    return {**document_scores(text, wordlists), **by_line}


def ends_with_ellipsis(line: str) -> bool:
    return line.rstrip().endswith(("...", "…"))


def _entropy(words: list[str]) -> Score:
    entropy = 0.0
    for count in Counter(words).values():  # not `sum`, whose rounding changed in Python 3.12
        entropy -= count / len(words) * math.log(count / len(words))
    return entropy if words else None


def _lorem_ipsum(normalized: str) -> float:
    if "lorem ipsum" not in normalized:
        return 0
    return len(re.findall("lorem [iı]p[sſ]um", normalized)) / len(normalized)


def _count_phrases(words: list[str], phrases: frozenset[str]) -> int:
    sizes = {phrase.count(" ") + 1 for phrase in phrases}
    return sum(" ".join(ngram) in phrases for n in sizes for ngram in ngrams(words, n))


def _in_commonest_ngram(words: list[str], n: int) -> float:
    commonest = Counter(ngrams(words, n)).most_common(1)
    covered = sum(count * len("".join(ngram)) for ngram, count in commonest if count > 1)
    return _ratio(covered, len("".join(words))) or 0


def _in_repeated_ngrams(words: list[str], n: int) -> float:
    runs = ngrams(words, n)
    counts = Counter(runs)
    covered = {start + step for start, ngram in enumerate(runs) if counts[ngram] > 1 for step in range(n)}
    return _ratio(sum(len(words[position]) for position in covered), len("".join(words))) or 0


def _mean(score: Callable[[str], float], items: Sequence[str]) -> Score:
    return _ratio(sum(map(score, items)), len(items))


def _ratio(part: float, whole: int) -> Score:
    return part / whole if whole else None


def _rounded(score: Score) -> Score:
    return None if score is None else round(float(score), 8)
