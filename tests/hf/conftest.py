import pytest
from kit.families import train
from kit.inputs import make_texts


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A tokenizer's file. Each load of GPT-2's takes longer than the rest of a test of blocks."""
    folder = tmp_path_factory.mktemp("small")
    train("qwen2", make_texts(50), vocab_size=600).save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    return str(folder / "tokenizer.json")


@pytest.fixture(scope="session")
def tokenizer(small):
    """The same, as `transformers` has it."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_file=small, eos_token="</s>")
