"""`corpora show`."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from kit.chats import turns
from kit.inputs import write_jsonl

from corpora.cli.main import cli


@pytest.fixture
def show(chat):
    chat.save_pretrained("saved")

    def show(rows, *flags):
        write_jsonl(Path("a.jsonl"), rows)
        arguments = ["show", "a.jsonl", "--tokenizer", "saved", *flags]
        return CliRunner().invoke(cli, arguments, catch_exceptions=False).output.splitlines()

    return show


def test_a_conversation_shows_what_is_trained_on(show):
    lines = show([{"messages": turns("a")}, {"messages": turns("a", "b\nc")}], "--messages-column", "messages")
    assert lines[0].startswith("a.jsonl/1: ")
    assert lines[0].endswith(", 4 trained on")
    assert [line for line in lines if line.startswith("T |")] == ["T | b\\n", "T | c<|eot_id|>"]
    assert lines[-1] == "Dropped 1 of the first 2 documents: no assistant turn"


def test_text_is_trained_on_whole_and_cannot_steer_the_terminal(show):
    lines = show([{"text": "a\x1b[2J"}] * 5, "--rows", "2")
    assert [line for line in lines if " | " in line] == ["T | <s>a\\x1b[2J</s>"] * 2


def test_a_block_token_by_token(show):
    pairs = ["--prompt-column", "q", "--completion-column", "a"]
    lines = show([{"q": "a", "a": "b"}] * 2, *pairs, "--seq-len", "10", "--by-token")
    assert lines[0] == "block 0  --TT--TT.."
    assert lines[4].split() == ["column", "|", "block", "0", "id", "label", "position"]
    assert len(lines) == 15
