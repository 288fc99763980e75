"""Runs the recipes of docs/guides/training.md, and reads their results as each trainer's source does.

The doubles follow torchtitan 0.4.0, and litgpt 0.5.13 with Lightning 2.6.6.
"""

import glob
import importlib
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from kit.builds import documents_of
from kit.inputs import flat
from kit.trainers import Recorder

import corpora
from corpora import OptionError, TokenLoader
from corpora.cli.main import cli
from corpora.megatron import IndexedDataset

PAGE = (Path(__file__).parents[2] / "docs/guides/training.md").read_text()


def recipe(title):
    code = re.search(rf"^### {title}\n.*?^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]
    assert len(code.splitlines()) <= 5
    return code


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes") / "web"
    corpora.build("redpajama_v2:demo", folder, validation=0.2, shard_size=5000, workers=1)
    return folder


@pytest.fixture
def web(demo):
    Path("web").symlink_to(demo)
    return Path("web")


@pytest.fixture
def import_with(monkeypatch):
    """Imports one of our modules afresh, with some names in place of a trainer's modules."""

    def import_with(name, modules, **names):
        for module in modules:
            monkeypatch.setitem(sys.modules, module, SimpleNamespace(**names))
        monkeypatch.setitem(sys.modules, name, None)  # so that it is removed afterwards
        del sys.modules[name]
        return importlib.import_module(name)

    return import_with


def test_nanogpt(web):
    assert CliRunner().invoke(cli, recipe("nanoGPT").splitlines()[0].split()[2:]).exit_code == 0
    for name, split in (("train", "train"), ("val", "validation")):
        assert np.memmap(f"data/web/{name}.bin", np.uint16, "r").tolist() == flat(documents_of(web / split))


def test_modded_nanogpt():
    names = {"corpora": corpora}
    exec(recipe("modded-nanogpt"), names)
    assert len(glob.glob(names["train_files"])) >= 2
    for pattern, split in (("train_files", "train"), ("val_files", "validation")):
        found = []
        for path in sorted(glob.glob(names[pattern])):
            tokens = np.fromfile(path, np.uint16, offset=1024)
            assert np.fromfile(path, np.int32, 3).tolist() == [20240520, 1, len(tokens)]
            skipped, *documents = np.split(tokens, np.flatnonzero(tokens == 50256))
            assert not len(skipped)
            found += [document.tolist() for document in documents]
        assert sorted(found) == sorted(documents_of(Path("speedrun", split)))


def test_megatron(web):
    script = 'torchrun() { echo "$@"; }\n' + recipe("Megatron")
    printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout
    for flag, split in (("train", "train"), ("valid", "validation")):
        datasets = map(IndexedDataset, re.search(f"--{flag}-data-path (.*?) --", printed)[1].split())
        documents = [dataset[number].tolist() for dataset in datasets for number in range(len(dataset))]
        assert documents == documents_of(web / split) and {document[-1] for document in documents} == {50256}


def test_torchtitan(web, import_with):
    class BaseDataLoader:
        @dataclass(kw_only=True, slots=True)
        class Config:
            max_num_documents: int | None = None
            num_mtp_layers: int = 0

    class TextCollator:
        Config = object

        def __init__(self, config, *, context):
            self.size = context.num_tokens_per_microbatch

        def __call__(self, rows):
            [row] = rows
            assert row.input_ids.shape == row.labels.shape == row.positions.shape == (self.size,)
            return row

    module = import_with(
        "corpora.training.for_torchtitan",
        [f"torchtitan.components.data.{name}" for name in ("collators", "dataset", "loader", "types")],
        BaseDataLoader=BaseDataLoader,
        TextCollator=TextCollator,
        TextSequence=SimpleNamespace,
        DatasetBuildContext=SimpleNamespace,
    )
    config = SimpleNamespace()
    exec(recipe("torchtitan"), {"config": config})

    def build(rank, world_size, num_tokens=128):
        sizes = {"max_context_length": 64, "num_tokens_per_microbatch": num_tokens}
        return module.TitanLoader(config.dataloader, dp_world_size=world_size, dp_rank=rank, tokenizer=None, **sizes)

    expected, first, resumed = TokenLoader("web/train", 64, 2, shift_labels=True), build(1, 2), build(0, 1)
    batches = [next(iter(first))]
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    for step, batch in enumerate([*batches, next(iter(resumed))], 1):
        found = np.stack([batch.input_ids, batch.labels, batch.positions])
        assert np.array_equal(found, np.stack(list(expected[step].values())).reshape(3, -1))
    with pytest.raises(OptionError, match="no whole number of rows"):
        build(0, 1, num_tokens=100)


def test_litgpt(web, import_with):
    flags = dict(re.findall(r"--data\.?(\w*) ('.*?'|\S+)", recipe("litgpt")))
    module, _, name = flags[""].rpartition(".")
    kind = getattr(import_with(module, ["litgpt.data"], DataModule=object), name)

    def dataloaders():
        data = kind(flags["train"], flags["validation"], json.loads(flags["options"].strip("'")))
        data.connect(tokenizer=None, batch_size=3, max_seq_length=32)
        return data.train_dataloader(), data.val_dataloader()

    (train, validation), (resumed, _) = dataloaders(), dataloaders()
    expected = TokenLoader("web/train", 32, 3, shift_labels=True, boundaries=False, return_tensors="pt")
    first = next(iter(train))
    vars(resumed)["load_state_dict"](vars(train)["state_dict"]())  # Fabric's wrapper copies only the attributes
    for step, batch in enumerate([first, next(iter(resumed))]):
        assert batch[:, :32].equal(expected[step]["input_ids"]) and batch[:, 1:].equal(expected[step]["labels"])
    assert torch.cat(list(validation)).equal(torch.cat(list(validation)))


def test_transformers(web):
    import transformers

    args = transformers.TrainingArguments("run", max_steps=1, per_device_train_batch_size=2, report_to=[], use_cpu=True)
    names = {"corpora": corpora, "transformers": transformers, "model": Recorder(), "args": args}
    exec(recipe("transformers").replace("512", "2"), names)
    assert names["loader"].step == 1
    with pytest.raises(OptionError, match="shift the labels themselves"):
        TokenLoader("web/train", 64, 2, shift_labels=True).attach(names["trainer"])
