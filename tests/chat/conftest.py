from functools import cache
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.chats import TEMPLATES, chat_tokenizer, unmarked
from kit.inputs import write_jsonl


@pytest.fixture(scope="session")
def tokenizer_of():
    return cache(chat_tokenizer)


@pytest.fixture(scope="session")
def chat(tokenizer_of):
    """A small tokenizer with a template of its own."""
    tokenizer = chat_tokenizer("llama3")
    tokenizer.chat_template = unmarked(TEMPLATES["llama3"])
    return tokenizer


@pytest.fixture
def load(chat):
    """Loads conversations, or whole rows, from a JSON Lines file."""

    def load(rows, **options):
        path = write_jsonl(Path("chats.jsonl"), [row if isinstance(row, dict) else {"messages": row} for row in rows])
        options = {"tokenizer": chat, "messages_column": "messages", **options}
        return load_dataset("corpora", "files", data_files=str(path), split="train", **options)

    return load
