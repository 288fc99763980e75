"""The cache of compiled kernels, tried on small ones."""

import subprocess
import sys

import pytest

from corpora.core.errors import CorporaWarning
from corpora.signals import load_kernels
from corpora.signals.kernels.compiling import EntryPoint

FIRST_RUN = "Compiling the text kernel"


def double(number):
    return 2 * number


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("CORPORA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_kernel_is_compiled_once_and_the_user_is_told(cache, caplog):
    assert EntryPoint(double)(4) == 8
    assert FIRST_RUN in caplog.text and str(cache) in caplog.text
    [archive] = cache.glob("*/*")
    saved = archive.stat().st_ino
    caplog.clear()
    assert EntryPoint(double)(5) == 10
    assert (caplog.text, archive.stat().st_ino) == ("", saved)


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:900] + bytes(50) + data[950:]])
def test_a_damaged_archive_is_replaced(cache, caplog, damage):
    EntryPoint(double)(1)
    [archive] = cache.glob("*/*")
    archive.write_bytes(damage(archive.read_bytes()))
    assert [EntryPoint(double)(3), EntryPoint(double)(4)] == [6, 8]
    assert caplog.text.count(FIRST_RUN) == 2


def test_kernels_run_without_a_writable_cache(cache):
    cache.write_text("a file")
    with pytest.warns(CorporaWarning, match="Every run will compile it again"):
        assert EntryPoint(double)(4) == 8


def test_simultaneous_first_runs_leave_one_sound_archive(cache):
    code = (
        "import numpy as np; from corpora.signals.overlap import _bloom_and_buckets;"
        "print(_bloom_and_buckets(np.arange(5, dtype=np.uint64))[1])"
    )

    def start():
        return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    assert [process.communicate()[0] for process in [start(), start()]] == ["[0 5]\n"] * 2
    [archive] = cache.glob("*/*")
    saved = archive.stat().st_ino
    assert start().communicate() == ("[0 5]\n", "")
    assert archive.stat().st_ino == saved


def test_load_kernels_leaves_nothing_for_workers_to_load(monkeypatch):
    from corpora import signals
    from corpora.signals.batches import large_strings
    from corpora.signals.kernels import compiling

    texts = large_strings(["one two three four five six seven eight"])
    index = signals.build_index([signals.Benchmark("b", texts.to_pylist())])
    load_kernels("quality", "wordlists", "fineweb", "overlap", "minhash")
    monkeypatch.delattr(compiling, "_load")
    lists = signals.WordLists(frozenset({"one", "six"}))
    assert signals.compute(texts, signals.LIST_SIGNALS, lists)["rps_doc_stop_word_fraction"].to_pylist() == [0.25]
    assert signals.filter_c4_lines(texts).masks().keys() == {"too_few_sentences"}
    assert (index.find(texts).tolist(), signals.signatures(texts).shape) == ([0], (1, 128))


def test_the_package_and_the_demo_need_no_numba(cache):
    code = "import sys, corpora.signals, redpajama_v2.demo.mirror as m; m.demo_mirror(); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
