import os
import shutil
import sys
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.coconut import make_records, numbered, write_json
from kit.command import run
from kit.server import serve

import coconut_data
import corpora
from coconut_data import Curriculum, get_cot_latent_dataset, get_dataset, get_question_latent_dataset, latent_tokenizer
from coconut_data.catalog import Gsm8k, ProsQa
from corpora import DataError, OptionError
from corpora.core.accounting import imbalances

SPLITS = {"train": "train", "validation": "valid", "test": "test"}


def trials(count):
    def proof(n):
        return {"question": f"Facts {n}.", "query": "True?", "chain_of_thought": ["A.", "B.", "C."], "answer": "True"}

    return {f"example{n + 1}": {"test_example": proof(n)} for n in range(count)}


def latent_ids(tokenizer):
    return latent_tokenizer(tokenizer).convert_tokens_to_ids(["<|start-latent|>", "<|latent|>", "<|end-latent|>"])


@pytest.fixture
def mirror(tmp_path):
    root = tmp_path / "mirror"
    (root / "data/gsm8k").mkdir(parents=True)
    for word in SPLITS.values():
        (root / f"data/gsm8k/{word}.txt").write_text(f"{word}?||<<1+1=2>> #### 2\n")
        write_json(
            root / f"data/prosqa_{word}.json", [{"question": f"{word}?", "steps": ["s"], "answer": "a", "root": 1}]
        )
    return root


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.builders
def test_prepared_streamed_and_entry_points_give_the_same_rows(tmp_path, small, shuffle):
    records = make_records(8300) if shuffle else make_records(1100)  # more than a batch, of reading and of staging
    files = [write_json(tmp_path / "a.json", records[:70]), write_json(tmp_path / "b.json", records[70:])]
    base = get_dataset(write_json(tmp_path / "all.json", records), small)
    expected = get_cot_latent_dataset(
        2, base, Curriculum(uniform_prob=0.4), *latent_ids(small), shuffle=shuffle, seed=5
    )
    options = {"data_files": files, "tokenizer": small, "stage": 2, "uniform_prob": 0.4, "seed": 5, "shuffle": shuffle}
    prepared = load_dataset("coconut_data", "files", split="train", num_proc=2, **options)
    assert prepared.features == expected.features and prepared.data.table.equals(expected.data.table)
    streamed = load_dataset("coconut_data", "files", split="train", streaming=True, **options)
    assert list(streamed.take(1100)) == expected.select(range(1100)).to_list()
    ledger = corpora.ledger(prepared)
    assert ledger.tokens_written == len(expected.data["input_ids"].combine_chunks().values)
    assert (ledger.documents_written, imbalances(ledger)) == (len(records), [])


def test_pieces_prompts_and_curricula(records_path, small, tmp_path):
    def load(**options):
        return load_dataset("coconut_data", "files", data_files=records_path, tokenizer=small, split="train", **options)

    base, ids, prosqa = get_dataset(records_path, small), latent_ids(small), Curriculum.preset("prosqa_coconut")
    assert load().to_list() == base.to_list()
    assert get_cot_latent_dataset(1, load().shuffle(seed=0), prosqa, *ids).sort("idx").to_list() == (
        load(stage=1, curriculum=prosqa).to_list()
    )
    prompts = load(stage=5, prompts=True, curriculum="prosqa_coconut")
    assert prompts.to_list() == get_question_latent_dataset(5, base, prosqa, *ids).to_list()
    no_thoughts = get_cot_latent_dataset(1, base, Curriculum(c_thought=0), *ids, no_special_marker=True)
    assert load(stage=1, no_thoughts=True).to_list() == no_thoughts.to_list()
    for c_thought in (1, 3):  # the cache follows the file's content
        (tmp_path / "run.yaml").write_text(f"c_thought: {c_thought}\nepochs_per_stage: 1\nmax_latent_stage: 2")
        assert load(stage=1, curriculum=tmp_path / "run.yaml")[0]["input_ids"].count(ids[1]) == c_thought


@pytest.mark.builders
def test_the_cache_follows_the_file_and_the_tokenizer(tmp_path, small):
    def load(answer):
        path = write_json(tmp_path / "a.json", [{"question": "q", "steps": [], "answer": answer}])
        return load_dataset("coconut_data", "files", data_files=path, tokenizer=small, split="train")[0]

    assert load("ab") != load("abc")
    options = {"data_files": str(tmp_path / "a.json"), "tokenizer": small, "split": "train"}
    small.add_tokens(["abc"])
    assert load_dataset("coconut_data", "files", **options)[0]["answer_tokenized"][-2] == len(small) - 1


@pytest.mark.parametrize("name", ["gsm8k", "prosqa"])
def test_a_mirror_here_or_over_http(mirror, name):
    expected = {split: f"{word}?" for split, word in SPLITS.items()}
    with serve(mirror) as server:
        for options in ({"data_dir": str(mirror)}, {"data_dir": server.url, "streaming": True}):
            splits = load_dataset("coconut_data", name, **options)
            assert {split: next(iter(rows))["question"] for split, rows in splits.items()} == expected


