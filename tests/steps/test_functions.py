import functools
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from kit.batches import batch

from corpora.core.errors import OptionError, StepError
from corpora.steps.functions import Filter, Map

DOCUMENTS = batch({"text": ["one", "two", "", "four", "five"], "n": [1, 2, 3, 4, 5]})


def run(step):
    outcome = step.placed(2)(DOCUMENTS)
    columns = {name: column.to_pylist() for name, column in outcome.columns.items()}
    return columns | {reason: drops.tolist() for reason, drops in outcome.drops.items()}


def test_a_map_returns_what_changed():
    def shout(row):
        row["text"] = row["text"].upper()
        return row

    assert run(Map(shout, needs="n")) == {"text": ["ONE", "TWO", "", "FOUR", "FIVE"]}
    assert run(Map(lambda row: {"n": 0} if row["n"] > 3 else {}, needs=["n"])) == {"n": [1, 2, 3, 0, 0]}
    halves = Map(lambda rows: {"half": np.array(rows["n"]) / 2}, needs=["n"], adds={"half": "float32"}, batched=True)
    assert run(halves) == {"half": [0.5, 1, 1.5, 2, 2.5]}
    assert run(Map(lambda row: {"w": row["text"].split()}, adds={"w": "list<string>"}))["w"][1:3] == [["two"], []]


def test_a_filter_is_named_by_its_function_or_its_place():
    def longer(row, than):
        return len(row["text"]) > than

    assert run(Filter(functools.partial(longer, than=3))) == {"fails longer": [True, True, True, False, False]}
    odd = Filter(lambda rows: np.array(rows["n"]) % 2, needs=["n"], batched=True)
    assert run(odd) == {"fails step 2": [False, True, False, True, False]}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Filter(lambda row: 1 / len(row["text"])), r"document a.jsonl/2: ZeroDivisionError.*test_functions.py, line"),
        (Filter(lambda rows: [1 / len(t) for t in rows["text"]], batched=True), "document a.jsonl/2: ZeroDivision"),
        (Filter(lambda row: row["n"]), "a.jsonl/0: KeyError.*needs="),
        (Filter(lambda rows: [True], batched=True), "1 rows .* in place of 5, .*a.jsonl/0 to a.jsonl/4"),
        (Filter(lambda rows: True, batched=True), "return a list"),
        (Filter(lambda row: row), "Return True to keep"),
        (Map(lambda rows: {"text": rows["text"] * 2}, batched=True), "10 rows of the column 'text'"),
        (Map(lambda rows: {"text": "fives"}, batched=True), "return a list"),
        (Map(lambda row: {"x": 1} if row["text"] == "two" else {}), "'x', which it did not declare, .*a.jsonl/1"),
        (Map(lambda row: {}, adds={"x": int}), "no column 'x'"),
        (Map(lambda row: row["text"]), "Return a dict"),
        (Map(lambda row: {"text": row["text"] or None}), "None as 'text', .*a.jsonl/2"),
        (Map(lambda row: {"x": len(row["text"]) or 0.5}, adds={"x": "int64"}), "0.5 as 'x', .*a.jsonl/2"),
        (Map(lambda row: {"doc_id": "mine"}), "another doc_id"),
    ],
)
def test_a_fault_names_the_step_and_the_document(step, message):
    with pytest.raises(StepError, match=f"The step 'step 2' .*{message}"):
        run(step)


def test_a_function_that_holds_a_model_needs_a_version():
    model = threading.Lock()
    with pytest.raises(OptionError, match="refers to model, a lock. Pass version="):
        Filter(lambda row: model).placed(1)
    first, second = (Filter(lambda row: model, version=version).placed(1) for version in "12")
    assert first.settings() != second.settings()
    with pytest.raises(OptionError, match="cannot be sent to a worker.*functools.cache"):
        pickle.dumps(first)


def test_a_scripts_lambda_runs_in_another_process():
    script = """
import functools, pickle, sys, threading
from corpora.steps.functions import Filter
@functools.cache
def model(): return threading.Lock()
model()
limit = 3
sys.stdout.buffer.write(pickle.dumps(Filter(lambda row: model() and len(row["text"]) > limit).placed(1)))
"""
    step = pickle.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert step(DOCUMENTS).drops["fails step 1"].tolist() == [True, True, True, False, False]


def test_a_worker_runs_the_function_whose_identity_was_taken(tmp_path, monkeypatch):
    """A job may wait in Slurm's queue while the module is edited, and a script may set the module's values."""
    module = tmp_path / "steps_of_mine.py"
    module.write_text("LIMIT = 0\ndef is_long(row): return len(row['text']) > LIMIT\n")
    script = """
import pickle, sys, steps_of_mine
from corpora.steps.functions import Filter
steps_of_mine.LIMIT = 3
sys.stdout.buffer.write(pickle.dumps(Filter(steps_of_mine.is_long).placed(1)))
"""
    sent = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, cwd=tmp_path).stdout
    module.write_text("def is_long(row): return False\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert pickle.loads(sent)(DOCUMENTS).drops["fails is_long"].tolist() == [True, True, True, False, False]


def test_a_filter_that_was_not_run_to_its_end_is_refused():
    async def later(row):
        return False

    def yielded(row):
        yield False

    with pytest.raises(OptionError, match="'later' is async"):
        Filter(later)
    with pytest.raises(StepError, match="'yielded' returned <generator"):
        Filter(yielded).placed(1)(DOCUMENTS)
