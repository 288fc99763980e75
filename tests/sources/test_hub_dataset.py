"""Hub datasets, read from the double of the Hub."""

import io
import json
import os
import random
import warnings
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants
from kit.chats import TEMPLATES, chat_tokenizer, trained_texts, turns, unmarked
from kit.hub import fake_hub, front_matter
from kit.records import make_source, read

import corpora
from corpora import CorporaWarning, DataError, OptionError
from corpora.core.errors import InputChanged, NetworkError
from corpora.export.publish import of_build
from corpora.export.upload import upload
from corpora.io import cutting
from corpora.registry import NAMED_CORPORA
from corpora.sources import base
from corpora.sources.catalog import parse_source

CARD = b"""---
license: odc-by
configs:
- config_name: default
  data_files:
  - {split: train, path: data/*/*}
- config_name: sample
  data_files:
  - {split: train, path: sample/10BT/*}
  - {split: test, path: [held/b.jsonl, held/a.jsonl]}
- config_name: no
  data_dir: nob
- {config_name: 2013, data_files: data/crawl-2013*/*}
- {config_name: table, data_files: table.csv, sep: ";", names: [id, text], encoding: cp1252}
---
# A card
"""


def parquet(*rows, **options):
    file = io.BytesIO()
    rows = [{"text": row} if isinstance(row, str) else row for row in rows]
    pq.write_table(pa.Table.from_pylist(rows), file, **options)
    return file.getvalue()


def jsonl(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


FILES = {
    "README.md": CARD,
    **{f"data/crawl-{year}/0.parquet": parquet(f"of {year}") for year in range(2010, 2040)},
    **{f"sample/10BT/{n}.parquet": parquet({"score": n, "text": f"sample {n}"}) for n in range(3)},
    "sample/10BT/.hidden.parquet": parquet("hidden"),
    **{f"held/{name}.jsonl": jsonl(name) for name in "abc"},
    **{f"nob/{split}/0.parquet": parquet(f"norsk {split}") for split in ("train", "test")},
    "table.csv": "1;café, noir\n".encode("cp1252"),
}


@pytest.fixture
def hub():
    with fake_hub() as hub:
        hub.seed("team/web", FILES)
        yield hub


def texts(name, split="train", **options):
    return [row["text"] for row in read(name, split, **options)[0]]


def write(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)
    return str(folder)


def built(folder):
    return [row for path in sorted(Path(folder).glob("shard-*.parquet")) for row in pq.read_table(path).to_pylist()]


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize(
    ("subset", "split", "expected"),
    [
        (None, "train", [f"of {year}" for year in range(2010, 2040)]),
        ("sample", "train", ["sample 0", "sample 1", "sample 2"]),
        ("sample", "test", ["b", "a"]),
        ("no", "test", ["norsk test"]),
        ("2013", "train", ["of 2013"]),
        ("table", "train", ["café, noir"]),
    ],
)
def test_a_config_names_its_files(hub, subset, split, expected, is_copy):
    options = {"data_dir": write("copy", FILES)} if is_copy else {}
    assert texts("hf:team/web", split, subset=subset, **options) == expected
    assert bool(hub.requests) != is_copy


def test_rows_have_the_datasets_columns_in_its_order_and_an_id(hub):
    rows, ledger = read("hf:team/web:sample", shards=[2])
    assert [list(row.items()) for row in rows] == [
        [("score", 2), ("text", "sample 2"), ("doc_id", "sample/10BT/2.parquet/0")]
    ]
    assert ledger.facts == {"repository": "team/web", "revision": hub.repos["team/web"].refs["main"]}


@pytest.mark.parametrize(("subset", "folders"), [("no", {"nob", "nob/data"}), ("2013", {"data", "data/crawl-2013"})])
def test_only_the_folders_of_the_config_are_listed(hub, subset, folders):
    texts(f"hf:team/web:{subset}")
    assert {name.split("/", 6)[6] for name, _ in hub.requests if "/tree/" in name} == folders


@pytest.mark.parametrize("seed", range(25))
def test_the_names_tell_the_same_splits_as_to_datasets(tmp_path, seed):
    rng = random.Random(seed)
    folders = ["", "", "data/", "all/", "train/", "v2/dev/", "my_test-2/", "contest/", ".cache/", "__old__/"]
    stems = ["a", "train", "part.valid_1", "latest", "eval0", "train-00000-of-00001-3f", "extra-00001-of-00002"]
    names = {f"{rng.choice(folders)}{rng.choice(stems)}.jsonl" for _ in range(rng.randint(1, 5))} | {"all/z.jsonl"}
    root = write(tmp_path / "copy", dict.fromkeys([*names, "README.md", "config.json"], jsonl("x")))
    found = datasets.data_files.DataFilesDict.from_patterns(datasets.data_files.get_data_patterns(root), root)
    expected = {str(split): sorted(os.path.relpath(path, root) for path in paths) for split, paths in found.items()}
    source = make_source("hub", {"data_dir": root})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CorporaWarning)
        units = {split: source.units(split) for split in source.splits()}
    assert {split: [file.name for file in source.files(unit)] for split, [unit] in units.items()} == expected


