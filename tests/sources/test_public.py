"""WikiText, C4 and the Pile, from a double of the Hub and from each kind of mirror."""

import pickle
import shutil
from contextlib import ExitStack

import pytest
from kit import command
from kit.hub import fake_hub
from kit.records import COMPRESSORS, json_lines, make_source, parquet, read, read_units, write
from kit.server import serve

import corpora
from corpora.core.accounting import Ledger
from corpora.core.errors import CorporaWarning, DataError, NetworkError, OptionError
from corpora.pipeline import Pipeline

WIKI = "wikitext-2-raw-v1"
ARTICLES = [
    [" = Lantern = \n", "", " A lantern is lit , à la <unk> . \n", "", " = = Use = = \n", "", " With L \n"],
    [" = 1 henry and C = \n", " 1 farad . \n", "", ""],
    [" = Orchard = \n", "", " Trees . \n", ""],
]
LINES = ["", *(line for part in ARTICLES for line in part)]
WIKI_TEXT = "".join(line or " \n" for line in LINES)
WIKI_FILES = {
    f"{WIKI}/train-00000-of-00002.parquet": parquet([{"text": line} for line in LINES[:4]]),
    f"{WIKI}/train-00001-of-00002.parquet": parquet([{"text": line} for line in LINES[4:]]),
    f"{WIKI}/test-00000-of-00001.parquet": parquet([{"text": " Test . \n"}]),
}
PILE_ROWS = [{"text": f"t{n}", "meta": {"pile_set_name": name}} for n, name in enumerate(["ArXiv", "Books3", "Github"])]
PILE_FILES = dict.fromkeys(["train/00.jsonl.zst", "val.jsonl.zst"], COMPRESSORS[".zst"](json_lines(PILE_ROWS)))
C4_NAMES = [
    *(f"en/c4-train.0000{index}-of-01024.json.gz" for index in range(3)),
    "en/c4-validation.00000-of-00008.json.gz",
    "realnewslike/c4-train.00000-of-00512.json.gz",
    "multilingual/c4-zh.tfrecord-00000-of-01024.json.gz",
    "multilingual/c4-zh-validation.tfrecord-00000-of-00002.json.gz",
    "multilingual/c4-zh-Latn.tfrecord-00000-of-00008.json.gz",
    "multilingual/c4-en.tfrecord-00000-of-11264.json.gz",
]


def page(text):
    return {"text": text, "timestamp": "2019-04-25T12:57:54Z", "url": "https://example.com/"}


C4_FILES = {name: COMPRESSORS[".gz"](json_lines([page(name)])) for name in C4_NAMES}


def mirror(folder, files):
    for name, data in files.items():
        write(folder / name, data)
    return str(folder)


def texts(*arguments, **options):
    return [row["text"] for row in read(*arguments, **options)[0]]


@pytest.fixture
def hub():
    with fake_hub() as hub:
        yield hub


@pytest.fixture(params=["hub", "folder", "zip", "http"])
def place(request, tmp_path, hub):
    """Put a repository's files in one kind of place, and give the options that read them."""

    def put(repository, files):
        if request.param == "hub":
            hub.seed(repository, files)
            return {}
        folder = mirror(tmp_path / "mirror", files)
        if request.param == "zip":
            return {"data_dir": f"zip://::{shutil.make_archive(folder, 'zip', folder)}"}
        return {
            "data_dir": folder if request.param == "folder" else stack.enter_context(serve(tmp_path)).url + "/mirror"
        }

    with ExitStack() as stack:
        yield put
    assert request.param == "hub" or not hub.requests


def test_wikitext_lines_articles_and_join(place):
    options = place("Salesforce/wikitext", WIKI_FILES)
    assert texts(WIKI, **options) == LINES
    assert texts(WIKI, "test", **options) == [" Test . \n"]
    assert texts(WIKI, join="\n\n", **options) == ["\n\n".join(LINES)]
    assert texts(WIKI, articles=True, **options) == ["".join(ARTICLES[0] + ARTICLES[1]), "".join(ARTICLES[2])]


