import random
from string import ascii_lowercase

import pyarrow as pa
import pytest
from kit.hard_texts import flawed_pages, hard_texts, random_words

from corpora.signals import filter_c4_lines, filter_fineweb, plain_fineweb
from corpora.signals.fineweb_rules import DUPLICATE_NGRAM_LIMITS, PUNCTUATION, TERMINAL_MARKS, Reason

PROSE = (
    "The ferry leaves the north pier at seven, and most mornings it is nearly empty.\n"
    "Gulls follow its wake for a mile or so before they lose interest.\n"
    "On board, a steward sells tea that nobody has ever been seen to finish.\n"
    "By noon the islanders have done their shopping and are queueing for home.\n"
    "Winter storms can stop every crossing for a week without much warning."
)


def rare_failures():
    """Pages that fail the rules which random flaws seldom reach."""
    rng = random.Random(0)
    words = iter(random_words(rng, 105_000, (6, 6)))

    def line(count):
        return " ".join(next(words) for _ in range(count))

    yield line(100_001)
    for n, limit, _ in DUPLICATE_NGRAM_LIMITS:  # five n-grams occur twice, and take just over their share
        phrases = [line(n) for _ in range(5)]
        text = " ".join(f"{phrase} {line(1)}" for phrase in phrases * 2)
        yield f"{text} {line(420)}"[: int(5 * 6 * n / limit) - 1]
    yield f"{PROSE} {line(60)}" + "".join(f"\n{line(3)}." for _ in range(12))  # mostly short lines
    # C4's filter removes the prose and the citations, and leaves long lines of one word each.
    yield f"the of {line(300)} javascript" + "".join(f"\n[{n}] [{n + 100}] {'x' * 30}{n}." for n in range(9))


def assert_equal_to_plain(texts, kernel, plain):
    verdicts = kernel(pa.array(texts))
    verdicts.texts.validate(full=True)
    for text, reason, rewritten in zip(texts, verdicts.reasons, verdicts.texts.to_pylist(), strict=True):
        assert (Reason(reason), rewritten) == plain(text), ascii(text[:2000])
    return set(map(Reason, verdicts.reasons))


def test_fineweb_equals_plain_python_and_meets_every_rule():
    texts = ["", *hard_texts(seed=0, count=1500), *flawed_pages(seed=0, count=700), *rare_failures()]
    assert set(Reason) - assert_equal_to_plain(texts, filter_fineweb, plain_fineweb.fineweb) == set()


def test_c4_lines_equals_plain_python():
    jumbles = list(hard_texts(seed=1, count=3000))
    texts = [*jumbles, *(f"a b {text}.\n{text}\n{PROSE}\n{text}" for text in jumbles), *flawed_pages(seed=1, count=200)]
    texts += [f'a b. {text} c" d. e. f.' for text in jumbles]  # four sentences, and what the jumble adds
    texts += ["[citation needed][citation needed]", *(f"{PROSE}\na b {'é' * size}." for size in (999, 1000))]
    reasons = assert_equal_to_plain(texts, filter_c4_lines, plain_fineweb.c4_lines)
    assert reasons == {Reason.KEPT, Reason.LOREM_IPSUM, Reason.CURLY_BRACKET, Reason.TOO_FEW_SENTENCES}


def test_words_are_the_matches_of_the_pattern():
    """The verdict on a short text shows little of its words. So grow each until a count of words decides it."""
    rng, texts = random.Random(2), []
    for jumble in hard_texts(seed=2, count=500):
        jumble = jumble[:25]
        real = [word for word in plain_fineweb.WORD.findall(jumble) if set(word) - PUNCTUATION - TERMINAL_MARKS]
        filler = random_words(rng, 50 - len(real), (5, 9))
        texts += [" ".join([jumble, *filler]), " ".join([jumble, *filler[1:]])]
    assert Reason.GOPHER_SHORT_DOC in assert_equal_to_plain(texts, filter_fineweb, plain_fineweb.fineweb)


@pytest.mark.parametrize(("kernel", "ending"), [(filter_fineweb, "\nTimetables and fares"), (filter_c4_lines, "")])
def test_lines_are_removed_and_documents_dropped(kernel, ending):
    page = f"Home News\n  {PROSE.replace('seven,', 'seven,[12]')}\nRead our Privacy Policy now.\nTimetables and fares"
    code = f"{PROSE}\nCall it as f({{x}}) twice."
    verdicts = kernel(pa.array([page, code]))
    assert verdicts.texts.to_pylist() == [PROSE + ending, code]
    assert {name: mask.tolist() for name, mask in verdicts.masks().items()} == {"curly_bracket": [False, True]}


def test_ngrams_repeat_however_their_words_are_cut():
    recut = [f"{ascii_lowercase[:cut]} {ascii_lowercase[cut:]} 1 2 3" for cut in range(1, 5)]
    assert list(filter_fineweb(pa.array([" ".join([PROSE, *recut])])).masks()) == ["duplicated_5_n_grams"]
    rng = random.Random(3)
    texts = [" ".join("".join(rng.choices("abé", k=rng.randint(1, 1 + n % 3))) for _ in range(n)) for n in range(400)]
    assert Reason.DUPLICATED_5_N_GRAMS in assert_equal_to_plain(texts, filter_fineweb, plain_fineweb.fineweb)


def test_the_sets_of_punctuation_are_whole():
    assert (len(PUNCTUATION), len(TERMINAL_MARKS)) == (129, 159)