def test_side_files_are_not_read_as_data(hub):
    hub.seed("team/web", {"a.parquet": parquet("a"), "a.jsonl": jsonl("a"), "LICENSE.txt": b"x", "notes.md": b"x"})
    with pytest.warns(CorporaWarning, match="also holds a.jsonl, not read"):
        assert texts("hf:team/web") == ["a"]


def test_a_text_file_gives_its_lines_unless_the_card_or_the_user_says_otherwise(hub):
    files = {"a.txt": b"a\nb\n\nc"}
    hub.seed("team/web", files)
    assert texts("hf:team/web") == ["a", "b", "c"]
    hub.seed("team/web", {**files, ".huggingface.yaml": b"configs: [{config_name: only, sample_by: paragraph}]"})
    assert len(texts("hf:team/web")) == 2
    assert texts("hf:team/web", sample_by="document") == ["a\nb\n\nc"]


@pytest.mark.parametrize(
    ("files", "options", "error", "message"),
    [
        (FILES, {"repo": "team/wbe"}, NetworkError, "team/wbe is no dataset repository"),
        (FILES, {"repo": "web"}, OptionError, "with its owner"),
        (FILES, {"revision": "v9"}, OptionError, "no revision 'v9'"),
        (FILES, {"subset": "sampel"}, OptionError, "'sampel'.*Did you mean 'sample'.*default, sample, no, 2013"),
        (FILES, {"subset": "sample", "split": "dev"}, OptionError, "'dev'.*Valid: train, test"),
        (FILES, {"subset": "sample", "shards": [3]}, OptionError, "from 0 to 2"),
        ({"README.md": CARD.replace(b"default", b"all")}, {}, OptionError, "no default config.*all, sample"),
        ({".huggingface.yaml": b"configs: ["}, {}, OptionError, "card of team/web is not valid"),
        ({"README.md": CARD.replace(b"data/*/*", b"../x/*")}, {}, OptionError, "not a path in the repository"),
        ({"web.py": b"", "requirements.txt": b"x", "dataset_infos.json": b"{}"}, {}, OptionError, "loading script"),
        ({"cat.png": b""}, {}, DataError, "no data files. It holds cat.png"),
        ({"a.parquet": parquet({"body": "a", "n": 1})}, {}, OptionError, r"'text'.*\['body', 'n'\].*--text-column"),
        ({"a.jsonl": b'{"body": "a"}'}, {}, OptionError, r"'text'.*\['body'\].*--text-column"),
        ({"a.csv": b"body,n\na,1\n"}, {}, corpora.CorporaError, r"'text'.*\['body', 'n'\].*--text-column"),
    ],
)
def test_bad_input_is_named_before_the_work_starts(hub, files, options, error, message):
    hub.seed("team/web", files)
    with pytest.raises(error, match=message):
        corpora.build("hub", "out", tokenizer=None, **{"repo": "team/web", **options})
    assert not list(Path().glob("out/**/*.part"))


def test_conversations_need_no_text_column(hub, small):
    hub.seed("team/web", {"a.parquet": parquet({"question": "Why?", "answer": "Because."})})
    options = {"prompt_column": "question", "completion_column": "answer", "tokenizer": small, "streaming": True}
    [row] = datasets.load_dataset("corpora", "hub", repo="team/web", split="train", **options)
    assert row["labels"][0] == -100 and row["labels"][-1] == row["input_ids"][-1]


@pytest.mark.parametrize("streaming", [False, True])
def test_conversations_in_parquet_are_packed_with_their_labels(hub, streaming):
    chat, template = chat_tokenizer("llama3"), unmarked(TEMPLATES["llama3"])
    calls = ([{"function": arguments}] for arguments in ({"x": 1}, {"y": 2}))
    rows = ({"messages": [*turns("a"), {"role": "assistant", "tool_calls": each}]} for each in calls)
    hub.seed("team/web", {"a.parquet": parquet(*rows)})
    options = {"messages_column": "messages", "tokenizer": chat, "chat_template": template, "streaming": streaming}
    [block] = datasets.load_dataset("corpora", "hub", repo="team/web", split="train", seq_len=200, **options)
    assert trained_texts(chat, block) == ['{"x": 1}<|eom_id|>', '{"y": 2}<|eom_id|>']


def test_columns_that_have_our_names_are_left_out_with_a_warning(hub):
    hub.seed("team/web", {"a.parquet": parquet({"doc_id": 7, "text": "a title", "body": "a"})})
    with pytest.warns(CorporaWarning, match="own doc_id and text cannot be read"):
        assert read("hf:team/web", text_column="body")[0] == [{"body": "a", "doc_id": "a.parquet/0"}]


def test_a_gated_dataset_says_how_to_get_access(hub):
    hub.repos["team/web"].gated = True
    with pytest.raises(NetworkError, match=f"gated.*accept its terms at {hub.url}/datasets/team/web.*hf auth login"):
        texts("hf:team/web:no")
    assert texts("hf:team/web:no", token=hub.token) == ["norsk train"]


