import shutil

import pytest
from kit.inputs import make_texts, write_texts

import corpora


@pytest.fixture(scope="session")
def texts():
    return make_texts(60, seed=5)


@pytest.fixture(scope="session")
def _built(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("built")
    source = write_texts(folder / "texts.jsonl", [*texts, ""])
    kinds = {name: {"format": name} for name in ("megatron", "llmc", "parquet")}
    kinds |= {"split": {"validation": 0.3}, "text": {"tokenizer": None}}
    for name, options in kinds.items():
        corpora.build(source, folder / name, shard_size=2000, workers=1, **options)
    return folder


@pytest.fixture
def builds(_built, empty_working_folder):
    """Builds of `texts` in the working folder, free to damage: one a format, `split` and `text`."""
    shutil.copytree(_built, ".", dirs_exist_ok=True)