@pytest.mark.parametrize(
    ("name", "path", "content"),
    [
        (WIKI, "wiki.valid.raw", WIKI_TEXT),
        (WIKI, "wikitext-2-raw/wiki.valid.raw", "\ufeff" + WIKI_TEXT.replace("\n", "\r\n")),
        ("wikitext-103-v1", "wikitext-103/wiki.valid.tokens", WIKI_TEXT[:-1]),
    ],
)
def test_wikitext_from_the_original_files(tmp_path, name, path, content):
    data_dir = mirror(tmp_path, {path: content})
    assert texts(name, "validation", data_dir=data_dir) == LINES
    source = make_source(name, {"data_dir": data_dir, "articles": True})
    assert source.splits() == ["validation"]
    (documents,) = Pipeline.of(source).documents(*source.units("validation"), Ledger())
    assert documents.doc_ids().to_pylist() == [f"{path}/1", f"{path}/12"]


def test_wikitext_has_an_eos_only_after_articles():
    options = [{}, {"join": ""}, {"articles": True}]
    assert [make_source(WIKI, each).default_eos for each in options] == ["none", "none", "after"]


def test_c4_subsets_languages_and_shards(place):
    options = place("allenai/c4", C4_FILES)
    assert read("c4", num_shards=2, **options)[0] == [page(name) for name in C4_NAMES[:2]]
    assert texts("c4", shards=[2, 0], **options) == [C4_NAMES[0], C4_NAMES[2]]
    selections = [("c4", "validation"), ("c4:realnewslike", "train"), ("c4:zh", "train"), ("c4:zh", "validation")]
    for selection, name in zip([*selections, ("c4:zh-Latn",), ("c4:en-multi",)], C4_NAMES[3:], strict=True):
        assert texts(*selection, num_shards=1, **options) == [name]


def test_the_pile_and_its_sets(place):
    options = place("monology/pile-uncopyrighted", PILE_FILES)
    assert read("pile", "validation", **options)[0] == PILE_ROWS
    rows, ledger = read("pile", num_shards=1, pile_sets=["Github", "ArXiv"], **options)
    assert rows == PILE_ROWS[::2]
    assert ledger.documents_dropped == {"not in pile_sets": 1}


def test_a_local_mirror_offers_what_it_holds(tmp_path):
    data_dir = mirror(tmp_path, C4_FILES | PILE_FILES)
    assert texts("c4", data_dir=data_dir) == C4_NAMES[:3]
    assert texts("pile:Books3", data_dir=data_dir) == ["t1"]
    assert make_source("pile", {"data_dir": data_dir}).splits() == ["train", "validation"]
    assert make_source("c4:realnewslike", {"data_dir": data_dir}).splits() == ["train"]
    with pytest.warns(CorporaWarning, match=r"lacks the shards \[9\] of train"):
        assert texts("c4", data_dir=data_dir, shards=[1, 9]) == [C4_NAMES[1]]
    for name, example in [("c4:en.noclean", "en.noclean/c4-train.00000-of-07168"), (WIKI, "wiki.test.raw")]:
        with pytest.raises(DataError, match=f"has no files.*{example}.*data_dir"):
            make_source(name, {"data_dir": data_dir}).splits()
    write(tmp_path / "en/c4-train.00001-of-00002.json.gz", b"")
    with pytest.raises(DataError, match="holds both"):
        texts("c4", data_dir=data_dir)


def test_an_http_mirror_is_enumerated_so_that_a_gap_is_noticed(tmp_path):
    mirror(tmp_path, PILE_FILES)
    with serve(tmp_path) as server:
        assert make_source("pile", {"data_dir": server.url}).splits() == ["train", "validation"]
        with pytest.raises(DataError, match="01.jsonl.zst does not exist"):
            read("pile", data_dir=server.url)


