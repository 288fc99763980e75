import pickle
import random
from collections import Counter

import pyarrow as pa
import pytest
from kit.hard_texts import hard_texts, random_words

from corpora.core.errors import CorporaWarning, OptionError
from corpora.signals import Benchmark, build_index
from corpora.signals.plain_quality import ngrams, words_of

WORDS = random_words(random.Random(0), 400)


def words(start, end):
    return " ".join(WORDS[start:end])


def matches(benchmarks, texts):
    index = build_index(benchmarks)
    items = index.find(pa.array(texts))
    names = [index.names[number] if number >= 0 else None for number in index.benchmark_of(items)]
    return [name and (name, text) for name, text in zip(names, index.texts_of(items), strict=True)]


def plain_items(benchmark):
    """Each item's text with its n-grams, without the templates."""
    by_question = []
    for question, choices in zip(benchmark.questions, benchmark.choices, strict=True):
        texts = [question]
        if choices and len(words_of(question)) < 13:
            lettered = [f"{letter}. {choice}" for letter, choice in zip("ABCD", choices, strict=False)]
            texts = ["\n".join([question, *choices]), "\n".join([question, *lettered])]
        by_question.append([(text, set(ngrams(words_of(text), 8))) for text in texts])
    shared = Counter(ngram for items in by_question for ngram in set().union(*(each for _, each in items)))
    return [(text, {ngram for ngram in each if shared[ngram] <= 10}) for items in by_question for text, each in items]


def plain_match(items_by_name, text):
    held = set(ngrams(words_of(text), 8))
    for name, items in items_by_name.items():
        shares = [(len(held & each) / len(each), item) for item, each in items if held & each]
        if found := [pair for pair in shares if pair[0] >= (1 if len(words_of(pair[1])) < 13 else 0.5)]:
            return name, max(found, key=lambda pair: pair[0])[1]
    return None


@pytest.mark.filterwarnings("ignore::corpora.core.errors.CorporaWarning")
@pytest.mark.parametrize("seed", range(3))
def test_lookups_equal_plain_python(seed):
    rng = random.Random(seed)
    source = [*random_words(rng, 900), *" ".join(hard_texts(seed, 40)).split(" ")[:300], *["ha"] * 20]

    def excerpt(longest):
        start = rng.randrange(rng.choice([10, len(source), len(source)]))  # many start alike, which makes templates
        return " ".join(source[start : start + rng.randint(0, longest)])

    def benchmark(name):
        choices = [[excerpt(3) for _ in range(rng.choice([0, 4]))] for _ in range(60)]
        return Benchmark(name, [excerpt(30) for _ in choices], choices)

    benchmarks = [benchmark("first"), benchmark("second")]
    items = {each.name: plain_items(each) for each in benchmarks}
    texts = [f"{excerpt(40)} {excerpt(20)}".upper() for _ in range(300)] + [text for text, _ in items["second"]]
    expected = [plain_match(items, text) for text in texts]
    assert matches(benchmarks, texts) == expected
    assert {match and match[0] for match in expected} == {"first", "second", None}


def test_half_of_a_long_item_matches_and_all_of_a_short_one():
    long, short = words(0, 27), words(100, 112)  # 20 n-grams and 5
    texts = [words(0, 17), words(0, 16), f"{words(0, 16)} {words(0, 16)}", f"So: {short.title()}?", words(100, 111)]
    assert matches([Benchmark("b", [long, short])], texts) == [("b", long), None, None, ("b", short), None]


def test_a_short_question_is_found_with_its_choices():
    benchmark = Benchmark("quiz", ["Which of these rivers is longest?"], [["Nile", "Po", "Seine", "Thames"]])
    texts = [benchmark.questions[0] + rest for rest in ("", " Nile, Po, Seine, Thames", " (a) Nile (b) Po (c) Seine")]
    assert matches([benchmark], texts) == [
        None,
        ("quiz", "Which of these rivers is longest?\nNile\nPo\nSeine\nThames"),
        ("quiz", "Which of these rivers is longest?\nA. Nile\nB. Po\nC. Seine\nD. Thames"),
    ]


@pytest.mark.parametrize(("num_questions", "is_template"), [(10, False), (11, True)])
def test_wording_that_over_ten_questions_share_is_left_out(num_questions, is_template):
    questions = [f"{words(0, 30)} {words(100 + 4 * n, 104 + 4 * n)}" for n in range(num_questions)]
    preamble, whole = matches([Benchmark("b", questions)], [words(0, 30), questions[3]])
    assert (preamble is None, whole) == (is_template, ("b", questions[3]))


def test_items_that_cannot_match_are_reported():
    with pytest.warns(CorporaWarning, match="1 of the 2 items of the benchmark sums.*'What is 1 \\+ 1\\?'"):
        build_index([Benchmark("sums", ["What is 1 + 1?", words(0, 20)])])
    for questions in ([], ["What is 1 + 1?", ""], [words(0, 20)] * 11):
        with pytest.raises(OptionError, match="The benchmark sums has no item"):
            build_index([Benchmark("fine", [words(0, 20)]), Benchmark("sums", questions)])


@pytest.mark.parametrize("protocol", [4, 5])
def test_an_index_survives_pickling(protocol):
    index = pickle.loads(pickle.dumps(build_index([Benchmark("b", [words(0, 20), words(50, 70)])]), protocol))
    assert index.find(pa.array([words(40, 80), words(100, 200)])).tolist() == [1, -1]
