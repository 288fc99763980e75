"""Conversations on every path: their forms, the ledger, packing, steps, and bad input."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
from datasets import Dataset, load_dataset
from kit.chats import TEMPLATES, random_conversation, trained_texts, turns, unmarked
from kit.inputs import write_jsonl

import corpora

pytestmark = pytest.mark.builders
CHATS = [random_conversation(seed) for seed in range(60)]
PAIR = {"messages_column": None, "prompt_column": "q", "completion_column": "a"}


def segments(blocks):
    """The ids and labels of each conversation in some blocks."""
    found = []
    for block in blocks:
        starts = [place for place, position in enumerate(block["position_ids"]) if not position]
        bounds = pairwise([*starts, len(block["input_ids"])])
        found += [(list(block["input_ids"][a:b]), list(block["labels"][a:b])) for a, b in bounds if b - a > 1]
    return sorted(found)


def num_labels(rows):
    return sum(label != -100 for row in rows for label in row["labels"])


def test_every_path_packs_the_same_whole_conversations(load, chat):
    alone, options = load(CHATS), {"messages_column": "messages", "seq_len": 120}
    fitting = sorted((row["input_ids"], row["labels"]) for row in alone if len(row["input_ids"]) <= 120)
    blocks, dataset = load(CHATS, seq_len=120), Dataset.from_dict({"messages": CHATS})
    assert segments(blocks) == fitting
    assert list(load(CHATS, seq_len=120, streaming=True)) == list(blocks)
    assert list(corpora.pack(dataset, chat, **options)) == list(blocks)
    assert list(corpora.pack(dataset.to_iterable_dataset(), chat, **options)) == list(blocks)
    for streaming in (False, True):
        loader = corpora.build_dataloader(
            "chats.jsonl", chat, batch_size=1, num_workers=0, streaming=streaming, **options
        )
        assert segments({name: column[0].tolist() for name, column in batch.items()} for batch in loader) == fitting
    ledger = corpora.ledger(blocks)
    assert ledger.documents_dropped == {"longer than seq_len": 60 - len(fitting)}
    assert ledger.notes["tokens trained on"] == num_labels(blocks)
    assert corpora.ledger(alone).notes["tokens trained on"] == num_labels(alone)


def test_workers_change_nothing(chat):
    Dataset.from_dict({"messages": CHATS}).to_parquet("train.parquet")
    options = {"data_files": "train.parquet", "tokenizer": chat, "messages_column": "messages", "seq_len": 200}
    one = load_dataset("corpora", "files", split="train", **options)
    loader = corpora.build_dataloader(options.pop("data_files"), num_workers=1, streaming=True, batch_size=1, **options)
    assert sorted(batch["labels"][0].tolist() for batch in loader) == sorted(one["labels"])


def test_truncation_keeps_the_start_and_drops_what_has_no_label_left(load):
    chats = [turns("a", "b"), turns("a", "b " * 200), turns("a " * 200, "b")]
    short, long, unanswered = load(chats)
    blocks = load(chats, seq_len=64, overlong="truncate")
    assert segments(blocks) == sorted((row["input_ids"][:64], row["labels"][:64]) for row in (short, long))
    ledger = corpora.ledger(blocks)
    assert (ledger.documents_dropped, ledger.notes["conversations truncated"]) == ({"no token to train on": 1}, 1)
    lost = {"truncated": len(long["input_ids"]) - 64, "no token to train on": len(unanswered["input_ids"])}
    assert ledger.tokens_dropped == lost


def test_what_cannot_be_trained_on_is_counted(load):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"x": "<|eot_id|>"}}}]}
    chats = [turns("a"), [], turns("a</s>", "b"), [*turns("a"), call], turns("", "")]
    rows = load(chats)
    assert rows["doc_id"] == ["chats.jsonl/4"]
    assert corpora.ledger(rows).documents_dropped == {"no assistant turn": 2, "message holds a special token": 2}


def test_other_forms_of_one_conversation(load):
    shared = [{"from": "human", "value": "ab"}, {"from": "gpt", "value": "c"}]
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    openai = [{"role": "user", "content": parts}, {"role": "assistant", "content": "c", "tool_calls": None}]
    rows = load([turns("ab", "c"), shared, openai, json.dumps(shared)])
    assert rows["labels"] == [rows[0]["labels"]] * 4
    assert rows["input_ids"] == [rows[0]["input_ids"]] * 4


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_other_formats(load, chat, extension):
    dataset = Dataset.from_dict({"messages": [json.dumps(each) if extension == "csv" else each for each in CHATS]})
    getattr(dataset, f"to_{extension}")(f"a.{extension}")
    rows = load_dataset("corpora", "files", data_files=f"a.{extension}", tokenizer=chat, messages_column="messages")
    assert rows["train"]["labels"] == load(CHATS)["labels"]


def test_arrow_adds_no_arguments_to_a_tool_call(load, chat):
    def calling(**arguments):
        return [*turns("a"), {"role": "assistant", "content": "", "tool_calls": [{"function": arguments}]}]

    calls = pa.list_(pa.struct({"function": pa.struct({"x": pa.int64(), "y": pa.int64()})}))
    dtype = pa.list_(pa.struct({"role": pa.string(), "content": pa.string(), "tool_calls": calls}))
    dataset = Dataset(pa.table({"messages": pa.array([calling(x=1), calling(y=2)], dtype)}))
    (block,) = corpora.pack(dataset, chat, seq_len=200, messages_column="messages")
    assert trained_texts(chat, block) == ['{"x": 1}<|eom_id|>', '{"y": 2}<|eom_id|>']
    assert trained_texts(chat, load([calling(x=None)])[0]) == ['{"x": null}<|eom_id|>']


def calls_of(*arguments):
    calls = ([{"function": {"name": "f", "arguments": each}}] for each in arguments)
    return [{"messages": [*turns("a"), {"role": "assistant", "content": None, "tool_calls": each}]} for each in calls]


def packed_calls(chat, dataset):
    (block,) = corpora.pack(dataset, chat, seq_len=300, messages_column="messages")
    return sorted(trained_texts(chat, block))


def test_a_mapped_stream_adds_no_arguments_either(chat):
    rows = calls_of({"x": 1}, {"y": 2})
    stream = Dataset.from_list(rows).to_iterable_dataset().map(lambda row: row)
    assert stream.features is None
    assert not any("null" in call for call in packed_calls(chat, stream))


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this version of datasets has no JSON columns")
def test_a_null_argument_that_is_stored_as_json_stays(chat):
    features = datasets.Features({"messages": datasets.List(datasets.Json())})
    dataset = Dataset.from_list(calls_of({"x": None}, {"y": 2}), features=features)
    written = ['{"name": "f", "arguments": {"x": null}}<|eom_id|>', '{"name": "f", "arguments": {"y": 2}}<|eom_id|>']
    assert packed_calls(chat, dataset) == written
    dataset.to_parquet("a.parquet")
    rows = load_dataset("corpora", "files", data_files="a.parquet", tokenizer=chat, messages_column="messages")["train"]
    assert [text for row in rows for text in trained_texts(chat, row)] == written


def test_the_ids_do_not_depend_on_the_day(load, chat):
    dated = "  {% set form = '%-m/%d %b %Y %H:%M' %}{{ 'On ' + strftime_now(form) if strftime_now is defined }}"
    (row,) = load([turns("a", "b")], chat_template=dated + chat.chat_template)
    assert chat.decode(row["input_ids"]).startswith("On 7/26 Jul 2024 00:00<s>")


def test_a_pair_has_one_bos_and_its_text_stays_text(load, chat):
    def ids(text, **options):
        return chat(text, add_special_tokens=False, **options).input_ids

    pairs = [{"q": "the</s>", "a": " river"}]
    with pytest.warns(corpora.CorporaWarning, match="spell"):
        (row,) = load(pairs, **PAIR)
    prompt, completion = [chat.bos_token_id, *ids("the</s>", split_special_tokens=True)], ids(" river</s>")
    assert (row["input_ids"], row["labels"]) == (prompt + completion, [-100] * len(prompt) + completion)
    (row,) = load(pairs, **PAIR, split_special_tokens=False, add_special_tokens=False, eos="none")
    assert row["input_ids"] == ids("the</s>") + ids(" river")


def test_rules_and_steps_see_the_joined_turns(load):
    rows = [
        {"messages": turns("a", text), "score": score} for text, score in [("b", 1), ("b", 5), ("no", 5), ("long", 5)]
    ]
    length = corpora.Map(lambda row: {"text": row["text"], "size": len(row["text"])}, adds={"size": "int64"})
    options = {"filters": ["score > 2", 'text != "a\\nno"'], "steps": [length, "size < 5"]}
    assert load(rows, **options)["doc_id"] == ["chats.jsonl/1"]
    assert load(rows, **options, tokenizer=None, dropped=True)["text"] == ["a\nb", "a\nno", "a\nlong"]


@pytest.mark.parametrize("step", ["mask_pii", corpora.Map(lambda row: {"text": row["text"].upper()}, name="shout")])
def test_a_step_that_changes_the_text_is_refused(load, step):
    with pytest.raises(corpora.OptionError, match=r"(mask_pii|shout)' changes the column 'text'"):
        load(CHATS, steps=[step], on_error="skip")


def test_a_drop_list_and_decontamination_apply(load):
    question = "Which of the seven rivers in the old atlas flows north through the salt marsh and past the mill?"
    chats = [turns("a", "b"), turns("a", "b"), turns(question, "b")]
    load(chats)
    corpora.dedup("chats.jsonl", "list", exact=True, messages_column="messages", workers=1)
    write_jsonl(Path("exam.jsonl"), [{"text": question}])
    rows = load_dataset(
        "corpora",
        "files",
        data_files="chats.jsonl",
        messages_column="messages",
        dropped=True,
        split="train",
        exclude="list",
        decontaminate="exam.jsonl",
    )
    assert rows["reason"] == ["duplicate", "overlaps exam.jsonl"]


def test_a_local_copy_of_a_hub_dataset(load, chat):
    Path("copy/data").mkdir(parents=True)
    Dataset.from_dict({"messages": CHATS}).to_parquet("copy/data/train-00000-of-00001.parquet")
    options = {"repo": "org/chats", "data_dir": "copy", "tokenizer": chat, "messages_column": "messages"}
    assert load_dataset("corpora", "hub", split="train", **options)["labels"] == load(CHATS)["labels"]


def test_an_edited_template_file_gets_no_old_rows(load, chat):
    for style, end in [("qwen3", "<|im_end|>"), ("gemma", "<end_of_turn>")]:
        Path("chat.jinja").write_text(unmarked(TEMPLATES[style]), encoding="utf-8-sig")
        assert trained_texts(chat, load([turns("a", "b")], chat_template=Path("chat.jinja"))[0])[0].endswith(end)


def test_a_saved_tokenizer_brings_its_template(load, chat):
    chat.save_pretrained("saved")
    for spec in ("saved", "saved/tokenizer.json"):
        assert list(load(CHATS[:5], tokenizer=spec)) == list(load(CHATS[:5]))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([*turns("a"), {"role": "robot", "content": "b"}], "turn 1 of messages has the unknown role 'robot'"),
        ([*turns("a"), {"role": "assistant"}], "turn 1 of messages has no content"),
        ([*turns("a"), {"role": "assistant", "content": 5}], "turn 1 of messages must have text"),
        ([{"content": "a"}], "turn 0 of messages has no role"),
        (["a"], "turn 0 of messages must be an object"),
        ("hello", "messages must be a list of turns"),
        ({"other": 1}, "messages must be a list of turns"),
        (turns("boom", "b"), "the chat template failed on it.*No booms"),
    ],
)
def test_a_bad_row_is_named_or_counted(load, row, cause):
    template = "{{ raise_exception('No booms') if messages[0].content == 'boom' else '' }}" + TEMPLATES["plain"]
    with pytest.raises(corpora.DataError, match=f"chats.jsonl, row 1: {cause}"):
        load([turns("a", "b"), row], chat_template=template)
    with pytest.warns(corpora.CorporaWarning, match=cause):
        rows = load([turns("a", "b"), row, turns("c", "d")], chat_template=template, on_error="skip")
    assert rows["doc_id"] == ["chats.jsonl/0", "chats.jsonl/2"]
    assert corpora.ledger(rows).documents_read == 3


def test_templates_run_in_the_sandbox(load):
    with pytest.raises(corpora.DataError, match=r"row 0.*SecurityError"):
        load([turns("a", "b")], chat_template="{{ messages.append(1) }}")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": None}, "need a tokenizer"),
        ({"messages_column": "turns"}, "no column 'turns'.*messages"),
        ({"text_column": "body"}, "take the place of text_column"),
        ({"prompt_column": "q", "completion_column": "a"}, "not both"),
        ({"messages_column": None, "prompt_column": "q"}, "go together"),
        ({**PAIR, "chat_template": "{{ 1 }}"}, "chat_template needs messages_column"),
        ({"chat_template": "missing.jinja"}, "neither a file nor"),
        ({"chat_template": "{{ 1 }}{% if %}"}, "not valid Jinja, in line 1"),
        ({"overlong": "truncate"}, "needs seq_len"),
        ({"seq_len": 64, "packing": "concat"}, "would split conversations"),
        ({"split_special_tokens": True}, "template's own tokens"),
        ({"eos": "after"}, "Leave eos out"),
    ],
)
def test_options_that_cannot_work_are_refused(load, options, message):
    with pytest.raises(corpora.OptionError, match=message):
        load(CHATS[:2], **options)


def test_a_tokenizer_without_a_template_names_the_option(load, small):
    with pytest.raises(corpora.OptionError, match="chat_template="):
        load(CHATS[:2], tokenizer=small)


@pytest.mark.parametrize("has_tokenizer", [True, False])
def test_a_build_names_load_dataset(load, small, has_tokenizer):
    load(CHATS[:2])
    with pytest.raises(corpora.OptionError, match="cannot store labels.*load_dataset"):
        corpora.build("chats.jsonl", "out", messages_column="messages", tokenizer=small if has_tokenizer else None)


def test_pairs_need_no_transformers(small):
    Path("a.jsonl").write_text('{"q": "a", "a": "b"}')
    options = {"name": "files", "data_files": "a.jsonl", "tokenizer": small, **PAIR}
    code = f"""
import sys, corpora, corpora.routing, corpora.sources.files
pipeline = corpora.routing.make_pipeline(corpora.sources.files.Files, {options!r})
assert list(pipeline.tables(pipeline.source.units("train")[0], corpora.Ledger()))
assert not {{"transformers", "jinja2"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
