"""The rows, and the join behind them."""

import random
import shutil

import pytest
from kit.mirrors import TAGS, TAIL, edit_lines, ids_of, load, parsed, path_of, write_list, write_mirror

import corpora
from corpora import CorporaWarning, DataError, OptionError

SECOND = slice(12, 24)


@pytest.mark.parametrize("how", [{}, {"streaming": True}, {"num_proc": 2}])
def test_rows_come_in_order_of_partition_snapshot_language_shard_and_bucket(tmp_path, how):
    tags = [*TAGS, "2023-06/0000/de_head", "2023-14/0000/en_middle", *TAIL, "2023-14/0003/it_tail"]
    expected = write_mirror(tmp_path, tags)
    assert parsed(load(tmp_path, snapshots=None, languages=None, partition="all", **how)) == expected


def test_signals_are_joined_by_id_whatever_their_order_or_gaps(tmp_path):
    expected = write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "signals"), lambda lines: random.Random(0).sample(lines[:3] + lines[4:], 11))
    expected[15]["quality_signals"] = {"is_duplicate": False}
    rows = load(tmp_path)
    assert parsed(rows) == expected
    assert corpora.ledger(rows).notes == {"documents without signals": 1}
    assert corpora.ledger(load(tmp_path, filters="ccnet_nlines > 0")).documents_dropped == {"no signals": 1}


def test_signals_without_a_document_are_reported(tmp_path):
    write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "documents"), lambda lines: lines[:9])
    with pytest.warns(CorporaWarning, match="3 documents"):
        assert corpora.ledger(load(tmp_path)).notes == {"signals without a document": 3}


@pytest.mark.parametrize("component", ["signals", "duplicates"])
def test_another_shards_side_file_is_refused(tmp_path, component):
    write_mirror(tmp_path)
    shutil.copy(path_of(tmp_path, component, TAGS[0]), path_of(tmp_path, component))
    with pytest.raises(DataError, match=path_of(tmp_path, component).name):
        load(tmp_path)


@pytest.mark.builders
def test_typed_columns(tmp_path):
    expected = write_mirror(tmp_path, [*TAGS, *TAIL])
    rows = load(tmp_path, typed=True, partition="all")
    for row, want in zip(rows, expected, strict=True):
        signals = want["quality_signals"]
        assert {name: row[name] for name in want["meta"]} == want["meta"]
        assert row["is_duplicate"] == signals["is_duplicate"]
        assert row["ccnet_perplexity"] == signals.get("ccnet_perplexity", [[None] * 3])[0][2]
        assert row["rps_lines_num_words"] == ([span[2] for span in signals.get("rps_lines_num_words", [])] or None)
        assert (row["title"], row["line_ids"], row["rps_doc_ml_palm_score"]) == ("A title", None, None)


@pytest.mark.parametrize(
    ("options", "unread"),
    [
        ({"columns": ["doc_id", "raw_content"]}, ["signals", "duplicates"]),
        ({"columns": ["ccnet_nlines", "doc_id"], "typed": True}, ["documents", "duplicates"]),
        ({"columns": ["doc_id", "is_duplicate"], "typed": True}, ["signals"]),
    ],
)
def test_files_that_no_column_needs_are_not_read(tmp_path, options, unread):
    expected = write_mirror(tmp_path)
    for component in unread:
        path_of(tmp_path, component).write_bytes(b"damaged")
    rows = load(tmp_path, **options)
    assert rows.column_names == options["columns"]
    assert ids_of(rows) == ids_of(expected)


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: edit_lines(path, lambda lines: []),
        lambda path: edit_lines(path, lambda lines: [*lines[:7], lines[7][:20]]),
    ],
)
def test_signal_columns_alone_lose_no_document_to_a_damaged_or_empty_signals_file(tmp_path, damage):
    expected = write_mirror(tmp_path)
    damage(path_of(tmp_path, "signals"))
    rows = load(tmp_path, typed=True, columns=["doc_id", "ccnet_nlines"], on_error="skip")
    assert ids_of(rows) == ids_of(expected)
    assert rows[19:24]["ccnet_nlines"] == [None] * 5
    assert corpora.ledger(rows).notes == {"documents without signals": rows[:]["ccnet_nlines"].count(None)}


