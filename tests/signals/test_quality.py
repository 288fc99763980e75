import gzip
import hashlib
import math
import random
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kit.hard_texts import flawed_pages, hard_texts

from corpora.core.errors import OptionError
from corpora.signals import COMPUTED_SIGNALS, LINE_SIGNALS, SIGNAL_TYPES, UNICODE_VERSION, WordLists, compute
from corpora.signals.characters import MAX_GROWTH, character_tables, flags_of
from corpora.signals.plain_quality import all_scores, normalize
from corpora.signals.quality import round_as_python
from redpajama_v2.demo.mirror import demo_mirror

LISTS = WordLists(
    stop_words=frozenset({"the", "of", "a", "é", "...", "don't"}),
    bad_words=frozenset({"bad", "very bad", "very very bad", "bad very", "e\u0301", "é", "Bad", "a  a", "ς"}),
)
needs_the_pinned_unicode = pytest.mark.skipif(
    unicodedata.unidata_version != UNICODE_VERSION, reason="this Python has another version of Unicode"
)


def scores(texts, names=COMPUTED_SIGNALS):
    return pa.table(compute(pa.array(texts, pa.string()), names, LISTS)).to_pylist()


def assert_equal_to_plain(texts):
    for text, found in zip(texts, scores(texts), strict=True):
        assert found == all_scores(text, LISTS), ascii(text[:300])


def test_scores_worked_out_from_the_definitions():
    [found] = scores(["The cat, the CAT...\n\n• Very bad JavaScript {42}!"])
    expected = {
        "ccnet_length": 48,
        "ccnet_nlines": 3,
        "rps_doc_word_count": 9,
        "rps_doc_mean_word_length": 32 / 9,
        "rps_doc_frac_unique_words": 7 / 9,
        "rps_doc_unigram_entropy": math.log(9) - 4 / 9 * math.log(2),
        "rps_doc_num_sentences": 2,
        "rps_doc_symbol_to_word_ratio": 1 / 13,
        "rps_doc_frac_no_alph_words": 6 / 13,
        "rps_doc_frac_all_caps_words": 1 / 13,
        "rps_doc_stop_word_fraction": 2 / 13,
        "rps_doc_frac_lines_end_with_ellipsis": 1 / 3,
        "rps_doc_curly_bracket": 2 / 48,
        "rps_doc_ldnoobw_words": 2,
        "rps_doc_frac_chars_top_2gram": 12 / 32,
        "rps_doc_frac_chars_top_3gram": 0,
    }
    assert {name: found[name] for name in expected} == {name: round(score, 8) for name, score in expected.items()}
    assert found["rps_lines_num_words"] == [4, 0, 5]
    assert found["rps_lines_start_with_bulletpoint"] == found["rps_lines_javascript_counts"] == [0, 0, 1]
    assert found["rps_lines_ending_with_terminal_punctution_mark"] == [1, 0, 1]
    assert found["rps_lines_uppercase_letter_fraction"][0] == 4 / 20
    assert found["rps_lines_numerical_chars_fraction"][2] == round(2 / 24, 8)


def test_texts_without_words_have_the_defined_values():
    empty, punctuation = scores(["", "?!..."])
    assert (empty["rps_doc_word_count"], empty["ccnet_nlines"], empty["rps_doc_curly_bracket"]) == (0, 1, 0)
    assert (empty["rps_lines_num_words"], empty["rps_lines_start_with_bulletpoint"]) == ([], [None])
    assert empty["rps_doc_frac_no_alph_words"] is punctuation["rps_doc_mean_word_length"] is None
    assert (punctuation["rps_doc_frac_no_alph_words"], punctuation["rps_doc_stop_word_fraction"]) == (1, 0)
    assert str(scores(["one"])[0]["rps_doc_unigram_entropy"]) == "0.0"


def test_the_kernel_equals_plain_python():
    assert_equal_to_plain(["", *hard_texts(seed=0, count=2500), "", *flawed_pages(seed=0, count=60), ""])


