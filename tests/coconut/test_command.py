import json

import pytest
from click.testing import CliRunner
from kit.coconut import write_json
from kit.command import corpora

from coconut_data.commands import coconut
from corpora import CorporaWarning


def invoke(*args):
    result = CliRunner().invoke(coconut, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output.splitlines()


def test_schedule():
    lines = corpora("coconut", "schedule", "gsm_coconut", "--epochs-per-stage", 1, "--resume", 0).stdout.splitlines()
    assert len(lines) == 26 and lines[:3] + lines[5:6] == [
        "epoch  stage  latents  steps kept",
        "0      0      0        all",
        "1      1      2        all but the first 1",
        "4      4      6        none",
    ]
    assert "Did you mean 'prosqa_cot'" in corpora("coconut", "schedule", "prosqacot", ok=False).stderr


def test_a_schedule_without_epochs_says_why():
    with pytest.warns(CorporaWarning, match="resume is 3 and num_epochs is 2"):
        assert len(invoke("schedule", "gsm_coconut", "--num-epochs", 2)) == 1


def test_schedule_of_a_file_for_a_short_record(tmp_path):
    path = tmp_path / "run.yaml"
    path.write_text("c_thought: 1\nepochs_per_stage: 1\nmax_latent_stage: 3\npad_latent_to_max: False\nnum_epochs: 5")
    rows = json.loads("".join(invoke("schedule", path, "--num-steps", 2, "--json")))
    assert [(row["latents"], row["steps_kept"]) for row in rows] == [(0, 2), (1, 1), (2, 0), (3, 0), (2, 0)]
    assert invoke("schedule", path)[-1].split() == ["4", "4", "up", "to", "3", "none"]


def test_show(tmp_path, small):
    records = [
        {"question": "ab\x1b", "steps": ["s"], "answer": "1"},
        {"question": "c", "steps": ["s", "t"], "answer": "2"},
    ]
    small.save_pretrained(tmp_path / "small")
    arguments = ["show", write_json(tmp_path / "a.json", records), "--tokenizer", tmp_path / "small"]
    lines = invoke(*arguments)
    assert lines[:4] == ["Stage 1", "", "idx 0  qqqqq<LL>TTTTTT..", "idx 1  ..qqq<LL>TTTTTTTT"]
    assert lines[8].split() == ["0", "|", "'<s>'", "-100", "0", "|", "(padding)", "-100", "0"]
    assert lines[11].split() == ["3", "|", r"'\x1b'", "-100", "3", "|", "'c'", "-100", "1"]
    assert lines[-1].split() == ["16", "|", "(padding)", "-100", "0", "|", "'</s>'", "1", "14"]
    assert invoke(*arguments, "--prompts", "--stage", 2, "--batch-size", 1)[2:4] == ["idx 0  qqqqq<LLLL>", ""]
