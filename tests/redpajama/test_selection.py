"""Which tags are read, from local mirrors, remote ones and the public location."""

import fsspec
import pytest
from datasets import load_dataset
from kit.hub import fake_hub
from kit.mirrors import TAGS, TAIL, ids_of, load, parsed, path_of, write_list, write_mirror
from kit.server import serve

from corpora import CorporaWarning, DataError, OptionError
from redpajama_v2 import catalog


def tags_of(rows):
    return list(dict.fromkeys(doc_id.partition(".json.gz")[0] for doc_id in ids_of(rows)))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("default", {"num_shards": 1}, TAGS[:2]),
        ("default", {"shards": 1}, TAGS[2:]),
        ("default", {"partition": "tail"}, TAIL),
        ("sample-10B", {"partition": "all"}, TAGS[:2]),
        ("sample-100B", {"shards": [1]}, TAGS[2:]),
    ],
)
def test_a_selection_narrows(tmp_path, name, options, expected):
    write_mirror(tmp_path, [*TAGS, *TAIL, "2023-06/0000/de_head", "2023-14/0000/en_head"], size=2)
    assert tags_of(load(tmp_path, name, **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"snapshots": "2023-07"}, "2023-06"),
        ({"languages": ["en", "xx"]}, "en, de, fr, es, it"),
        ({"languages": []}, "empty"),
        ({"partition": "head"}, "head_middle"),
        ({"shards": [5000]}, "4999"),
        ({"shards": [1], "num_shards": 1}, "one of them"),
        ({"num_shards": "one"}, "num_shards"),
        ({"name": "sample-10B", "shards": [3]}, "sample-10B"),
        ({"name": "demo", "revision": "main"}, "no revisions"),
        ({"name": "small"}, "sample-1T"),
        ({"partition": "tail", "filters": "gopher"}, "no signals"),
        ({"partition": "tail", "dedup": True}, "no signals"),
        ({"columns": ["urll"]}, "Did you mean 'url'"),
        ({"filter": "gopher"}, "Did you mean 'filters'"),
        ({"seq_len": 8}, "needs tokenizer"),
    ],
)
def test_a_mistake_fails_before_any_download(tmp_path, options, message):
    with serve(tmp_path) as server, pytest.raises(OptionError, match=message):
        load(server.url, **options)
    assert not server.requests


def test_filters_leave_out_the_tail_with_a_warning(tmp_path):
    write_mirror(tmp_path, [*TAGS, *TAIL])
    with pytest.warns(CorporaWarning, match="only head and middle"):
        assert tags_of(load(tmp_path, partition="all", filters="ccnet_nlines > 0")) == TAGS


def test_a_local_mirror_says_what_it_lacks(tmp_path):
    write_mirror(tmp_path)
    with pytest.warns(CorporaWarning, match="nothing of de"):
        load(tmp_path, languages=["en", "de"])
    with pytest.raises(DataError, match="offers no file"):
        load(tmp_path, languages="de")


def test_listings_are_followed(tmp_path):
    write_mirror(tmp_path)
    write_list(tmp_path, "listings/en-2023-06-head_middle.txt", [TAGS[3], "", TAGS[1] + "\r"])
    with serve(tmp_path) as server:
        assert tags_of(load(tmp_path)) == tags_of(load(server.url)) == [TAGS[1], TAGS[3]]
    path_of(tmp_path, "documents").unlink()
    with pytest.raises(DataError, match="en_middle.json.gz does not exist"):
        load(tmp_path)


def test_remote_mirrors_are_enumerated(tmp_path):
    expected = write_mirror(tmp_path)
    fsspec.filesystem("memory").put(f"{tmp_path}/", f"/{tmp_path.name}", recursive=True)
    assert parsed(load(f"memory://{tmp_path.name}", num_shards=2)) == expected
    with serve(tmp_path) as server:
        assert parsed(load(server.url, num_shards=2, num_proc=2)) == expected
        with pytest.raises(DataError, match="0002/en_head"):
            load(server.url, num_shards=3)


def test_a_stream_over_everything_starts_after_a_few_requests(tmp_path):
    expected = write_mirror(tmp_path, ["2014-15/0001/en_head"])
    write_list(tmp_path, "listings/en-2014-15-head_middle.txt", ["2014-15/0001/en_head"])
    with serve(tmp_path) as server:
        stream = load_dataset("redpajama_v2", data_dir=server.url, split="train", streaming=True)
        assert parsed([next(iter(stream))]) == expected[:1]
    assert len(server.requests) <= 7
    assert stream.num_shards < 11_000


def test_the_public_location_with_the_hubs_missing_lists(tmp_path, monkeypatch):
    expected = write_mirror(tmp_path)
    with serve(tmp_path) as server, fake_hub() as hub:
        monkeypatch.setattr(catalog, "PUBLIC_URL", server.url)
        hub.seed(catalog.HUB_ID, {"urls/missing-documents.txt": f"{server.url}/documents/{TAGS[0]}.json.gz".encode()})
        assert parsed(load(None, num_shards=2, token=hub.token)) == expected[12:]
        with pytest.raises(OptionError, match=r"about \d+ GB.*streaming=True.*allow_large"):
            load(None)
    assert not any("Authorization" in headers for _, headers in server.requests)


@pytest.mark.parametrize(
    ("options", "gigabytes"),
    [
        ({}, 852),
        ({"tokenizer": "openai-community/gpt2"}, 606),
        ({"tokenizer": "openai-community/gpt2", "filters": "c4"}, 850),
        ({"typed": True, "columns": "ccnet_perplexity"}, 244),
    ],
)
def test_the_estimate_counts_only_the_files_that_would_be_read(tmp_path, options, gigabytes):
    with serve(tmp_path) as server, pytest.raises(OptionError, match=f"about {gigabytes} GB"):
        load(server.url, **options)


def test_the_hubs_sample_and_its_mirror(tmp_path):
    expected = write_mirror(tmp_path / "sample", [*TAGS[:2], "2023-06/0001/it_head"])
    write_list(tmp_path, "sample/sample_listings.txt", [*TAGS[:2], "2023-06/0001/it_head"])
    with fake_hub() as hub:
        hub.seed(catalog.HUB_ID, tmp_path)
        assert parsed(load_dataset("redpajama_v2", "sample", split="train")) == expected
        hub.requests.clear()
        assert parsed(load(tmp_path, "sample", languages="it")) == expected[24:]
        assert not hub.requests


def test_an_empty_listing_is_reported(tmp_path):
    write_mirror(tmp_path, [*TAGS, "2023-06/0000/de_head"])
    write_list(tmp_path, "listings/de-2023-06-head_middle.txt", [])
    with pytest.warns(CorporaWarning, match="de-2023-06-head_middle.txt lists none"):
        assert len(load(tmp_path, languages=None)) == 48
