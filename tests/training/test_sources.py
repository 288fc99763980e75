import shutil

import numpy as np
import pytest
from kit.families import train, wrap
from kit.inputs import EOS
from kit.numbered import take, write_numbered
from kit.token_files import patch

import corpora
from corpora import BuildError, CorporaError, DataError, OptionError, TokenLoader, llmc
from corpora.megatron.index import write_index
from corpora.training import documents, source


@pytest.mark.parametrize("format_", ["llmc", "parquet"])
def test_every_format_of_a_build_gives_the_same_batches(make, built, format_):
    expected, loader = make(sources=built()), make(sources=built(format=format_, eos="after", shard_size=1000))
    assert take(loader, 30) == take(expected, 30)
    assert [span[2:] for span in loader.trace(3)] == [span[2:] for span in expected.trace(3)]


def test_a_large_parquet_build_is_sent_to_convert(make, built, monkeypatch):
    monkeypatch.setattr(source, "MAX_PARQUET_TOKENS", 100)
    with pytest.raises(OptionError, match="corpora convert"):
        make(sources=built(format="parquet", eos="after", shard_size=1000))


@pytest.mark.parametrize("eos", ["before", "after"])
def test_an_eos_closes_the_document_before_it(make, built, eos):
    loader = make(sources=built(eos=eos) if eos == "before" else built(), global_batch_size=400)
    ids, labels, positions = (loader[0][name] for name in ("input_ids", "labels", "position_ids"))
    assert np.array_equal(positions[:, 1:] == 0, ids[:, :-1] == EOS)
    assert np.array_equal(labels, np.where(positions == 0, -100, ids))


def test_a_moved_build_resumes_and_another_does_not(make, built, tmp_path):
    state = make(sources=built()).state_dict(step=2)
    make(sources=shutil.copytree(built(), tmp_path / "moved", copy_function=shutil.copy)).load_state_dict(state)
    with pytest.raises(OptionError, match="not among its sources"):
        make(sources=built(eos="before")).load_state_dict(state)


def test_builds_of_different_tokenizers_are_refused(make, built, texts, tmp_path):
    other = wrap(train("gpt2", texts[1].values(), 300))
    corpora.build(str(texts[0]), tmp_path / "other", tokenizer=other, eos="none", workers=1)
    with pytest.raises(OptionError, match="different tokenizers.*openai-community/gpt2.*other"):
        make(sources={built(): 1, tmp_path / "other": 1})


def test_an_altered_or_unfinished_build_is_refused(make, built, tmp_path):
    build = shutil.copytree(built(), tmp_path / "build")
    with open(build / "shard-00001.bin", "ab") as file:
        file.write(b"\0\0")
    with pytest.raises(BuildError, match="shard-00001.bin has"):
        make(sources=build)
    (build / "manifest.json").unlink()
    with pytest.raises(BuildError, match="unfinished build: it has no manifest.json"):
        make(sources=build)
    shutil.rmtree(build / "documents")
    (build / ".corpora-work").mkdir(exist_ok=True)
    with pytest.raises(BuildError, match="unfinished"):
        make(sources=build)


@pytest.mark.parametrize(("byte", "checked"), [(34 + 4, 0), (34 + 4 * 5 + 8, 5)])
def test_a_damaged_index_is_refused(tmp_path, monkeypatch, byte, checked):
    monkeypatch.setattr(documents, "MAX_CHECKED_DOCUMENTS", checked)
    write_numbered(tmp_path / "source", [4] * 5)
    patch(tmp_path / "source/0000.idx", byte, b"\x07")
    with pytest.raises(DataError, match="damaged"):
        TokenLoader(tmp_path / "source", 4, 1)


@pytest.mark.parametrize(("bounds", "lengths"), [([0, 3, 4], {6, 2}), ([0, 0, 2, 3, 4], {4, 2})])
def test_a_document_of_several_sequences_stays_whole(tmp_path, bounds, lengths):
    np.arange(8, dtype=np.uint16).tofile(tmp_path / "pair.bin")
    write_index(tmp_path / "pair.idx", np.uint16, [2] * 4, bounds)
    assert {span.end - span.start for span in TokenLoader(tmp_path / "pair", 8, 1).trace(0)} == lengths


@pytest.fixture
def shards(tmp_path):
    """Documents of 6 rising ids after an id of 0, which run across the ends of llm.c shards."""
    ids = np.where(np.arange(210) % 7, np.arange(210), 0)
    for number, part in enumerate(np.split(ids, [50, 53, 120])):
        llmc.write_datafile(tmp_path / f"train_{number}.bin", part)
    return f"{tmp_path}/train_*.bin", ids


def test_files_without_boundaries_are_shuffled_by_block(shards):
    pattern, ids = shards
    loader, blocks = TokenLoader(pattern, 8, 26), ids[:208].reshape(-1, 8).tolist()
    first, second = take(loader, 1), take(loader, 1)
    assert sorted(first) == sorted(second) == sorted(blocks)
    assert blocks != first != second
    assert loader[0]["position_ids"].tolist() == [list(range(8))] * 26
    assert {"train_0.bin/48", "train_2.bin/3"} < {span.doc_id for span in loader.trace(0)}
    single = TokenLoader(pattern, 8, 1)
    assert all(single.find(single.trace(step)[0].doc_id) == [step] for step in range(26))
    with pytest.raises(OptionError, match="No source has"):
        single.find("train_0.bin/49")


def test_an_eos_id_cuts_them_into_documents(shards):
    pattern, ids = shards
    loader = TokenLoader(pattern, 14, 15, eos_id=0)
    shuffled = loader[0]["input_ids"].reshape(-1, 7).tolist()
    assert shuffled != sorted(shuffled) == ids.reshape(-1, 7).tolist()
    assert loader[0]["position_ids"][0].tolist() == [0, 0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5]
    assert all(loader.find(span.doc_id) == [0] for span in loader.trace(0))
    with pytest.raises(OptionError, match="eos_id is 999, which is nowhere"):
        TokenLoader(pattern, 14, 15, eos_id=999)


def test_a_headerless_file_needs_its_dtype(tmp_path, web):
    path = tmp_path / "train.bin"
    np.array([1, 2, 9, 3, 9, 4, 5, 6], np.uint16).tofile(path)
    with pytest.raises(CorporaError, match="dtype"):
        TokenLoader(path, 8, 1)
    loader = TokenLoader({path: 1, web: 0}, 8, 1, shuffle=False, eos_id=9, dtype={str(path): "uint16"})
    assert loader[0]["position_ids"].tolist() == [[0, 1, 2, 0, 1, 0, 1, 2]]


def test_shards_may_differ_in_dtype(tmp_path):
    llmc.write_datafile(tmp_path / "0.bin", np.arange(5))
    llmc.write_datafile(tmp_path / "1.bin", np.arange(70_000, 70_003), "llama-3")
    assert take(TokenLoader(tmp_path, 8, 1), 1) == [[0, 1, 2, 3, 4, 70_000, 70_001, 70_002]]