def test_a_cache_hit_costs_one_request_loads_offline_and_follows_the_data(hub, monkeypatch, tmp_path):
    def load():
        hub.requests.clear()
        options = {"repo": "team/web", "subset": "sample", "split": "train", "cache_dir": str(tmp_path)}
        return datasets.load_dataset("corpora", "hub", filters="score >= 1", **options)

    first = load()
    assert (first.info.license, list(first["score"])) == ("odc-by", [1, 2])
    assert load().cache_files == first.cache_files and len(hub.requests) == 1
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert load().cache_files == first.cache_files and not hub.requests
    hub.fault = lambda path: 503
    with pytest.warns(CorporaWarning, match="loaded from the cache"):
        assert load().cache_files == first.cache_files
    hub.fault = lambda path: None
    hub.seed("team/web", {**FILES, "other.txt": b"a commit that changes no file of the config"})
    assert load().cache_files == first.cache_files
    hub.seed("team/web", {**FILES, "sample/10BT/2.parquet": parquet({"score": 7, "text": "new"})})
    assert list(load()["score"]) == [1, 7]


def test_a_hiccup_of_the_hub_never_leads_to_an_old_commit(hub):
    assert texts("hf:team/web:no") == ["norsk train"]
    hub.seed("team/web", {**FILES, "nob/train/0.parquet": parquet("ny")})
    faults = iter([503])
    hub.fault = lambda path: next(faults, None)
    with pytest.raises(InputChanged, match="Run again"):
        texts("hf:team/web:no")
    assert texts("hf:team/web:no") == ["ny"]


def test_a_build_is_the_same_from_the_hub_and_from_a_copy_with_any_workers(hub, monkeypatch, small):
    monkeypatch.setattr(cutting, "PIECE_BYTES", 200_000)
    rng = random.Random(0)
    files = {f"{n}.parquet": parquet(*(rng.randbytes(300).hex() for _ in range(600)), row_group_size=50) for n in "ab"}
    hub.seed("team/web", files)
    corpora.build("hf:team/web", "one", tokenizer=small, format="parquet", workers=2)
    corpora.build("hf:team/web", "two", tokenizer=small, format="parquet", workers=1, data_dir=write("copy", files))
    assert built("one") == built("two") and len(built("one")) == 1200


def test_the_download_guard_counts_the_selected_files(hub, monkeypatch):
    monkeypatch.setattr(base, "LARGE_BYTES", 2 * len(FILES["data/crawl-2010/0.parquet"]))
    with pytest.raises(OptionError, match="This would download"):
        corpora.build("hf:team/web", "out", tokenizer=None)
    corpora.build("hf:team/web", "out", tokenizer=None, num_shards=2, workers=1)
    assert len(built("out")) == 2


@pytest.mark.parametrize(
    ("header", "license", "shown"),
    [
        ("license: cc-by-nc-4.0", "cc-by-nc-4.0", "Licence: cc-by-nc-4.0"),
        ("license: [mit, odc-by]", "other", "Licence: mit, odc-by"),
        (
            "{license: other, license_name: own, license_link: 'https://a.example/l'}",
            "other",
            "own, https://a.example/l",
        ),
        ("license: <img src=x>", "unknown", "Licence: unknown"),
    ],
)
def test_the_licence_reaches_a_published_card(hub, monkeypatch, header, license, shown):
    hub.seed("team/web", {"README.md": f"---\n{header}\n---\n".encode(), "a.parquet": parquet("a")})
    corpora.build("hf:team/web", "out", tokenizer=None, workers=1)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    upload(of_build("out", "user/clean"))
    card = hub.files("user/clean")["README.md"].decode()
    assert front_matter(card)["license"] == license
    assert shown in card and "https://huggingface.co/datasets/team/web" in card


@pytest.mark.parametrize("name", NAMED_CORPORA)
def test_a_named_corpus_is_its_repository(hub, name):
    hub.seed(NAMED_CORPORA[name].repo, {"a.parquet": parquet(name)})
    assert texts(name) == [name]
    assert make_source(name, {}).credit.license == NAMED_CORPORA[name].license


def test_a_new_name_gives_way_to_a_path_that_is_not_the_commands_own(hub):
    hub.seed(NAMED_CORPORA["dclm"].repo, {"a.parquet": parquet("remote")})
    for out in ("dclm/small", "dclm/small"):
        corpora.build("dclm", out, tokenizer=None, workers=1)
        assert [row["text"] for row in built(out)] == ["remote"]
    for name in ("fineweb", "c4"):
        write(name, {"a.jsonl": jsonl("local")})
    assert parse_source("fineweb") == ("files", {"data_files": "fineweb"})
    assert parse_source("fineweb", data_dir="./fineweb/") == ("fineweb", {})
    assert parse_source("fineweb:sample-10BT") == ("fineweb", {"subset": "sample-10BT"})
    assert parse_source("c4") == ("c4", {})
    assert parse_source("hf://datasets/a/b")[0] == "files"
