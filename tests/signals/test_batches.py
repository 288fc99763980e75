"""Every kernel takes every form of a string column, and any text up to the limit."""

import pyarrow as pa
import pytest
from kit.hard_texts import flawed_pages

from corpora.core.errors import DataError
from corpora.signals import (
    COMPUTED_SIGNALS,
    Benchmark,
    DocumentTooLong,
    WordLists,
    batches,
    build_index,
    compute,
    filter_c4_lines,
    filter_fineweb,
    signatures,
    too_long,
)

PAGES = list(flawed_pages(seed=0, count=12))


def signals(texts):
    return pa.table(compute(texts, COMPUTED_SIGNALS, WordLists(frozenset({"go"}), frozenset({"go go"})))).to_pylist()


def verdicts(texts, kernel=filter_fineweb):
    found = kernel(texts)
    return list(zip(found.reasons.tolist(), found.texts.to_pylist(), strict=True))


def c4_verdicts(texts):
    return verdicts(texts, filter_c4_lines)


def overlaps(texts):
    return build_index([Benchmark("pages", PAGES[:6])]).find(texts).tolist()


def minhashes(texts):
    return signatures(texts).tolist()


every_kernel = pytest.mark.parametrize("run", [signals, verdicts, c4_verdicts, overlaps, minhashes])


@every_kernel
def test_every_form_of_a_column_gives_the_same_results(run):
    texts = [*PAGES[:9], None, "", *PAGES[9:], None]
    expected = [run(pa.array([text], pa.string()))[0] for text in texts]
    column = pa.array(texts)
    for form in (column, column.cast(pa.large_string()), pa.array(texts, pa.string_view()), column.dictionary_encode()):
        assert run(form) == expected
        assert run(form[3:12]) == expected[3:12]
        assert run(form[5:5]) == []
    assert run(pa.chunked_array([column[:2], column[2:]])) == expected
    assert run(pa.chunked_array([], pa.string())) == []


def test_a_null_has_no_text_even_with_bytes_behind_it():
    _, offsets, data = pa.array([PAGES[0]]).buffers()
    null = pa.Array.from_buffers(pa.string(), 1, [pa.py_buffer(b"\0"), offsets, data])
    assert signals(null) == [dict.fromkeys(COMPUTED_SIGNALS)]
    assert (filter_fineweb(null).masks().keys(), filter_fineweb(null).texts.null_count) == ({"empty"}, 1)
    assert (overlaps(null), minhashes(null)) == ([-1], minhashes(pa.array([""])))


@every_kernel
def test_invalid_utf8_is_refused(run):
    with pytest.raises(DataError, match="not valid UTF-8"):
        run(pa.array([b"cut \xf0"]).view(pa.string()))


@every_kernel
def test_a_document_over_the_limit_is_refused(run, monkeypatch):
    monkeypatch.setattr(batches, "MAX_DOCUMENT_BYTES", 10_000)
    texts = pa.array(["a" * 10_000, "é" * 5001])
    assert too_long(texts).tolist() == [False, True]
    with pytest.raises(DocumentTooLong, match="10,002 bytes.*up to 10,000") as caught:
        run(texts)
    assert (caught.value.row, caught.value.reason) == (1, "document too long")


@pytest.mark.parametrize("unit", ["a", "a ", "a\n", "\n", ".", "a.", "[1", "Σ'", "각", "\u0301\u0323", "ΐ", "a b c\n"])
def test_long_runs_of_one_thing_fit_the_work_arrays_and_end(unit):
    """Work that grew with the square of these lengths would not finish."""
    texts = pa.array([unit * 300_000])
    found = compute(texts, COMPUTED_SIGNALS, WordLists())
    assert found["ccnet_length"].to_pylist() == [300_000 * len(unit)]
    assert sum(found["rps_lines_num_words"][0].as_py()) == found["rps_doc_word_count"][0].as_py()
    assert filter_fineweb(texts).reasons[0] and filter_c4_lines(texts).reasons[0]
    assert overlaps(texts) == [-1]


def test_a_million_repeats_of_one_word():
    [found] = signals(pa.array(["go " * 10**6]))
    assert (found["rps_doc_frac_unique_words"], found["rps_doc_unigram_entropy"]) == (1e-6, 0)
    assert (found["rps_doc_frac_chars_top_2gram"], found["rps_doc_frac_chars_dupe_10grams"]) == (1.999998, 1)
    assert (found["rps_doc_stop_word_fraction"], found["rps_doc_ldnoobw_words"]) == (1, 999_999)
    assert minhashes(pa.array(["go " * 10**6])) == minhashes(pa.array(["go " * 5]))
