import os
import runpy
import sys
from pathlib import Path

import pytest
import torch
from kit import questions
from kit.command import corpora
from kit.inputs import write_jsonl
from kit.records import make_source
from transformers import GPT2Config, GPT2LMHeadModel

from corpora import DataError, llmc
from corpora.export.evalfile import write_questions
from corpora.tokenization.tokenizer import load_tokenizer

EXAMPLE = Path(__file__).parents[2] / "examples/score_multiple_choice.py"


def examples_of(rows, gpt2):
    return [
        {
            "label": row["label"],
            "ctx_tokens": gpt2(row["context"]).input_ids,
            "ending_tokens": [gpt2(f" {choice}").input_ids for choice in row["choices"]],
        }
        for row in rows
    ]


@pytest.mark.parametrize(
    ("name", "mirror", "rows"),
    [
        ("hellaswag", questions.hellaswag_parquet, questions.STORY_ROWS),
        ("mmlu", questions.mmlu_original, questions.QUESTION_ROWS),
    ],
)
def test_the_command_tokenizes_as_llmc_does(tmp_path, gpt2, name, mirror, rows):
    corpora("evalfile", name, "--data-dir", mirror(tmp_path), "--out", "new/eval.bin")
    llmc.write_evalfile("expected.bin", examples_of(rows, gpt2))
    assert Path("new/eval.bin").read_bytes() == Path("expected.bin").read_bytes()


def test_only_mmlu_has_subjects():
    assert (
        "goes with mmlu"
        in corpora("evalfile", "hellaswag", "--subjects", "anatomy", "--out", "a", "--data-dir", ".", ok=False).stderr
    )


@pytest.mark.filterwarnings("ignore:.*holds no questions")
def test_a_split_without_labels_or_rows_leaves_no_file(tmp_path, gpt2):
    write_jsonl(questions.hellaswag_original(tmp_path) / "hellaswag_train.jsonl", [])
    source, tokenizer = make_source("hellaswag", {"data_dir": tmp_path}), load_tokenizer(gpt2)
    for split, message in [("test", "hellaswag_test.jsonl, row 0, has no label"), ("train", "is empty")]:
        with pytest.raises(DataError, match=message):
            write_questions(source, split, tokenizer, "eval.bin")
    assert not os.listdir()


def test_the_example_agrees_with_the_models_own_loss(monkeypatch, capsys):
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_positions": 16, "n_embd": 8, "n_layer": 1, "n_head": 1, "initializer_range": 1.0}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval()
    model.save_pretrained("model")

    def loss(context, ending):
        return model(torch.tensor([context + ending]), labels=torch.tensor([[-100] * len(context) + ending])).loss

    examples = []
    for number in range(9):
        context, *endings = (torch.randint(50, (length,)).tolist() for length in torch.randint(1, 9, (5,)))
        best = min(range(4), key=lambda choice: loss(context, endings[choice]))
        examples.append({"label": (best + (number < 2)) % 4, "ctx_tokens": context, "ending_tokens": endings})
    llmc.write_evalfile("eval.bin", examples)
    monkeypatch.setattr(sys, "argv", ["example", "eval.bin", "--model", "model"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == "acc_norm 0.7778 (7 of 9)\n"
