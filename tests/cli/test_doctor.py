import os
import re
import sys
from pathlib import Path

from kit.command import corpora

from corpora.cli import doctor


def test_a_healthy_installation(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("kernels").absolute()))
    said = corpora("doctor").stdout
    assert re.match(r"(?s).*hook +active\nengine +gigatoken, for openai-community/gpt2\nkernels +compiled: none", said)
    assert re.search(f"^datasets cache +{re.escape(os.environ['HF_DATASETS_CACHE'])} ", said, re.M)


def test_a_tokenizer_that_does_not_load_is_explained(monkeypatch):
    monkeypatch.setenv("CORPORA_NO_HOOK", "1")
    said = corpora("doctor", "--tokenizer", Path("nowhere").absolute(), ok=False).stdout
    assert "not active. CORPORA_NO_HOOK" in said and "nowhere' does not exist" in said


def test_a_failure_that_the_pth_file_hides_is_shown(monkeypatch):
    Path("_corpora_hook.py").write_text("raise RuntimeError('half installed')")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    assert "RuntimeError: half installed" in doctor._hook_problem()


def test_a_python_that_runs_no_pth_files_is_told(monkeypatch):
    python = Path("python").absolute()
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path(doctor.__file__).parents[2]), *sys.path]))
    monkeypatch.setattr(sys, "executable", str(python))
    assert "Python does not run llm_corpora.pth" in doctor._hook_problem()
