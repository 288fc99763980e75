import os
import tempfile
from pathlib import Path

import pytest

# Set before `datasets` is imported. Without these, the clients call other hosts.
_cache = tempfile.TemporaryDirectory()
os.environ.update(
    HF_DATASETS_CACHE=_cache.name,
    HF_MODULES_CACHE=os.path.join(_cache.name, "modules"),  # 3.6 falls back on a script that an earlier run left
    HF_HUB_DISABLE_XET="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    CORPORA_CACHE=_cache.name,
    CORPORA_HTTP_BACKOFF="0.005",
)
# Compiling the kernels takes most of a minute, so they are kept between test runs. An edited kernel is compiled again.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".kernel_cache"))


@pytest.fixture(scope="session")
def gpt2():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A tokenizer's file. Each load of GPT-2's takes longer than the rest of a test of blocks."""
    from kit.families import train
    from kit.inputs import make_texts

    folder = tmp_path_factory.mktemp("small")
    train("qwen2", make_texts(50), vocab_size=600).save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    return str(folder / "tokenizer.json")


@pytest.fixture(scope="session")
def tokenizer(small):
    """The same, as `transformers` has it."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_file=small, eos_token="</s>")
