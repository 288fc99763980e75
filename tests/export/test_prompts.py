import copy
import os
import random
from pathlib import Path

import pytest
from kit.command import corpora
from kit.inputs import EOS, GPT2, make_texts, write_jsonl
from kit.killing import killed_at
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from corpora import BuildError, CorporaWarning, DataError, OptionError, megatron
from corpora.export.prompts import Prompts, write_triple
from corpora.io.rows import Dialect
from corpora.megatron import IndexedDatasetBuilder
from corpora.megatron.language_tags import LANGUAGE_TAGS
from corpora.tokenization.tokenizer import load_tokenizer

COLUMNS = ("input_ids", "attention_mask", "labels")
END, START = 100, 101


def numerals(template=None, eos_token="</s>"):
    """A tokenizer for which each number under 100 is its own id."""
    vocabulary = {str(number): number for number in range(100)} | {"</s>": END, "<s>": START}
    engine = Tokenizer(models.WordLevel(vocabulary, unk_token="0"))
    engine.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if template:
        engine.post_processor = processors.TemplateProcessing(template, special_tokens=[("</s>", END), ("<s>", START)])
    return load_tokenizer(PreTrainedTokenizerFast(tokenizer_object=engine, eos_token=eos_token))


def row(prompt, code):
    return {"prompt": " ".join(map(str, prompt)), "code": " ".join(map(str, code))}


def write(rows, tokenizer=None, **options):
    files = rows if isinstance(rows, str) else write_jsonl(Path("rows.jsonl"), rows)
    settings = Prompts(**{"seq_len": 5, "mode": "finetune", **options})
    return write_triple(files, "out/code", tokenizer or numerals(), settings, Dialect())


def stored(column):
    return [sample.tolist() for sample in megatron.IndexedDataset(f"out/code_{column}")[:]]


def test_a_short_row_is_padded_and_each_sample_is_a_document():
    write([row([1, 2], [3]), row([], [1, 2, 3, 4, 5]), row([1], [])])
    assert stored("input_ids") == [[1, 2, 3, END, END, END], [1, 2, 3, 4, 5, END], [1, *[END] * 5]]
    assert stored("attention_mask") == [[1, 1, 1, 1, 0, 0], [1] * 6, [1, 1, 0, 0, 0, 0]]
    assert stored("labels") == [[-100, -100, 3, END, -100, -100], [1, 2, 3, 4, 5, END], [-100, END, *[-100] * 4]]
    for column in COLUMNS:
        pair = megatron.IndexedDataset(f"out/code_{column}")
        assert (pair.dtype, pair.document_indices.tolist()) == ("int32", [0, 1, 2, 3])
    assert len(os.listdir("out")) == 6


def test_a_long_row_becomes_windows_that_start_near_the_code():
    ledger = write([row(range(1, 8), range(11, 16))], sliding_stride=3)
    assert stored("input_ids") == [[5, 6, 7, 11, 12, 13], [11, 12, 13, 14, 15, END]]
    assert stored("labels") == [[-100, -100, -100, 11, 12, 13], [11, 12, 13, 14, 15, END]]
    assert ledger.notes == {"samples written": 2, "rows cut into windows": 1, "prompt tokens left out": 4}


def test_windows_hold_every_token_of_the_code():
    rng = random.Random(0)
    for _ in range(500):
        seq_len, prompt, code = rng.randint(1, 20), rng.randrange(50), rng.randint(1, 50)
        settings = Prompts(seq_len=seq_len, sliding_stride=rng.choice([None, rng.randint(1, seq_len + 1)]))
        starts = settings.window_starts(prompt, prompt + code)
        assert starts == sorted(set(starts))
        assert {at for start in starts for at in range(start, start + seq_len + 1)} >= {*range(prompt, prompt + code)}


def test_discarded_rows_are_counted():
    ledger = write([row([1], range(5)), row([1], range(4))], discard_overlong=True)
    assert stored("input_ids") == [[1, 0, 1, 2, 3, END]]
    assert (ledger.documents_read, ledger.documents_dropped) == (2, {"longer than 6 tokens": 1})


def test_a_template_opens_the_row_once_and_adds_no_second_eos():
    write([row([1], [2])], numerals("<s> $A </s>"))
    assert stored("input_ids") == [[START, 1, 2, END, END, END]]
    assert stored("labels") == [[-100, -100, 2, END, -100, -100]]


def test_rows_keep_their_order_across_files_formats_and_batches():
    write_jsonl(Path("in/a.jsonl.gz"), [{"code": f"{number // 100} {number % 100}"} for number in range(9000)])
    Path("in/b.csv").write_text("id,code\nx,90 0\n")
    write("in", mode="pretrain")
    assert [100 * high + low for high, low, *_ in stored("input_ids")] == list(range(9001))


def test_space_runs_become_tokens_only_where_the_vocabulary_has_them(gpt2):
    code = "a  b" + " " * 11 + "c" + " " * 23
    write([{"code": code}], load_tokenizer(gpt2), mode="pretrain", seq_len=63)
    assert stored("input_ids") == [[*gpt2(code).input_ids, *[EOS] * 64][:64]]
    codegeex = copy.deepcopy(gpt2)
    codegeex.add_tokens([f"<|extratoken_{number}|>" for number in range(1, 19)])
    write([{"prompt": "   ", "code": code}], load_tokenizer(codegeex), seq_len=9)
    assert stored("input_ids") == [[50267, 64, 50266, 65, 50274, 269, 50274, 50274, 50267, EOS]]


