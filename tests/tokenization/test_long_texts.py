import json

import pytest
from kit.families import PUBLISHED
from kit.inputs import GPT2

from corpora.core.accounting import Ledger, imbalances
from corpora.core.errors import CorporaWarning, DataError
from corpora.routing import make_pipeline
from corpora.sources.catalog import source_class
from corpora.tokenization import tokenizer as tokenizer_module
from corpora.tokenization.tokenizer import load_tokenizer

T5 = PUBLISHED["T5"]


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The rows and the ledger of some texts, under limits that are about a thousandth of the real ones."""
    monkeypatch.setattr(tokenizer_module, "MAX_UNCUT_BYTES", 4000)
    monkeypatch.setattr(tokenizer_module, "GROUP_BYTES", 1000)
    monkeypatch.setattr(tokenizer_module, "PIECE_BYTES", 64)

    def read(texts, tokenizer, **options):
        path = tmp_path / "long.jsonl"
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        options = {"name": "files", "data_files": path, "tokenizer": tokenizer, "max_line_bytes": 256_000, **options}
        pipeline, ledger = make_pipeline(source_class("files"), options), Ledger()
        tables = pipeline.tables(pipeline.source.units("train")[0], ledger)
        return [row for table in tables for row in table.to_pylist()], ledger

    return read


@pytest.mark.parametrize(
    ("tokenizer", "text"),
    [
        (GPT2, "a" * 40_000),
        (GPT2, "some words " * 300 + "東京。" * 4000 + " and more"),
        (GPT2, "a" * 5000 + "\u088f"),  # which only `tokenizers` is trusted with
        (T5, "1 2 " * 1500),
    ],
    ids=["letters", "han", "doubtful", "numbers"],
)
def test_a_long_stretch_is_named_or_skipped(tokenizer, text, read):
    texts = ["first", "", text, "between", text, "last"]
    with pytest.raises(DataError, match=r'long.jsonl, row 2: .*The limit is [\d,]+ bytes.*on_error="skip"'):
        read(texts, tokenizer)
    with pytest.warns(CorporaWarning, match="row 2"):
        rows, ledger = read(texts, tokenizer, on_error="skip")
    assert [row["doc_id"][-1] for row in rows] == ["0", "3", "5"]
    assert ledger.documents_dropped == {"empty text": 1, "too long to encode": 2}
    assert list(ledger.skipped.values()) == [{"too long to encode": 2}] and not imbalances(ledger)
    assert len(read(texts, tokenizer, max_line_bytes=2_560_000)[0]) == 5


def test_a_python_tokenizer_has_the_limit_too(read):
    from transformers import ByT5Tokenizer

    with pytest.raises(DataError, match="long.jsonl, row 0"):
        read(["some words " * 400], ByT5Tokenizer())


@pytest.mark.parametrize("family", ["GPT-2", "T5", "BERT"])
def test_any_script_with_spaces_is_cut_exactly(family, published, read):
    words = ["ภาษาทดลอง", "কখন", "வயல", "ქართული", "հայերեն", "መለመ", "ខមរ", "కథ", "ಜನ", "ജന", "කන", "ນນ", "မန"]
    texts = [f"{word} " * 800 for word in words]
    rows, _ = read(texts, PUBLISHED[family], eos="none")
    assert [row["input_ids"] for row in rows] == published(family)(texts).input_ids


def test_the_real_limits(rows):
    assert tokenizer_module.MAX_UNCUT_BYTES * tokenizer_module.LINE_BYTES_PER_UNCUT_BYTE == 256 << 20
    for name, limit in ((GPT2, 32 << 20), (T5, 4 << 20)):
        with pytest.raises(DataError, match=f"The limit is {limit:,} bytes"):
            rows(load_tokenizer(name), ["a" * (limit + 1)])