def test_words_are_equal_exactly_when_their_normal_forms_are():
    """A wrong final sigma or order of marks keeps a word's length, so compare each word with its own normal form."""
    texts = [f"{text} {normalize(text)}" for text in hard_texts(seed=1, count=1500)]
    assert_equal_to_plain(["ΑΣ ας ασ Σ σ Α.Σ ΑΣ-Α ασα", "a\u0301.\u0323 a\u0323\u0301", *texts])


def test_a_signal_alone_equals_the_signal_among_all():
    texts = [*hard_texts(seed=2, count=300), *flawed_pages(seed=2, count=30), "lorem ipsum bad"]
    together = compute(pa.array(texts), COMPUTED_SIGNALS, LISTS)
    for name in COMPUTED_SIGNALS:
        alone = compute(pa.array(texts), [name], LISTS)
        assert alone == {name: together[name]}
        assert alone[name].type == SIGNAL_TYPES[name]
        alone[name].validate(full=True)


def test_the_catalog():
    assert (len(SIGNAL_TYPES), len(COMPUTED_SIGNALS), len(LINE_SIGNALS)) == (42, 30, 6)
    texts = pa.array(["one"])
    with pytest.raises(OptionError, match="rps_doc_ml_wikiref_score needs a model"):
        compute(texts, ["rps_doc_ml_wikiref_score"])
    with pytest.raises(OptionError, match="Did you mean 'rps_doc_word_count'"):
        compute(texts, ["rps_doc_wordcount"])
    with pytest.raises(OptionError, match="rps_doc_ldnoobw_words needs word lists"):
        compute(texts, ["rps_doc_ldnoobw_words"])


def test_rounding_is_pythons():
    rng = random.Random(0)
    near_ties = [(rng.randrange(10**9) + 0.5) / 1e8 for _ in range(2000)]
    values = [*near_ties, 1 / 512, 3 / 512, 1e8 / 3, 1e9 / 7, *(rng.random() for _ in range(2000))]
    assert round_as_python(np.array(values)).tolist() == [round(value, 8) for value in values]
    assert np.round(near_ties, 8).tolist() != [round(value, 8) for value in near_ties]


def test_characters_follow_unicode_14_on_every_python():
    """The first is a capital letter since Unicode 14, and the second a digit since Unicode 15."""
    capital, unassigned = scores(["\u2c2f", "\U00011f50"])
    assert capital["rps_lines_uppercase_letter_fraction"] == [1]
    assert (unassigned["rps_lines_numerical_chars_fraction"], unassigned["rps_doc_num_sentences"]) == ([0], 0)


@needs_the_pinned_unicode
def test_the_shipped_tables_are_current():
    """A sample, with both sides of every change in the flags, in place of a million code points."""
    tables = character_tables()
    changes = np.flatnonzero(np.diff(tables.flags))
    codes = {*range(0x3100), *changes.tolist(), *(changes + 1).tolist(), *range(0, sys.maxunicode, 211)}
    assert [code for code in codes if tables.flags[code] != flags_of(chr(code))] == []
    for code in np.flatnonzero(tables.fold_rows).tolist():
        fold = tables.folds[tables.fold_rows[code]].tobytes().rstrip(b"\0")
        assert fold.decode() == normalize(chr(code)) or chr(code).isspace()
        assert len(fold) <= MAX_GROWTH * len(chr(code).encode())
    chars = [chr(code) for code in sorted(codes) if not 0xD800 <= code < 0xE000]
    assert_equal_to_plain([" ".join(chars[start : start + 40]) for start in range(0, len(chars), 40)])


def test_the_demo_keeps_its_content():
    """If it has to change, give the demo's folder a new name, or users keep the old one."""
    contents = [
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else ascii(pq.read_table(file).to_pylist()).encode()
        for file in sorted(Path(demo_mirror()).rglob("*"))
        if file.is_file()
    ]
    assert hashlib.sha256(b"".join(contents)).hexdigest()[:16] == "d0c4f85d88813d6e"
