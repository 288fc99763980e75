import hashlib

import pytest
from kit.server import serve

from corpora.core.errors import CorporaWarning, DataError, NetworkError, OptionError
from corpora.signals import WordLists, load_wordlists, wordlists

FILES = {wordlists.STOP_WORDS_PATH: '["der","für"]'.encode(), wordlists.BAD_WORDS_PATH: b"mist \nso ein mist\n"}
LISTS = WordLists(frozenset({"der", "für"}), frozenset({"mist", "so ein mist"}))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Publishes `FILES` as the German lists."""
    for path, data in FILES.items():
        file = tmp_path / "host" / path.format("de")
        file.parent.mkdir(parents=True)
        file.write_bytes(data)
    monkeypatch.setenv("CORPORA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(wordlists.PUBLISHED, "de", [hashlib.sha256(data).hexdigest()[:16] for data in FILES.values()])
    with serve(tmp_path / "host") as server:
        monkeypatch.setattr(wordlists, "HOST", server.url)
        yield server


def test_published_lists_are_fetched_once(server, tmp_path):
    assert load_wordlists("de") == load_wordlists("de") == LISTS
    assert len(server.requests) == 2
    next((tmp_path / "cache/wordlists").iterdir()).write_bytes(b"damaged")
    assert load_wordlists("de") == LISTS
    assert len(server.requests) == 3


def test_a_file_with_another_hash_is_refused_and_not_cached(server, tmp_path):
    (server.root / wordlists.STOP_WORDS_PATH.format("de")).write_text("<html>Please log in</html>")
    with pytest.raises(NetworkError, match="de.json is not the published word list.*stop_words.txt"):
        load_wordlists("de")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("status", [403, 404])
def test_a_failed_download_says_how_to_do_without(server, status):
    server.fault = lambda name: status
    with pytest.raises(NetworkError, match="de.json.*set `wordlists` to a folder"):
        load_wordlists("de")


def test_lists_are_used_even_if_they_cannot_be_cached(server, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.warns(CorporaWarning, match="CORPORA_CACHE"):
        assert load_wordlists("de") == LISTS


def test_a_folder_as_an_editor_saves_it(tmp_path):
    (tmp_path / "stop_words.txt").write_bytes("\ufeffder\r\n\r\n für \r\n".encode())
    with pytest.raises(DataError, match="bad_words.txt cannot be read"):
        load_wordlists(tmp_path)
    (tmp_path / "bad_words.txt").write_bytes("müll".encode("latin-1"))
    with pytest.raises(DataError, match="bad_words.txt is not UTF-8"):
        load_wordlists(tmp_path)
    (tmp_path / "bad_words.txt").write_text("so ein mist\nmist")
    assert load_wordlists(str(tmp_path)) == LISTS
    assert load_wordlists(tmp_path).digest() == LISTS.digest() != WordLists(LISTS.bad_words, LISTS.stop_words).digest()


def test_an_unknown_language_is_refused():
    with pytest.raises(OptionError, match="'pt' is neither a folder nor a language.*en, de, fr, es, it"):
        load_wordlists("pt")
