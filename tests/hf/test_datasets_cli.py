"""`datasets-cli test`, and the builders' cards."""

import json
import shutil
import sys
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
from datasets.commands import datasets_cli as entry_point
from huggingface_hub import DatasetCard
from kit.command import run
from kit.inputs import make_texts, write_jsonl, write_texts

import corpora
import redpajama_v2
from corpora.registry import NAMED_CORPORA
from redpajama_v2.demo.mirror import demo_mirror

WHOLE_FOLDERS = ["files", "hub", *NAMED_CORPORA]
"""The configs that read every file of their folder."""


@pytest.fixture
def datasets_cli(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(entry_point, "set_verbosity_info", lambda: None)

    def test(*args):
        monkeypatch.setattr(sys, "argv", ["datasets-cli", "test", *map(str, args), "--cache_dir", str(tmp_path)])
        entry_point.main()
        output = capsys.readouterr().out
        assert "Test successful" in output
        return output

    return test


def saved_infos(output):
    path = output.rpartition("Dataset card saved at ")[2].splitlines()[0]
    infos = DatasetCard.load(path).data["dataset_info"]
    return {info["config_name"]: info for info in (infos if isinstance(infos, list) else [infos])}


@pytest.fixture
def mirror(tmp_path):
    """One folder that holds a little of every config."""
    root, texts = tmp_path / "mirror", make_texts(4)
    write_texts(root / "notes.jsonl", texts)
    write_jsonl(root / "en/c4-train.00000-of-01024.json.gz", [{"text": "a", "timestamp": "2019", "url": "u"}])
    for extension in ("raw", "tokens"):
        (root / f"wiki.train.{extension}").write_text(" = Rivers = \n A river runs . \n")
    (root / "train").mkdir()
    with pa.output_stream(root / "train/00.jsonl.zst") as file:
        file.write(json.dumps({"text": "a", "meta": {"pile_set_name": "ArXiv"}}).encode())
    write_jsonl(root / "hellaswag_val.jsonl", [{"ctx": "A", "endings": list("abcd"), "label": 1}])
    (root / "dev").mkdir()
    (root / "dev/anatomy_dev.csv").write_text("Which?,a,b,c,d,B\n")
    corpora.llmc.write_datafile(root / "tokens_train_000000.bin", [1, 2, 3])
    return root


@pytest.mark.builders
@pytest.mark.parametrize("name", [name for name in corpora.Corpora.builder_configs if name not in WHOLE_FOLDERS])
def test_each_corpus_passes_on_a_mirror(datasets_cli, mirror, name):
    infos = saved_infos(datasets_cli("corpora", "--name", name, "--data_dir", mirror, "--save_info"))
    assert infos[name]["features"] and all(split["num_examples"] for split in infos[name]["splits"])


@pytest.mark.builders
@pytest.mark.parametrize("name", WHOLE_FOLDERS)
def test_a_folder_of_data_files_passes(datasets_cli, tmp_path, name):
    write_texts(tmp_path / "own/a.jsonl", make_texts(4))
    infos = saved_infos(datasets_cli("corpora", "--name", name, "--data_dir", tmp_path / "own", "--save_info"))
    assert [(split["name"], split["num_examples"]) for split in infos[name]["splits"]] == [("train", 4)]


def test_every_config_of_redpajama_passes_on_a_mirror_and_again_after_saving(datasets_cli):
    shutil.copytree(demo_mirror(), "mirror")
    shutil.copytree(demo_mirror(), "mirror/sample")
    Path("mirror/sample/sample_listings.txt").write_text("2023-06/0000/en_head\n")
    for _ in range(2):
        output = datasets_cli("redpajama_v2", "--all_configs", "--data_dir", "mirror", "--save_info")
    assert set(saved_infos(output)) == set(redpajama_v2.RedPajamaV2.builder_configs)
    assert len(datasets.load_dataset("redpajama_v2", "demo", split="train", languages="en", num_shards=1))


@pytest.mark.builders
def test_saving_leaves_the_installed_card_as_it_is(datasets_cli):
    card = Path(redpajama_v2.__file__).with_name("README.md")
    before = card.read_bytes()
    assert list(saved_infos(datasets_cli("redpajama_v2", "--name", "demo", "--save_info"))) == ["demo"]
    assert card.read_bytes() == before


@pytest.mark.builders
def test_a_package_folder_stands_for_its_name_and_its_card_keeps_its_text(datasets_cli, monkeypatch):
    copy = Path(shutil.copytree(Path(redpajama_v2.__file__).parent, "redpajama_v2")).resolve()
    monkeypatch.setattr("redpajama_v2.builder.__file__", str(copy / "builder.py"))  # as in a clone, installed with -e
    before = DatasetCard.load("redpajama_v2/README.md")
    output = datasets_cli("./redpajama_v2", "--name", "demo", "--save_info")
    assert list(saved_infos(output)) == ["demo"]
    assert DatasetCard.load("redpajama_v2/README.md").text == before.text


def test_the_installed_command_finds_us(mirror):
    assert "Test successful" in run("datasets-cli", "test", "corpora", "--name", "c4", "--data_dir", mirror).stdout


@pytest.mark.parametrize("builder", [corpora.Corpora, redpajama_v2.RedPajamaV2])
def test_a_card_names_every_config_and_a_licence(builder):
    card = DatasetCard.load(Path(sys.modules[builder.__module__].__file__).with_name("README.md"))
    assert card.data["license"] and all(f"`{name}`" in card.text for name in builder.builder_configs)
