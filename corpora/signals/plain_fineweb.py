"""FineWeb's four filters on one text, in plain Python: the readable definition that the kernels are tested against.

datatrove finds words and sentences with spaCy. `WORD` and `SENTENCE_BREAK` take its place here.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from corpora.signals import fineweb_rules as rules
from corpora.signals.fineweb_rules import Reason
from corpora.signals.plain_quality import ends_with_ellipsis, ngrams

Checks = Iterator[tuple[Reason, bool]]
"""A filter's rules in order, each with whether the text fails it. A rule may assume that the earlier ones passed."""

WORD = re.compile(r"\w+(?:[^\w\s'’-]+\w+)*|['’]\w+|\.{2,}|-{2,}|\S")
SENTENCE_BREAK = re.compile(rf"[.!?][{re.escape(rules.CLOSERS)}]*\s+(?=\S)")
_CITATION = re.compile(r"\[(?:edit|citation needed|\d*)\]")
_NOT_IN_REAL_WORDS = rules.PUNCTUATION | rules.TERMINAL_MARKS


def fineweb(text: str) -> tuple[Reason, str]:
    """The reason to drop a text with the text itself, or `Reason.KEPT` with what C4's line removal leaves of it."""
    words = WORD.findall(text)
    if reason := _first_failure(_gopher_repetition(text, words)) or _first_failure(_gopher_quality(text, words)):
        return reason, text
    reason, rewritten = c4_lines(text, needs_end_mark=False)
    reason = reason or _first_failure(_fineweb_quality(rewritten))
    return reason, text if reason else rewritten


def c4_lines(text: str, *, needs_end_mark: bool = True) -> tuple[Reason, str]:
    """As `fineweb`, for C4's filter alone."""
    kept = []
    for raw_line in text.splitlines():
        pieces, line = raw_line.split(), _CITATION.sub("", raw_line.strip())
        if len(pieces) < 3 or max(map(len, pieces)) > 1000:
            continue
        if needs_end_mark and (not line.endswith(tuple(rules.C4_LINE_ENDS)) or line.endswith("...")):
            continue
        lower = line.lower()
        if "lorem ipsum" in lower:
            return Reason.LOREM_IPSUM, text
        if "javascript" in lower:
            continue
        if "{" in line:
            return Reason.CURLY_BRACKET, text
        if not any(phrase in lower for phrase in rules.POLICY_PHRASES):
            kept.append(line)
    if sum(1 + len(SENTENCE_BREAK.findall(line)) for line in kept) < 5:
        return Reason.TOO_FEW_SENTENCES, text
    return Reason.KEPT, "\n".join(kept).strip()


def _first_failure(checks: Checks) -> Reason:
    return next((reason for reason, fails in checks if fails), Reason.KEPT)


def _gopher_repetition(text: str, words: list[str]) -> Checks:
    yield Reason.EMPTY, not text
    paragraphs, lines = re.split("\n{2,}", text.strip()), re.split("\n+", text)
    yield Reason.DUP_PARA_FRAC, len(_repeats(paragraphs)) / len(paragraphs) > 0.3
    yield Reason.DUP_PARA_CHAR_FRAC, len("".join(_repeats(paragraphs))) / len(text) > 0.2
    yield Reason.DUP_LINE_FRAC, len(_repeats(lines)) / len(lines) > 0.3
    yield Reason.DUP_LINE_CHAR_FRAC, len("".join(_repeats(lines))) / len(text) > 0.2
    for n, limit, reason in rules.TOP_NGRAM_LIMITS:
        for ngram, count in Counter(ngrams(words, n)).most_common(1):
            yield reason, len(" ".join(ngram)) * count / len(text) > limit
    for n, limit, reason in rules.DUPLICATE_NGRAM_LIMITS:
        yield reason, _chars_in_repeated_ngrams(words, n) / len(text) > limit


def _gopher_quality(text: str, words: list[str]) -> Checks:
    real_words = [word for word in words if not _NOT_IN_REAL_WORDS.issuperset(word)]
    yield Reason.GOPHER_SHORT_DOC, len(real_words) < 50
    yield Reason.GOPHER_LONG_DOC, len(real_words) > 100_000
    mean_length = len("".join(real_words)) / len(real_words)
    yield Reason.GOPHER_BELOW_AVG_THRESHOLD, mean_length < 3
    yield Reason.GOPHER_ABOVE_AVG_THRESHOLD, mean_length > 10
    yield Reason.GOPHER_TOO_MANY_HASHES, text.count("#") / len(words) > 0.1
    yield Reason.GOPHER_TOO_MANY_ELLIPSIS, (text.count("...") + text.count("…")) / len(words) > 0.1
    lines = text.splitlines()
    yield Reason.GOPHER_TOO_MANY_BULLETS, sum(line.lstrip().startswith(("•", "-")) for line in lines) / len(lines) > 0.9
    yield Reason.GOPHER_TOO_MANY_END_ELLIPSIS, sum(map(ends_with_ellipsis, lines)) / len(lines) > 0.3
    yield Reason.GOPHER_BELOW_ALPHA_THRESHOLD, sum(any(map(str.isalpha, word)) for word in words) / len(words) < 0.8
    yield Reason.GOPHER_ENOUGH_STOP_WORDS, len(set(rules.STOP_WORDS).intersection(words)) < 2


def _fineweb_quality(text: str) -> Checks:
    lines, num_newlines = [line for line in text.split("\n") if line.strip()], text.count("\n")
    yield Reason.EMPTY, not lines
    yield Reason.LINE_PUNCT_RATIO, sum(line[-1] in rules.TERMINAL_MARKS for line in lines) / len(lines) < 0.12
    yield Reason.SHORT_LINE_RATIO, sum(len(line) <= 30 for line in lines) / len(lines) > 0.67
    yield Reason.CHAR_DUP_RATIO, len("".join(_repeats(lines))) / (len(text) - num_newlines) > 0.01
    yield Reason.LIST_RATIO, num_newlines / len(WORD.findall(text)) > 0.3


def _repeats(pieces: Sequence[str]) -> list[str]:
    """The pieces that equal an earlier one."""
    return [piece for piece, count in Counter(pieces).items() for _ in range(count - 1)]


def _chars_in_repeated_ngrams(words: list[str], n: int) -> int:
    seen: set[str] = set()
    start = num_chars = 0
    while start + n <= len(words):
        ngram = "".join(words[start : start + n])
        if ngram in seen:
            num_chars += len(ngram)
            start += n
        else:
            seen.add(ngram)
            start += 1
    return num_chars
