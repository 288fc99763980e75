"""Runs the code of the README and of each page of the docs, in order, in an empty folder.

A command must print what the page shows below it, but for estimates, and sizes that depend on a compressor's version.
"""

import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from datasets import load_dataset
from kit.command import BIN

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(<!-- needs: .*? -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
UNSTEADY = re.compile(r"(about|bytes fetched:) [\d,.]+|[\d.]+ kB")
COMMAND = re.compile(r"^\$ (corpora .*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def with_command_on_path():
    return {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_code_runs(page):
    namespace = {"__name__": __name__}
    for needs, language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            compiled = compile(code, page.name, "exec", dont_inherit=True)
            if not needs:
                exec(compiled, namespace)
        elif language == "console" and not needs:
            for command, shown in COMMAND.findall(code.replace("\\\n", " ")):
                done = subprocess.run(command, shell=True, capture_output=True, text=True, env=with_command_on_path())
                assert done.returncode == 0, f"{command}\n{done.stderr}"
                assert UNSTEADY.sub("", done.stdout) == UNSTEADY.sub("", shown), command


def test_the_readme_shows_what_the_main_job_prints(capsys):
    runpy.run_path(ROOT / "examples/redpajama_demo.py")
    assert f"```\n{capsys.readouterr().out}```" in (ROOT / "README.md").read_text()


def test_the_readme_takes_raw_files_to_a_batch(capsys):
    Path("crawl").mkdir()
    texts = load_dataset("redpajama_v2", "demo", languages="en", columns=["text"], split="train")
    texts.to_json("crawl/pages.jsonl")
    section = (ROOT / "README.md").read_text().partition("## Your own files")[2]
    (_, _, commands), (_, _, code), *_ = BLOCK.findall(section)
    subprocess.run(["sh", "-ec", commands], env=with_command_on_path(), check=True)
    exec(code, {})
    assert re.search(r"^pages.jsonl/\d+$", capsys.readouterr().out, re.MULTILINE)


def test_the_reference_is_current():
    for path, text in runpy.run_path(ROOT / "tools/reference.py")["pages"]().items():
        assert path.read_text() == text, "Run python tools/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor
