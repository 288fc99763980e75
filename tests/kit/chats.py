"""Chat templates in the styles of several model families, and random conversations.

Each template marks what the assistant writes, so `transformers` can say what the labels must be. `unmarked` gives the
same template as most models publish it.
"""

import random
import re
from itertools import groupby

from kit.families import train, wrap
from kit.inputs import make_texts

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTROL_TOKENS = [
    *["<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>"],
    *["<start_of_turn>", "<end_of_turn>", "[TOOL_CALLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]", "<|end|>", "<|return|>"],
]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"city": "string"}}}]


def _template(text):
    """In these templates, « and » stand for the marks, ¶ for a newline, and the layout means nothing."""
    text = "".join(line.strip() for line in text.splitlines()).replace("¶", "{{ '\\n' }}")
    return text.replace("«", "{% generation %}").replace("»", "{% endgeneration %}")


TEMPLATES = {
    "llama3": _template("""
        {{ bos_token }}
        {% if tools %}<|start_header_id|>system<|end_header_id|>¶¶{{ tools | tojson }}<|eot_id|>{% endif %}
        {% for m in messages %}<|start_header_id|>{{ 'ipython' if m.role == 'tool' else m.role }}<|end_header_id|>¶¶
            {% if m.tool_calls %}«{{ m.tool_calls[0].function | tojson }}<|eom_id|>»
            {% elif m.role == 'assistant' %}«{{ m.content | trim }}<|eot_id|>»
            {% else %}{{ m.content | trim }}<|eot_id|>{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>¶¶{% endif %}"""),
    # Reasoning is kept only after the last question, and the last turn always has a block for it.
    "qwen3": _template("""
        {% set asked = namespace(last=0) %}
        {% for m in messages %}{% if m.role == 'user' %}{% set asked.last = loop.index0 %}{% endif %}{% endfor %}
        {% for m in messages %}
            {% if m.role == 'assistant' %}
                {% set parts = (m.content or '').split('</think>') %}
                {% set thought = m.reasoning_content or (parts[0].replace('<think>', '') if parts[1:] else '') %}
                <|im_start|>assistant¶«
                {% if loop.index0 > asked.last and (loop.last or thought) %}
                    <think>¶{{ thought | trim }}¶</think>¶¶
                {% endif %}
                {{ parts[-1].lstrip('\\n') }}
                {% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
                <|im_end|>»¶
            {% elif m.role == 'tool' %}<|im_start|>user¶<tool_response>{{ m.content }}</tool_response><|im_end|>¶
            {% else %}<|im_start|>{{ m.role }}¶{{ m.content }}<|im_end|>¶{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|im_start|>assistant¶{% endif %}"""),
    # The system message joins the first question.
    "gemma": _template("""
        {{ bos_token }}{% set has_system = messages[0].role == 'system' %}
        {% for m in messages[has_system | int:] %}
            {% if m.role == 'assistant' %}<start_of_turn>model¶«{{ m.content | trim }}<end_of_turn>»¶
            {% else %}<start_of_turn>user¶
                {% if loop.first and has_system %}{{ messages[0].content }}¶¶{% endif %}
                {{ m.content | trim }}<end_of_turn>¶
            {% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<start_of_turn>model¶{% endif %}"""),
    # The system message and the tools move to the last question, and there is no generation prompt.
    "mistral": _template("""
        {{ bos_token }}{% set last = messages | selectattr('role', 'eq', 'user') | list | last %}
        {% for m in messages %}
            {% if m.role == 'user' %}
                {% if m is sameas last and tools %}[TOOLS]{{ tools | tojson }}{% endif %}
                [INST] {% if m is sameas last and messages[0].role == 'system' %}{{ messages[0].content }}¶¶{% endif %}
                {{ m.content }}[/INST]
            {% elif m.tool_calls %}«[TOOL_CALLS] {{ m.tool_calls | map(attribute='function') | list | tojson }}</s>»
            {% elif m.role == 'assistant' %}« {{ m.content | trim }}</s>»
            {% elif m.role == 'tool' %}[TOOL_RESULTS] {{ m.content }}[/TOOL_RESULTS]{% endif %}
        {% endfor %}"""),
    # The prompt opens the reasoning, which no finished turn shows, and the last turn has an end token of its own.
    "thinking prompt": _template("""
        {% for m in messages %}<|im_start|>{{ m.role }}¶
            {% if m.role == 'assistant' %}
                «{{ m.content.split('</think>')[-1] }}{{ '<|return|>' if loop.last else '<|end|>' }}»
            {% else %}{{ m.content }}<|end|>{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|im_start|>assistant¶<think>¶{% endif %}"""),
    # One token ends the answer, and the EOS then ends the turn.
    "command r": _template("""
        {% for m in messages %}<|im_start|>{{ m.role }}¶
            {% if m.role == 'assistant' %}«<|start_header_id|>{{ m.content }}<|end_header_id|></s>»
            {% else %}{{ m.content }}</s>{% endif %}
        {% endfor %}
        {% if add_generation_prompt %}<|im_start|>assistant¶{% endif %}"""),
    # No token is special, so a message can spell the delimiters.
    "plain": _template("""
        {% for m in messages %}### {{ m.role }}:¶
            {% if m.role == 'assistant' %}«{{ m.content }} END»{% else %}{{ m.content }} END{% endif %}¶
        {% endfor %}"""),
}
WITH_TOOLS = ("llama3", "qwen3", "mistral")
_WORDS = [
    "Yes",
    "yes",
    " ",
    "\n",
    "\n\n",
    "é",
    "e\u0301",
    "東京",
    "🙂",
    "4",
    ".",
    "assistant",
    "user",
    " the river",
    "\x04",
]
_DELIMITERS = [" END", " END\n### assistant:\n", "[/INST]", "### user:\n"]


def unmarked(template):
    return re.sub(r"\{% (end)?generation %\}", "", template)


def chat_tokenizer(shape):
    backend = train(shape, make_texts(40), vocab_size=500)
    backend.add_special_tokens(CONTROL_TOKENS)
    return wrap(backend, bos_token="<s>")


def turns(*contents):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(contents)]


def random_conversation(seed, *, calls_tools=False, spells_delimiters=False):
    """Its turns are short, so they often repeat each other or the template's own words."""
    rng = random.Random(seed)

    def text():
        return "".join(rng.choices(_WORDS + _DELIMITERS * spells_delimiters, k=rng.randrange(6)))

    messages = [{"role": "system", "content": text()}] * rng.randrange(2)
    for _ in range(rng.randint(1, 3)):
        messages.append({"role": "user", "content": text()})
        for _ in range(rng.randrange(3) * calls_tools):
            call = {"type": "function", "function": {"name": "weather", "arguments": {"city": text()}}}
            messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": text()}]
        thought = f"<think>\n{text()}\n</think>\n\n" * rng.randrange(2)
        messages.append({"role": "assistant", "content": thought + text()})
    return messages + [{"role": "user", "content": text()}] * (rng.random() < 0.2)


def trained_texts(tokenizer, row):
    runs = groupby(row["labels"], lambda label: label == -100)
    return [tokenizer.decode(list(run)) for is_masked, run in runs if not is_masked]
