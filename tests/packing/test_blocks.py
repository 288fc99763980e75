import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from corpora.core.accounting import Ledger, imbalances
from corpora.core.errors import OptionError
from corpora.core.ragged import Tokens, offsets_of
from corpora.packing import best_fit, layout
from corpora.packing.blocks import Packing
from corpora.packing.boundaries import boundary_columns

PAD, EOS, X = 0, 9, -100


def batch(documents):
    ids = np.array([token for document in documents for token in document], np.int32)
    return Tokens(ids, offsets_of([len(document) for document in documents]))


def pack(documents, *options, cuts=(), eos_before=False, **more):
    packing, ledger = Packing(*options, **more), Ledger(tokens_encoded=sum(map(len, documents)))
    batches = [batch(documents[start:stop]) for start, stop in pairwise([0, *cuts, len(documents)])]
    tables = packing.tables(batches, ledger, pad_id=PAD, eos_before=eos_before)
    table = pa.concat_tables([packing.schema.empty_table(), *tables])
    assert not imbalances(ledger)
    assert ledger.tokens_written == len(table) * packing.seq_len
    return table.to_pydict(), ledger


def numbered(lengths):
    """Documents in which no token occurs twice, and none is the padding."""
    return [list(range(start + 1, stop + 1)) for start, stop in pairwise(offsets_of(lengths).tolist())]


def segments(columns):
    for ids, positions, labels in zip(*columns.values(), strict=True):
        starts = [index for index, position in enumerate(positions) if position == 0]
        assert starts[0] == 0
        for start, stop in pairwise([*starts, len(ids)]):
            assert positions[start:stop] == list(range(stop - start))
            assert labels[start:stop] == [X, *ids[start + 1 : stop]]
            if ids[start:stop] != [PAD]:
                yield ids[start:stop]


def test_concat_drops_and_counts_the_remainder():
    columns, ledger = pack([[1, 2, 3], [4, 5, 6, 7, 8], [9, 10]], 4)
    assert columns == {"input_ids": [[1, 2, 3, 4], [5, 6, 7, 8]]}
    assert ledger.tokens_dropped == {"remainder": 2}


def test_labels_alone_are_a_copy():
    assert pack([[1, 2], [3]], 3, labels=True)[0] == {"input_ids": [[1, 2, 3]], "labels": [[1, 2, 3]]}


def test_padding_implies_boundaries():
    columns, ledger = pack([[1, 2, EOS], [3, 4, EOS]], 4, remainder="pad")
    assert columns == {
        "input_ids": [[1, 2, EOS, 3], [4, EOS, PAD, PAD]],
        "position_ids": [[0, 1, 2, 0], [0, 1, 0, 0]],
        "labels": [[X, 2, EOS, X], [X, EOS, X, X]],
    }
    assert ledger.tokens_padding == 2


def test_columns_are_int32_of_a_fixed_length():
    assert Packing(8, "best_fit").schema.types == [pa.list_(pa.int32(), 8)] * 3


@pytest.mark.parametrize("packing", ["concat", "best_fit"])
def test_an_eos_before_a_document_closes_the_previous_one(packing):
    columns, _ = pack([[EOS, 1, 2], [EOS, 3, 4]], 7, packing, "pad", eos_before=True)
    assert columns == {
        "input_ids": [[EOS, 1, 2, EOS, 3, 4, PAD]],
        "position_ids": [[0, 0, 1, 2, 0, 1, 0]],
        "labels": [[X, X, 2, EOS, X, 4, X]],
    }


def test_an_eos_before_at_the_end_of_a_block_is_learnt():
    columns, _ = pack([[EOS, 1], [EOS, 2, 3, 4]], 3, boundaries=True, eos_before=True, cuts=[1])
    assert columns["labels"] == [[X, X, EOS], [X, 3, 4]]


def test_the_rest_of_a_split_document_starts_a_segment_without_an_eos():
    columns, _ = pack([[EOS, 1], [EOS, 2, 3, 4, 5, 6]], 4, "best_fit", eos_before=True)
    assert columns["input_ids"] == [[EOS, 1, 5, 6], [EOS, 2, 3, 4]]
    assert columns["position_ids"] == [[0, 0, 0, 1], [0, 0, 1, 2]]