def test_a_local_mirror_offers_what_it_holds(mirror):
    (mirror / "data/gsm8k/train.txt").unlink()
    assert list(load_dataset("coconut_data", "gsm8k", data_dir=str(mirror / "data/gsm8k"))) == ["validation", "test"]
    with pytest.raises(DataError, match="holds none of data/prosqa_train.json"):
        load_dataset("coconut_data", "prosqa", data_dir=str(mirror / "data/gsm8k"))


def test_the_public_files_are_pinned():
    gsm8k = "da03/Internalize_CoT_Step_by_Step/e06a32ee5e4cd117171daeb4755d2a97ece62761/data/gsm8k"
    assert [Gsm8k(name="gsm8k").files(split)[0].url for split in ("train", "validation")] == [
        f"https://media.githubusercontent.com/media/{gsm8k}/train.txt",
        f"https://raw.githubusercontent.com/{gsm8k}/valid.txt",
    ]
    assert (
        ProsQa(name="prosqa")
        .files("test")[0]
        .url.endswith("/facebookresearch/coconut/27273cb8cca4bb763c041a63b036d0c3b7cbbb48/data/prosqa_test.json")
    )


def test_prontoqa_is_converted_and_cut(tmp_path):
    splits = load_dataset("coconut_data", "prontoqa", data_files=write_json(tmp_path / "out.json", trials(10_000)))
    assert {split: len(rows) for split, rows in splits.items()} == {"train": 9000, "validation": 200, "test": 800}
    assert splits["test"][1] == {"question": "Facts 9201. True?", "steps": ["A. B.", "C."], "answer": "True", "idx": 1}
    path = write_json(tmp_path / "few/5hop_0shot_random.json", trials(3))
    assert load_dataset("coconut_data", "prontoqa", data_dir=str(tmp_path / "few")).num_rows == {"train": 3}
    assert load_dataset("coconut_data", "prontoqa", data_files={"test": path}).num_rows == {"test": 3}


def test_prontoqas_mistakes_are_named(tmp_path, records):
    with pytest.raises(OptionError, match="run_experiment.py"):
        load_dataset("coconut_data", "prontoqa")
    with pytest.raises(DataError, match='a.json is not the output.*use the config "files"'):
        load_dataset("coconut_data", "prontoqa", data_files=write_json(tmp_path / "a.json", records))
    broken = trials(3)
    del broken["example2"]["test_example"]["query"]
    with pytest.raises(DataError, match=r"b.json, row 1 \('example2'\).*`query`"):
        load_dataset("coconut_data", "prontoqa", data_files=write_json(tmp_path / "b.json", broken))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stage": 1, "tokenizer": None}, "stage needs tokenizer"),
        ({"eos_token": "</s>", "tokenizer": None}, "eos_token needs tokenizer"),
        ({"prompts": True}, "prompts needs stage"),
        ({"c_thought": 1}, "c_thought needs stage"),
        ({"stage": -1}, "stage must be a whole number of at least 0"),
        ({"stage": 1, "cot": True}, "has no stage 1"),
        ({"stage": 1, "curriculum": "gsm"}, "Unknown preset 'gsm'"),
        ({"stage": 1, "c_thoughts": 1}, "Did you mean 'c_thought'"),
    ],
)
def test_options_are_checked(records_path, small, options, message):
    with pytest.raises(OptionError, match=message):
        load_dataset("coconut_data", "files", data_files=records_path, **{"tokenizer": small, **options})


@pytest.mark.builders
def test_the_class_works_by_itself(records, records_path):
    builder = coconut_data.CoconutData(config_name="files", data_files=records_path)
    assert list(builder.as_streaming_dataset("train")) == numbered(records)


def test_datasets_cli_tests_every_config_on_a_mirror(mirror, tmp_path):
    write_json(mirror / "data/5hop_0shot_random.json", trials(3))
    # Copies, since --save_info rewrites the card: in the working folder, and on `datasets` 3.6 in the package too.
    package = shutil.copytree(Path(coconut_data.__file__).parent, tmp_path / "site/coconut_data")
    os.mkdir("coconut_data")
    shutil.copy(package / "README.md", "coconut_data")
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(package.parent), *sys.path])}
    flags = ["--data_dir", mirror, "--cache_dir", tmp_path / "cache", "--all_configs", "--save_info"]
    assert "Test successful" in run("datasets-cli", "test", "coconut_data", *flags, env=env).stdout
    card = Path("coconut_data/README.md").read_text()
    assert all(f"config_name: {name}" in card for name in ("gsm8k", "prosqa", "prontoqa", "files"))
    assert "## Things to know" in card
