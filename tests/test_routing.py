"""Which source gets which option, in a command with several."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from kit.inputs import write_texts

import corpora
from corpora import OptionError, registry
from corpora.cli.building import build_flags
from corpora.cli.main import cli
from corpora.core.options import option
from corpora.sources.files import Files
from corpora.token_files.manifest import read_manifest

DEMO = {"source": "redpajama_v2:demo", "languages": "de", "partition": "head_middle"}


@pytest.fixture
def sources():
    return [write_texts(Path("mine.jsonl"), ["und", "and"]), DEMO]


def test_a_rule_applies_to_every_source_and_they_share_one_text_column(sources):
    ledger = corpora.build(sources, "out", tokenizer=None, filters='"und" in text', workers=1)
    table = pq.read_table("out/shard-00000.parquet")
    assert table.column_names == ["text", "doc_id", "meta", "quality_signals"]
    assert len(table) == ledger.documents_written > 1
    assert all("und" in text for text in table["text"].to_pylist())


@pytest.mark.parametrize("options", [{"dedup": True}, {"filters": "ccnet_perplexity < 300"}])
def test_what_one_source_cannot_honour_is_refused(sources, options):
    with pytest.raises(OptionError, match="files.*--sources"):
        corpora.build(sources, "out", tokenizer=None, **options)
    assert corpora.build([sources[0], DEMO | options], "out", tokenizer=None, workers=1).documents_written > 1


def test_options_that_are_not_set_stay_out_of_the_manifest(sources):
    corpora.build(sources, "out", tokenizer=None, workers=1)
    for source in read_manifest("out").sources:
        assert not {"filters", "steps", "columns", "dropped"} & set(source.selection)


@dataclass(frozen=True, kw_only=True)
class Letters(Files):
    years: tuple[int, ...] | None = option(None, "Only these years.")


def test_a_new_source_gets_its_flags_from_its_fields(monkeypatch):
    monkeypatch.setitem(registry.SOURCES, "letters", f"{__name__}:Letters")
    monkeypatch.setattr("corpora.cli.topics.resolve", lambda t: Letters if "Letters" in t else registry.resolve(t))
    (flag,) = (flag for flag in build_flags() if flag.name == "years")
    assert (flag.opts, flag.topic, flag.help) == (["--years"], "For letters", "Only these years.")
    assert flag.callback(None, flag, ("1900,1901", "1905")) == [1900, 1901, 1905]


def test_help_groups_the_flags_by_topic():
    sections = CliRunner().invoke(cli, ["build", "--help"]).output.split("\n\n")
    topics = {section.partition(":")[0]: section for section in sections}
    assert "--step" in topics["Cleaning"] and "--snapshots" in topics["For redpajama_v2"]
