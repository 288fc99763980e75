"""The ledger of each source of a build."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from kit.builds import manifest_of, table_of
from kit.inputs import make_texts, write_jsonl

import corpora
from corpora.cli.building import build
from corpora.cli.token_files import inspect
from corpora.core.accounting import total
from corpora.token_files.verification import verify


def sources():
    for seed, name in enumerate("ab", 2):
        write_jsonl(
            Path(f"{name}.jsonl"), [{"text": text, "n": n % seed} for n, text in enumerate(make_texts(60, seed))]
        )
    return [{"source": f"{name}.jsonl", "label": name} for name in "ab"]


@pytest.mark.parametrize("options", [{}, {"validation": 0.3}, {"max_tokens": 3000}])
def test_the_sources_add_up_to_the_build(small, options):
    whole = corpora.build(sources(), "out", tokenizer=small, filters="n > 0", workers=1, **options)
    each = {name: corpora.ledger("out", source=name) for name in "ab"}
    assert total(each.values()) == whole
    assert [ledger.documents_dropped["fails n > 0"] for ledger in each.values()] == [30, 20]
    table = table_of(Path("out/train" if "validation" in options else "out"))
    for name, ledger in each.items():
        assert ledger.tokens_written == sum(row["length"] for row in table if row["source"] == name) > 0
    assert not verify(["out"]).problems


def test_names():
    whole = corpora.build(sources()[:1], "out", tokenizer=None, workers=1)
    assert corpora.ledger("out", source="a") == whole
    with pytest.raises(corpora.OptionError, match="Valid: a"):
        corpora.ledger("out", source="b")


def test_the_commands_print_and_check_them():
    Path("sources.json").write_text(json.dumps(sources()))
    arguments = ["--sources", "sources.json", "--filter", "n > 0", "--no-tokenizer", "--workers", "1", "--out", "out"]
    for output in (CliRunner().invoke(build, arguments).output, CliRunner().invoke(inspect, ["out"]).output):
        assert "fails n > 0 20 documents written 40" in " ".join(output.partition("source b:")[2].split())
    manifest = manifest_of(Path("out"))
    ledgers = manifest["source_ledgers"]
    ledgers["a"], ledgers["b"] = ledgers["b"], ledgers["a"] | {"files_read": 2}
    Path("out/manifest.json").write_text(json.dumps(manifest))
    problems = "\n".join(verify(["out"]).problems)
    assert "the ledger of a says that 40 documents" in problems and "add up to the build's, in files_read" in problems