@pytest.mark.parametrize("how", [{}, {"streaming": True}, {"num_proc": 2}])
@pytest.mark.parametrize("component", ["documents", "signals", "duplicates"])
@pytest.mark.builders
def test_a_cut_file_raises_our_error_with_its_name(tmp_path, component, how):
    write_mirror(tmp_path)
    path = path_of(tmp_path, component)
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(DataError, match=f"{path.name}.*on_error"):
        list(load(tmp_path, **how))


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"<html>")])
def test_a_skipped_duplicates_file_gives_nulls_and_never_calls_documents_unique(tmp_path, damage):
    write_mirror(tmp_path)
    damage(path_of(tmp_path, "duplicates"))
    with pytest.warns(CorporaWarning, match="en_middle.duplicates"):
        rows = load(tmp_path, typed=True, on_error="skip")
    assert rows[SECOND]["is_duplicate"] == [None] * 12
    assert list(corpora.ledger(rows).skipped) == [f"duplicates/{TAGS[1]}.duplicates.parquet"]
    assert sum(corpora.ledger(rows).files_skipped.values()) == 1


@pytest.mark.parametrize("line", [b"{oops\n", b'{"raw_content": 7}\n', b'{"raw_content": "\xff"}\n', b"[]\n", b"\n"])
def test_a_bad_row_is_named_or_counted_and_the_rest_keep_their_ids(tmp_path, line):
    expected = write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "documents"), lambda lines: [*lines[:3], line, *lines[4:]])
    with pytest.raises(DataError, match=r"en_middle.json.gz, row 3"):
        load(tmp_path)
    with pytest.warns(CorporaWarning):
        rows = load(tmp_path, on_error="skip")
    assert parsed(rows) == expected[:15] + expected[16:]
    assert (corpora.ledger(rows).documents_read, corpora.ledger(rows).documents_dropped) == (48, {"bad row": 1})


def test_a_number_that_no_column_holds_is_a_bad_row(tmp_path):
    write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "documents"), lambda lines: [b'{"raw_content": "a", "length": %d}' % 2**63])
    with pytest.raises(DataError, match="row 0.*length"):
        load(tmp_path, typed=True)


def test_a_line_over_the_limit_is_refused(tmp_path):
    write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "documents"), lambda lines: [b'{"raw_content": "%s"}\n' % (b"a" * 10**6), *lines[1:]])
    with pytest.raises(DataError, match="row 0.*max_line_bytes"):
        load(tmp_path, max_line_bytes=10_000)
    assert len(load(tmp_path)) == 48


def test_the_missing_lists(tmp_path):
    expected = write_mirror(tmp_path)
    for component, tag in zip(["documents", "signals", "duplicates"], TAGS, strict=False):
        path = path_of(tmp_path, component, tag)
        path.write_bytes(b"broken")
        write_list(tmp_path, f"urls/missing-{component}.txt", [f"https://host.example/v1/{path.relative_to(tmp_path)}"])
    rows = load(tmp_path, typed=True)
    assert ids_of(rows) == ids_of(expected[12:])
    assert (rows[:12]["ccnet_nlines"], rows[:12]["partition"]) == ([None] * 12, ["head_middle"] * 12)
    assert rows[SECOND]["is_duplicate"] == [None] * 12
    assert corpora.ledger(rows).files_skipped == {"listed as missing": 1}
    with pytest.warns(CorporaWarning, match="may lie in a snapshot"):
        kept = load(tmp_path, filters="ccnet_nlines > 0", dedup=True)
    assert corpora.ledger(kept).documents_dropped == {"no signals": 12, "duplicate": 2}


@pytest.mark.parametrize(
    ("folder", "option"), [("duplicates", {"dedup": True}), ("quality_signals", {"filters": "c4"})]
)
def test_a_mirror_without_a_side_folder(tmp_path, folder, option):
    write_mirror(tmp_path)
    shutil.rmtree(tmp_path / folder)
    with pytest.warns(CorporaWarning, match=folder) as caught:
        assert len(load(tmp_path)) == 48
    assert len([each for each in caught if each.category is CorporaWarning]) == 1
    with pytest.raises(OptionError, match=folder):
        load(tmp_path, **option)
