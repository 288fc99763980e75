"""A build of version 1 goes on reading its inputs as version 1 did."""

import tarfile
from pathlib import Path

import pytest

from corpora.builds.sources import build_inputs
from corpora.core.accounting import Ledger


@pytest.mark.parametrize("options", [{}, {"on_error": "skip"}, {"quoting": True, "on_error": "skip"}])
def test_tars_are_left_out_and_quotation_marks_enclose_cells(options):
    Path("in").mkdir()
    Path("in/a.tsv").write_text('id\ttext\n1\t"a\n2\tb"\n')
    with tarfile.open("in/b.tar.gz", "w:gz") as archive:
        archive.add("in/a.tsv", "a.tsv")
    (source,) = build_inputs("./in", options, None, None, [], version=1)
    tables = [table for unit in source.units for table in source.pipeline.tables(unit, Ledger())]
    assert [text for table in tables for text in table["text"].to_pylist()] == ["a\n2\tb"]
    assert source.record.selection["quoting"] is True
