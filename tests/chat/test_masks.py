"""Ids equal `apply_chat_template`'s, and labels equal the mask of the same template with generation marks."""

import random

import pytest
from kit.chats import SMOL, TEMPLATES, TOOLS, WITH_TOOLS, random_conversation, trained_texts, turns, unmarked
from transformers import AutoTokenizer, ByT5Tokenizer

import corpora
from corpora.chat.templates import ChatTemplate


def expected(tokenizer, template, messages, tools=None):
    """The ids, and labels on each token that overlaps what the template marks."""
    from transformers.utils.chat_template_utils import render_jinja_template

    (text,), (spans,) = render_jinja_template(
        [messages], tools, chat_template=template, return_assistant_tokens_mask=True, **tokenizer.special_tokens_map
    )
    assert text == tokenizer.apply_chat_template(messages, tools, chat_template=template, tokenize=False)
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    overlaps = [any(a < stop and b > start for start, stop in spans) for a, b in encoded.offset_mapping]
    return encoded.input_ids, [token if hit else -100 for token, hit in zip(encoded.input_ids, overlaps, strict=True)]


@pytest.mark.parametrize("shape", ["qwen2", "llama2", "gemma"])
@pytest.mark.parametrize("style", TEMPLATES)
def test_random_conversations(load, tokenizer_of, style, shape):
    tokenizer = tokenizer_of(shape)
    chats = [random_conversation(seed, calls_tools=style in WITH_TOOLS and seed % 2) for seed in range(80)]
    rows = [{"messages": each, "tools": TOOLS if seed % 2 else None} for seed, each in enumerate(chats)]
    loaded = load(rows, tokenizer=tokenizer, chat_template=unmarked(TEMPLATES[style]), tools_column="tools")
    for row, given in zip(loaded, rows, strict=True):
        assert (row["input_ids"], row["labels"]) == expected(tokenizer, TEMPLATES[style], **given), given


@pytest.mark.parametrize("style", ["plain", "mistral"])
def test_messages_that_spell_the_delimiters_get_right_labels_or_none(load, chat, style):
    chats = [random_conversation(seed, spells_delimiters=True) for seed in range(200)]
    loaded = load(chats, chat_template=unmarked(TEMPLATES[style]), on_error="skip")
    assert len(loaded) == 200 if style == "plain" else len(loaded) > 150
    for row in loaded:
        messages = chats[int(row["doc_id"].rpartition("/")[2])]
        assert (row["input_ids"], row["labels"]) == expected(chat, TEMPLATES[style], messages), messages


@pytest.mark.parametrize("style", ["llama3", "qwen3", "gemma", "mistral", "plain"])
def test_turns_in_any_order(load, chat, style):
    rng, roles = random.Random(0), ["user", "assistant", "assistant", "tool"]
    chats = [[{"role": rng.choice(roles), "content": rng.choice("ab")} for _ in range(4)] for _ in range(60)]
    chats = [[*each, *turns("a", "b")] for each in chats]
    loaded = load(chats, chat_template=unmarked(TEMPLATES[style]))
    for row, messages in zip(loaded, chats, strict=True):
        assert (row["input_ids"], row["labels"]) == expected(chat, TEMPLATES[style], messages), messages


def test_generation_marks_decide(load, chat):
    last_only = "{% for m in messages %}{% if loop.last %}{%- generation -%}{{ m.content }}</s>{% endgeneration %}"
    last_only += "{% else %}{{ m.content }}<|eot_id|>{% endif %}{% endfor %}"
    (row,) = load([turns("a", "b", "c", "d")], chat_template=last_only)
    assert trained_texts(chat, row) == ["d</s>"]


def test_smollm2(load):
    smol, chats = AutoTokenizer.from_pretrained(SMOL), [random_conversation(seed) for seed in range(60)]
    marked = smol.chat_template.replace(
        "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}",
        "{{'<|im_start|>' + message['role'] + '\n'}}{% if message.role == 'assistant' %}{% generation %}"
        "{{message.content}}<|im_end|>{% endgeneration %}{% else %}{{message.content}}<|im_end|>{% endif %}{{'\n'}}",
    )
    assert marked != smol.chat_template
    for row, messages in zip(load(chats, tokenizer=SMOL), chats, strict=True):
        assert (row["input_ids"], row["labels"]) == expected(smol, marked, messages)


def test_a_tokenizer_with_its_own_code(load):
    tokenizer = ByT5Tokenizer()
    (row,) = load([turns("é?", "東京", "b", "c")], tokenizer=tokenizer, chat_template=unmarked(TEMPLATES["plain"]))
    assert trained_texts(tokenizer, row) == ["東京 END", "c END"]


def test_reasoning_in_a_field_of_its_own_is_trained_on_where_it_is_kept(load, chat):
    messages = [{**turn, "reasoning_content": "hm"} if n % 2 else turn for n, turn in enumerate(turns(*"abcd"))]
    (row,) = load([messages], chat_template=unmarked(TEMPLATES["qwen3"]))
    assert trained_texts(chat, row) == ["b<|im_end|>", "<think>\nhm\n</think>\n\nd<|im_end|>"]


@pytest.mark.parametrize("style", TEMPLATES)
def test_a_conversation_is_rendered_once(load, monkeypatch, style):
    rendered, render_all = [], ChatTemplate.render_all

    def counting(self, conversations, *args, **options):
        rendered.extend(conversations)
        return render_all(self, conversations, *args, **options)

    monkeypatch.setattr(ChatTemplate, "render_all", counting)
    chats = [turns("a", f"<think>\nhm\n</think>\n\n{n} ", "c", "d", "e", "<think>hm</think>f") for n in range(50)]
    load(chats, chat_template=unmarked(TEMPLATES[style]))
    assert len(rendered) == 50 + 3  # and the trial conversation


def test_a_template_that_leaves_out_a_turn_is_refused(load):
    forgetful = "{% for m in messages[-2:] %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}"
    forgetful += "{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
    with pytest.raises(corpora.DataError, match=r"chats.jsonl, row 1: turn 1, the assistant's.*generation"):
        load([turns("a", "b"), turns("a", "b", "c", "b")], chat_template=forgetful)
