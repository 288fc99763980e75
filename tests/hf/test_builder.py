"""The base builder, through RedPajama-V2: cache keys, ledgers and streams."""

import itertools
import logging
import pickle
import warnings

import pytest
from datasets import concatenate_datasets, load_dataset, load_dataset_builder
from datasets.distributed import split_dataset_by_node
from kit.inputs import GPT2, flat, make_texts, with_eos, write_texts
from kit.mirrors import SELECTION, TAGS, edit_lines, ids_of, load, path_of, write_mirror
from torch.utils.data import DataLoader

import corpora
from corpora import CorporaWarning, DataError, OptionError
from corpora.core.accounting import imbalances
from corpora.hf.builder import unit_ranges
from corpora.routing import make_pipeline
from redpajama_v2.source import RedPajama


def key(root, **options):
    return load_dataset_builder("redpajama_v2", data_dir=str(root), **{**SELECTION, **options}).cache_dir


@pytest.mark.filterwarnings("ignore:.*offers nothing")
def test_the_cache_key_follows_what_decides_the_rows_and_nothing_else(tmp_path, gpt2):
    write_mirror(tmp_path)
    before = key(tmp_path, filters="ccnet_nlines > 1")
    assert before == key(tmp_path, filters=("ccnet_nlines>1.0",), languages=["en"], dedup=False, allow_large=True)
    assert key(tmp_path, languages={"it", "en", "de"}, num_shards=1e1) == key(
        tmp_path, languages=["de", "en", "it"], num_shards=10
    )
    variants = [{}, {"typed": True}, {"on_error": "skip"}, {"tokenizer": GPT2}]
    variants += [
        {"tokenizer": GPT2, **more} for more in ({"eos": "none"}, {"split_special_tokens": False}, {"seq_len": 8})
    ]
    assert len({before, *(key(tmp_path, **options) for options in variants)}) == len(variants) + 1

    tokenizer = pickle.loads(pickle.dumps(gpt2))
    tokenizer("called with truncation", truncation=True, max_length=2)
    assert key(tmp_path, tokenizer=tokenizer) == key(tmp_path, tokenizer=gpt2)
    tokenizer.add_tokens(["<new>"])
    assert key(tmp_path, tokenizer=tokenizer) != key(tmp_path, tokenizer=gpt2)

    edit_lines(path_of(tmp_path, "signals"), lambda lines: lines[1:])
    assert key(tmp_path, filters="ccnet_nlines > 1") != before


@pytest.mark.builders
def test_blocks_restart_at_each_unit_and_are_the_same_however_they_are_made(tmp_path, gpt2):
    texts = [row["raw_content"] for row in write_mirror(tmp_path)]
    units = [flat(with_eos(gpt2, texts[start : start + 12])) for start in range(0, 48, 12)]
    expected = [ids[start : start + 64] for ids in units for start in range(0, len(ids) - 63, 64)]
    for how in ({}, {"streaming": True}, {"num_proc": 3, "cache_dir": str(tmp_path / "cache")}):
        assert [row["input_ids"] for row in load(tmp_path, tokenizer=GPT2, seq_len=64, **how)] == expected


@pytest.mark.builders
def test_the_ledger_is_the_same_under_num_proc_on_a_cache_hit_and_in_memory(tmp_path):
    write_mirror(tmp_path)
    options = {"tokenizer": GPT2, "seq_len": 64, "filters": "ccnet_perplexity < 400"}
    first = load(tmp_path, **options)
    others = [
        load(tmp_path, **options),
        load(tmp_path, **options, keep_in_memory=True),
        load(tmp_path, **options, num_proc=2, cache_dir=str(tmp_path / "cache")),
        first.select([1, 0]),
        first.train_test_split(1),
        load_dataset("redpajama_v2", data_dir=str(tmp_path), **SELECTION, **options),
    ]
    assert corpora.ledger(first)["tokens_written"] == corpora.ledger(first).tokens_written == 64 * len(first)
    assert [corpora.ledger(dataset) for dataset in others] == [corpora.ledger(first)] * len(others)


def test_the_ledger_of_a_concatenation_is_the_sum(tmp_path):
    write_mirror(tmp_path)
    both = concatenate_datasets([load(tmp_path, shards=0), load(tmp_path, shards=1)])
    assert corpora.ledger(both) == corpora.ledger(load(tmp_path))