def test_language_tags():
    assert len(LANGUAGE_TAGS) == 56
    assert [LANGUAGE_TAGS[key] for key in ("cpp", "delphi")] == ["// language: C++", "{language: Delphi}"]
    with pytest.warns(CorporaWarning, match="Did you mean 'python'.*no tag"):
        write([row([1], [2])], language="Python")
    with pytest.warns(CorporaWarning, match="Unknown mode 'sft'.*keeps the prompts"):
        write([row([1], [2])], mode="sft")
    assert stored("input_ids") == [[1, 2, *[END] * 4]]


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (
            [row([1], [2]), {"prompt": "1", "text": "2"}],
            {},
            DataError,
            r"rows.jsonl, row 1.*no column 'code'.*--code-field",
        ),
        ([{"code": "2"}], {}, DataError, r"rows.jsonl, row 0.*no column 'prompt'"),
        ([{"prompt": "1", "code": None}], {}, DataError, r"rows.jsonl, row 0.*null"),
        ([], {}, DataError, "empty"),
        ([row([1], range(9))], {"discard_overlong": True}, DataError, "longer than 6 tokens"),
        ([row([1], [2])], {"sliding_stride": 7}, OptionError, "at most 6"),
        ([row([1], [2])], {"sliding_stride": 0}, OptionError, "greater than 0"),
        ([row([1], [2])], {"seq_len": 10**12}, OptionError, "from 1 to 2,147,483,646"),
        ([row([1], [2])], {"prompt_field": "code"}, OptionError, "two fields"),
    ],
)
def test_a_failure_leaves_the_older_triple_and_nothing_else(rows, options, error, message):
    write([row([7], [8])])
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with pytest.raises(error, match=message):
        write(rows, **options)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize(("step", "number"), [("fsync", 1), ("link", 1), ("link", 3), ("link", 5)])
def test_a_rerun_removes_what_a_killed_run_left(step, number):
    write([row([7], [8])])
    killed_at(step, number, lambda: write([row([1], [2])]))
    assert list(Path("out").glob(".*"))
    write([row([3], [4])])
    assert sorted(os.listdir("out")) == sorted(f"code_{column}.{end}" for column in COLUMNS for end in ("bin", "idx"))
    assert stored("input_ids") == [[3, 4, *[END] * 4]]


@pytest.mark.parametrize("name", ["code_labels.bin", "code_input_ids.idx", "code_labels.bin/notes.txt"])
def test_a_file_that_is_no_part_of_a_triple_is_never_replaced(name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    with pytest.raises(BuildError, match="is in the way"):
        write([row([1], [2])])
    assert Path("out", name).read_text() == "mine"


@pytest.mark.parametrize(("columns", "items"), [(COLUMNS[:1], [[1, 2]]), (COLUMNS, [[1, 2], [3]])])
def test_other_megatron_pairs_are_never_replaced(columns, items):
    os.mkdir("out")
    for column in columns:
        builder = IndexedDatasetBuilder(f"out/code_{column}.bin")
        for item in items:
            builder.add_item(item)
        builder.finalize(f"out/code_{column}.idx")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with pytest.raises(BuildError, match="is in the way"):
        write([row([1], [2])])
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_special_token_that_the_code_spells_gets_its_id_as_in_codegeex(gpt2):
    write([{"prompt": "", "code": "a<|endoftext|>b"}], load_tokenizer(GPT2))
    assert stored("input_ids")[0][:3] == gpt2("a<|endoftext|>b").input_ids == [64, EOS, 65]


def test_bad_rows_can_be_skipped_and_counted():
    with pytest.warns(CorporaWarning, match="row 0"):
        ledger = write([{"prompt": "1"}, row([1], [2])], on_error="skip")
    assert (ledger.documents_read, ledger.documents_written, ledger.documents_dropped) == (2, 1, {"bad row": 1})


def test_a_tokenizer_needs_an_eos():
    with pytest.raises(OptionError, match="--eos-token"):
        write([row([1], [2])], numerals(eos_token=None))


def test_the_command(gpt2):
    prompts, codes = make_texts(5, 1, longest=5), make_texts(5, 2, longest=5)
    write_jsonl(
        Path("rows.jsonl"), [{"task": task, "my code": code} for task, code in zip(prompts, codes, strict=True)]
    )
    flags = ["--out", "out/code", "--tokenizer", GPT2, "--seq-len", 63, "--mode", "finetune", "--language", "go"]
    done = corpora("prompts", "rows.jsonl", *flags, "--prompt-field", "task", "--code-field", "my code")
    assert "samples written" in done.stdout
    for labels, prompt, code in zip(stored("labels"), prompts, codes, strict=True):
        expected = [-100] * len(gpt2(prompt).input_ids) + gpt2(f"// language: Go\n{code}").input_ids + [EOS]
        assert labels == expected + [-100] * (64 - len(expected))
