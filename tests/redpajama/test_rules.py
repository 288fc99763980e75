import pytest
from kit.mirrors import ids_of, load, write_mirror

import corpora
from corpora import DataError, OptionError


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ccnet_perplexty < 3", "Did you mean 'ccnet_perplexity'"),
        ("mean(rps_lines_ending_with_terminal_punctuation_mark) > 0", "Did you mean '.*punctution_mark'"),
        ("gofer", "Did you mean 'gopher'"),
        ("rps_lines_num_words > 3", "mean"),
        ("ccnet_nlines < 'a'", "cannot be compared"),
        ("nl: ccnet_nlines < 3", "Unknown language 'nl'"),
    ],
)
def test_a_bad_rule_is_refused_before_any_download(rule, message):
    with pytest.raises(OptionError, match=message):
        load("no-mirror-here", filters=rule)


def test_each_dropped_document_is_counted_under_the_first_rule_that_it_fails(tmp_path):
    rows = write_mirror(tmp_path)
    long = [row for row in rows if row["quality_signals"]["rps_doc_word_count"][0][2] >= 40]
    kept = [row for row in long if (row["quality_signals"]["ccnet_perplexity"][0][2] or 999) < 300]
    found = load(tmp_path, filters=["rps_doc_word_count>=4e1", "ccnet_perplexity < 300"])
    assert ids_of(found) == ids_of(kept)
    assert corpora.ledger(found).documents_dropped == {
        "fails rps_doc_word_count >= 40": len(rows) - len(long),
        "fails ccnet_perplexity < 300": len(long) - len(kept),
    }


@pytest.mark.parametrize("how", [{}, {"streaming": True}, {"num_proc": 2}])
def test_an_empty_result_names_its_rule(tmp_path, how):
    write_mirror(tmp_path)
    with pytest.raises(DataError, match=r"rps_doc_ml_wikiref_score >= 0.25 \(48\)"):
        list(load(tmp_path, filters="rpv1", **how))