def test_a_revision_is_resolved_once_and_recorded(hub):
    old = hub.seed("allenai/c4", C4_FILES, revision="v1")
    new = hub.seed("allenai/c4", {C4_NAMES[0]: C4_FILES[C4_NAMES[1]]})
    source = make_source("c4", {})
    units = source.units("train")
    hub.seed("allenai/c4", {})
    rows, ledger = read_units(pickle.loads(pickle.dumps(source)), units)
    assert (rows, ledger.facts["revision"]) == ([page(C4_NAMES[1])], new)
    rows, ledger = read("c4", revision="v1")
    assert (len(rows), ledger.facts["revision"]) == (3, old)
    with pytest.raises(OptionError, match="no revision 'v2'"):
        read("c4", revision="v2")


def test_a_private_repository_needs_the_token(hub):
    hub.seed("Salesforce/wikitext", WIKI_FILES, private=True)
    with pytest.raises(NetworkError, match="HTTP 401.*token"):
        read(WIKI, on_error="skip")
    assert texts(WIKI, token=hub.token) == LINES
    assert hub.token not in str(make_source(WIKI, {"token": hub.token}).settings())


def test_a_busy_hub_is_asked_again(hub):
    hub.seed("allenai/c4", C4_FILES)
    faults = [None, "drop", None, 503, None, (429, {"Retry-After": "0"})]
    hub.fault = lambda path: faults.pop() if faults else None
    assert texts("c4") == C4_NAMES[:3]
    assert not faults


def test_sizes_and_splits_are_known_without_the_network(hub):
    def gigabytes(name, **options):
        source = make_source(name, options)
        return {split: round(source.remote_bytes(split) / 1e9, 1) for split in source.splits()}

    assert gigabytes("c4") == {"train": 326.7, "validation": 0.3}
    assert gigabytes("c4", shards=[100, 101]) == {"train": 0.6}
    assert gigabytes("pile", num_shards=3) == {"train": 33.5, "validation": 0.3, "test": 0.3}
    assert not hub.requests


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("c4:realnews", {}, "Did you mean 'realnewslike'"),
        ("c4", {"shards": [1024]}, "from 0 to 1023"),
        ("c4", {"shards": [1], "num_shards": 1}, "one of them"),
        ("c4", {"num_shards": 0}, "greater than 0"),
        ("c4", {"data_dir": ".", "revision": "v1"}, "Drop one"),
        ("pile", {"pile_sets": "GitHub"}, "Did you mean 'Github'"),
        ("pile", {"pile_sets": []}, "empty"),
        ("pile", {"pile_sets": ["Books3"]}, "lacks Books3.*data_dir"),
        (WIKI, {"articles": True, "join": " "}, "Choose one"),
    ],
)
def test_mistakes(name, options, message):
    with pytest.raises(OptionError, match=message):
        make_source(name, options)


def test_a_build_does_not_take_a_subset_for_a_name(tmp_path):
    with pytest.raises(OptionError, match="not a config of c4. Pass subset="):
        corpora.build("c4", "out", tokenizer=None, name="realnewslike", data_dir=mirror(tmp_path, C4_FILES))


@pytest.mark.builders
def test_through_load_dataset(hub):
    from datasets import load_dataset

    commit = hub.seed("allenai/c4", C4_FILES, private=True, revision="v1")
    with pytest.raises(OptionError, match="about 327 GB"):
        load_dataset("corpora", "c4")
    rows = load_dataset("corpora", "c4", split="validation", splits="validation", revision="v1", token=hub.token)
    assert list(rows) == [page(C4_NAMES[3])]
    hub.requests.clear()
    cached = load_dataset("corpora", "c4", split="validation", splits="validation", revision="v1", token=hub.token)
    assert corpora.ledger(rows).facts["revision"] == corpora.ledger(cached).facts["revision"] == commit
    assert [path for path, _ in hub.requests] == ["api/datasets/allenai/c4/revision/v1"]


def test_the_command_reads_escapes_in_join(tmp_path, gpt2):
    data_dir = mirror(tmp_path, {"wiki.train.raw": WIKI_TEXT})
    done = command.corpora("build", WIKI, "--data-dir", data_dir, "--join", r"\n\n", "--workers", 1, "--out", "out")
    num_tokens = len(gpt2("\n\n".join(LINES)).input_ids)
    assert f"tokens written {num_tokens} " in " ".join(done.stdout.split())