def test_best_fit_is_pinned():
    columns, _ = pack([[length] * length for length in (2, 5, 3, 8, 1, 4)], 6, "best_fit")
    assert columns["input_ids"] == [[2, 2, 4, 4, 4, 4], [5, 5, 5, 5, 5, 1], [3, 3, 3, 8, 8, PAD], [8] * 6]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("packing", ["concat", "best_fit"])
def test_tokens_are_conserved_whatever_the_batches(packing, seed, monkeypatch):
    rng = random.Random(seed)
    seq_len = rng.choice([1, 2, 7, 16, 50])
    monkeypatch.setattr(layout, "TOKENS_PER_LAYOUT", 64)
    monkeypatch.setattr(best_fit, "WINDOW_TOKENS", 1)
    monkeypatch.setattr(best_fit, "MIN_WINDOW_BLOCKS", 8)
    monkeypatch.setattr(best_fit, "MAX_WINDOW_PIECES", 24)
    documents = numbered([rng.choice([0, 1, seq_len, rng.randrange(3 * seq_len)]) for _ in range(rng.randrange(150))])
    columns, _ = pack(documents, seq_len, packing, "pad")
    cuts = sorted(rng.choices(range(len(documents) + 1), k=20))
    assert pack(documents, seq_len, packing, "pad", cuts=cuts)[0] == columns

    found = list(segments(columns))
    if packing == "concat":
        assert [token for piece in found for token in piece] == [token for document in documents for token in document]
        firsts = {document[0] for document in documents if document} | {ids[0] for ids in columns["input_ids"]}
        assert {piece[0] for piece in found} == firsts
    else:
        expected = [doc[start : start + seq_len] for doc in documents for start in range(0, len(doc), seq_len)]
        assert Counter(map(tuple, found)) == Counter(map(tuple, expected))


@pytest.mark.parametrize("length", [1, 1025, 5000])
def test_best_fit_reads_no_further_than_its_window(length):
    ledger, read = Ledger(), []

    def endless():
        while True:
            read.append(100 * length)
            yield Tokens(np.ones(100 * length, np.int32), offsets_of([length] * 100))

    tables = Packing(2048, "best_fit").tables(endless(), ledger, pad_id=PAD, eos_before=False)
    for _ in range(6):
        next(tables)
        assert sum(read) - (ledger.tokens_written - ledger.tokens_padding) <= best_fit.WINDOW_TOKENS + 100 * length


def test_best_fit_fills_its_blocks_across_windows():
    lengths = np.random.default_rng(0).lognormal(6.3, 1.1, 8000).astype(int) + 1
    ledger, tokens = Ledger(), Tokens(np.ones(lengths.sum(), np.int32), offsets_of(lengths))
    blocks = sum(map(len, Packing(2048, "best_fit").tables([tokens], ledger, pad_id=PAD, eos_before=False)))
    assert lengths.sum() > 3 * best_fit.WINDOW_TOKENS
    assert lengths.sum() / (2048 * blocks) > 0.99


def test_impossible_options_are_refused():
    with pytest.raises(OptionError, match="seq_len must be greater than 0"):
        Packing(0)
    with pytest.raises(OptionError, match="neither a pad token nor an EOS"):
        next(Packing(4, "best_fit").tables([batch([[1]])], Ledger(), pad_id=None, eos_before=False))


def test_boundary_columns_take_any_order_of_starts_and_keep_the_dtype():
    ids = np.arange(1, 9, dtype=np.int64).reshape(2, 4)
    positions, labels = boundary_columns(ids, np.array([6, 1, 4, 6]))
    assert positions.tolist() == [[0, 0, 1, 2], [0, 1, 0, 1]]
    assert labels.tolist() == [[X, X, 3, 4], [X, 6, X, 8]]
    assert positions.dtype == labels.dtype == np.int64
    assert ids.min() == 1