def test_the_ledger_balances_for_every_combination_of_options(tmp_path, small):
    write_mirror(tmp_path)
    edit_lines(path_of(tmp_path, "documents"), lambda lines: [b"bad\n", b'{"raw_content": ""}\n', *lines[2:]])
    path_of(tmp_path, "documents", TAGS[2]).write_bytes(b"not gzip")
    packings = [
        {"seq_len": 50, "packing": packing, "boundaries": boundaries, "labels": labels, **remainder}
        for packing, remainder in [("concat", {}), ("concat", {"remainder": "pad"}), ("best_fit", {})]
        for boundaries, labels in itertools.product([None, True], repeat=2)
    ]
    encodings = [
        {"tokenizer": small, "eos": eos, **more} for eos in ("after", "before", "none") for more in [{}, *packings]
    ]
    for filters, dedup, encoding in itertools.product([None, "ccnet_perplexity < 400"], [None, True], [{}, *encodings]):
        options = {"data_dir": tmp_path, "on_error": "skip", "filters": filters, "dedup": dedup, **encoding}
        ledger = corpora.Ledger()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CorporaWarning)
            pipeline = make_pipeline(RedPajama, {"name": "default", **SELECTION, **options})
            rows = [
                r for tag in pipeline.source.units("train") for t in pipeline.tables(tag, ledger) for r in t.to_pylist()
            ]
        assert not imbalances(ledger), options
        assert (ledger.documents_read, ledger.files_skipped) == (36, {"unreadable file": 1}), options
        assert ledger.tokens_written == sum(len(row.get("input_ids", [])) for row in rows), options
        assert "seq_len" in options or ledger.documents_written == len(rows), options


def test_a_stream_logs_its_ledger(tmp_path, caplog):
    write_mirror(tmp_path)
    stream = load(tmp_path, streaming=True)
    with caplog.at_level(logging.INFO, "corpora"):
        list(stream)
    assert "documents written  48" in caplog.messages[-1]
    with pytest.raises(OptionError, match="stream logs"):
        corpora.ledger(stream)


@pytest.mark.parametrize("world_size", [2, 3])
@pytest.mark.builders
def test_nodes_share_out_a_stream(tmp_path, world_size):
    expected = ids_of(write_mirror(tmp_path))
    nodes = [split_dataset_by_node(load(tmp_path, streaming=True), rank, world_size) for rank in range(world_size)]
    assert sorted(ids_of(flat(nodes))) == sorted(expected)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_dataloader_workers_share_out_a_stream(tmp_path, context):
    write_mirror(tmp_path)
    stream = load(tmp_path, streaming=True, tokenizer=GPT2)
    expected = list(stream)
    rows = DataLoader(stream, batch_size=None, num_workers=2, multiprocessing_context=context)
    assert sorted(rows, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("options", [{}, {"tokenizer": GPT2, "seq_len": 100}])
@pytest.mark.parametrize("change", [lambda rows: rows, lambda rows: rows.filter(lambda row: len(str(row)) % 3)])
@pytest.mark.builders
def test_a_stream_resumes_at_any_row(tmp_path, options, change):
    write_mirror(tmp_path)
    expected = list(change(load(tmp_path, streaming=True, **options)))
    for stop in (1, 12, 13, len(expected) - 1):
        first, second = (change(load(tmp_path, streaming=True, **options)) for _ in range(2))
        rows = iter(first)
        head = list(itertools.islice(rows, stop))
        second.load_state_dict(first.state_dict())
        assert head + list(second) == expected


@pytest.mark.builders
def test_only_the_named_splits_are_prepared_and_an_empty_one_says_why(tmp_path):
    files = {
        name: str(write_texts(tmp_path / f"{name}.jsonl", make_texts(size))) for name, size in [("a", 40), ("b", 1)]
    }
    options = {"data_files": files, "tokenizer": GPT2, "seq_len": 500}
    assert list(load_dataset("corpora", "files", splits="a", **options)) == ["a"]
    with pytest.warns(CorporaWarning, match=r"\(b\) is empty"):
        assert list(load_dataset("corpora", "files", **options)) == ["a"]
    with pytest.raises(DataError, match="fill no block"):
        load_dataset("corpora", "files", split="b", **options)
    with pytest.raises(OptionError, match="Valid: a, b"):
        load_dataset("corpora", "files", splits=["c"], **options)


@pytest.mark.parametrize(
    ("path", "name", "option"),
    [
        *(("corpora", "tokens", option) for option in ("max_line_bytes", "revision", "storage_options", "token")),
        ("corpora", "files", "revision"),
        ("coconut_data", "files", "revision"),
        ("coconut_data", "prontoqa", "revision"),
        ("coconut_data", "prontoqa", "max_line_bytes"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(path, name, option):
    value = {"max_line_bytes": 9, "storage_options": {"anon": True}}.get(option, "text")
    with pytest.raises(OptionError, match=f"The option {option} .*does not apply here"):
        load_dataset(path, name, data_dir=".", **{option: value})


@pytest.mark.parametrize(("path", "name"), [("corpora", "c4"), ("redpajama_v2", "sample"), ("coconut_data", "gsm8k")])
def test_a_mirror_has_no_revisions(path, name):
    with pytest.raises(OptionError, match="revision picks a commit.*Drop one"):
        load_dataset(path, name, data_dir=".", revision="v1")


@pytest.mark.parametrize("num_units", [1, 7, 10_081, 6_300_000])
def test_ranges_cover_every_unit_once_in_a_short_list(num_units):
    ranges = unit_ranges(num_units)
    assert [each.start for each in ranges] + [num_units] == [0] + [each.stop for each in ranges]
    assert all(ranges)
    assert len(ranges) == min(num_units, 10_080)
