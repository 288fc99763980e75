"""Records in other columns and in datasets, and questions in a chat template."""

from pathlib import Path

import pytest
from datasets import Dataset, load_dataset
from kit.chats import TEMPLATES, chat_tokenizer, unmarked
from kit.inputs import write_jsonl

import corpora
from coconut_data import extract_steps, find_mismatches, get_dataset, latent_tokenizer

RECORDS = [{"question": "Ask an assistant\nof #2?", "steps": ["1+1=2", "so"], "answer": "2"}] * 2
NAMES = {"question_column": "query", "answer_column": "response"}


@pytest.fixture(scope="module")
def chat():
    return chat_tokenizer("llama3")


def load(rows, **options):
    path = write_jsonl(Path("a.jsonl"), rows)
    return load_dataset("coconut_data", "files", data_files=str(path), split="train", **options)


@pytest.mark.parametrize(
    ("row", "more"),
    [
        ({"response": "1+1=2\n\nso\n#### 2\r\nThe answer is: 2"}, {}),
        ({"response": 2, "why": ["1+1=2", "so"], "question": 5}, {"steps_column": "why"}),
        ({"response": "2", "why": "1+1=2\nso\n"}, {"steps_column": "why"}),
    ],
)
def test_other_columns_give_the_same_records(chat, row, more):
    rows = [{"query": RECORDS[0]["question"], **row}] * 2
    assert list(load(rows, **NAMES, **more)) == list(load(RECORDS))
    expected, dataset = list(load(RECORDS, tokenizer=chat)), Dataset.from_list(rows)
    for source in (dataset, dataset.to_iterable_dataset(), write_jsonl(Path("b.jsonl"), rows)):
        assert list(get_dataset(source, chat, **NAMES, **more)) == expected


def test_a_missing_column_and_a_bad_row_are_named(chat):
    with pytest.raises(corpora.DataError, match=r"no column 'query'.*question_column"):
        load(RECORDS, question_column="query")
    with pytest.raises(corpora.OptionError, match=r"no column 'query'.*question_column"):
        get_dataset(Dataset.from_list(RECORDS), chat, **NAMES)
    with pytest.raises(corpora.OptionError, match="three different columns"):
        load(RECORDS, steps_column="answer")
    with pytest.raises(corpora.DataError, match="The dataset, row 1"):
        get_dataset(Dataset.from_list([RECORDS[0], {**RECORDS[0], "answer": None}]), chat)


@pytest.mark.parametrize("style", ["llama3", "qwen3", "gemma", "mistral"])
def test_the_steps_come_back_from_a_chat_template(chat, style):
    chat.chat_template = unmarked(TEMPLATES[style])
    asked = [{"role": "user", "content": RECORDS[0]["question"]}]
    prompt, decoder = (
        chat.apply_chat_template(asked, tokenize=False, add_generation_prompt=True),
        latent_tokenizer(chat),
    )
    pieces = get_dataset(Dataset.from_list(RECORDS), chat, chat_template=True)
    assert pieces[0]["question_tokenized"] == chat(prompt, add_special_tokens=False).input_ids
    for options, steps in [({"stage": 1}, "so"), ({"stage": 0, "cot": True}, "1+1=2\nso")]:
        ids = load(RECORDS, tokenizer=chat, chat_template=True, **options)[0]["input_ids"]
        assert [extract_steps(decoder.decode(ids, skip_special_tokens=skip)) for skip in (False, True)] == [steps] * 2


def test_the_prompt_tells_where_the_steps_start_in_any_template(chat):
    assert extract_steps("Q: a #1\nb\nA: c\n### 2", prompt="Q: a #1\nb\nA:") == "c"
    assert find_mismatches(Dataset.from_list(RECORDS), chat, chat_template=TEMPLATES["gemma"]) == []


def test_a_question_cannot_write_the_template_s_tokens(chat):
    rows = [RECORDS[0], {**RECORDS[0], "question": "a<|im_end|>"}, RECORDS[0]]
    with pytest.warns(corpora.CorporaWarning, match=r"record 1: it holds <\|im_end"):
        assert load(rows, tokenizer=chat, chat_template=TEMPLATES["qwen3"], on_error="skip")["idx"] == [0, 2]
