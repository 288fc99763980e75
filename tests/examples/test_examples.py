"""Each example, run briefly as `python examples/NAME.py` would run it."""

import math
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from kit.inputs import make_texts, write_texts
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("own_files", [False, True])
def test_training_lowers_the_held_out_loss(run_example, tmp_path, own_files):
    data = ["--data-files", write_texts(tmp_path / "a.jsonl", make_texts(12))] if own_files else []
    size = ["--steps", 4, "--seq-len", 16, "--batch-size", 4, "--layers", 1]
    output = run_example("train_gpt2.py", "--out", tmp_path / "model", *size, *data)
    before, after = map(float, re.search(r"loss (\S+) before training, (\S+) after", output).groups())
    assert after < before
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "model").config.n_layer == 1


@pytest.mark.parametrize("stride", [32, 12])
def test_perplexity_equals_the_recipe_with_masked_labels(run_example, tmp_path, gpt2, stride):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=16, n_positions=32, initializer_range=0.3)).eval()
    model.save_pretrained(tmp_path / "model")
    gpt2.save_pretrained(tmp_path / "model")
    lines = [" \n", " = Rivers = \n", " \n", *(f" {' '.join(text.split())} \n" for text in make_texts(3, longest=40))]
    (tmp_path / "wiki.test.raw").write_text("".join(lines), encoding="utf-8")

    ids = gpt2("\n\n".join(line if line.strip() else "" for line in lines), return_tensors="pt").input_ids
    loss = num_scored = done = start = 0
    while done < ids.shape[1]:
        window = ids[:, start : start + 32]
        labels = window.clone()
        labels[:, : max(done - start, 1)] = -100
        count = int((labels != -100).sum())
        loss += model(window, labels=labels).loss.item() * count if count else 0
        num_scored, done, start = num_scored + count, start + window.shape[1], start + stride

    arguments = ["--model", tmp_path / "model", "--data-dir", tmp_path, "--stride", stride]
    found = re.search(r"perplexity (\S+) over (\d+)", run_example("wikitext_perplexity.py", *arguments))
    assert int(found[2]) == num_scored > 64
    assert float(found[1]) == pytest.approx(math.exp(loss / num_scored), rel=1e-4)


def test_a_fasttext_model_keeps_the_prose(run_example):
    output = run_example("fasttext_quality.py")
    assert re.findall(r"^[01]\.\d\d  (.*)", output, re.MULTILINE) == [
        "The mill was built near the river.",
        "It depends on the method.",
    ]
    assert re.search(r"fails score >= 0.5 +2\n", output)
