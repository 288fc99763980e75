import ntpath
import random
from types import SimpleNamespace

import pytest

from corpora import OptionError
from corpora.core.redaction import redact_url
from corpora.io import locations
from corpora.io.locations import identity, join
from corpora.io.names import relative_names


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:8000/a@b/c.jsonl",
        "http://minio:9000/data@v1.0/a.jsonl",
        "https://example.org/@user/a.jsonl",
        "http://[::1]:80/a.jsonl",
        "hf://datasets/user/name@v1/a?.jsonl",
        "zip://a@b.jsonl::/data/a.zip",
        "/data/what?.jsonl",
    ],
)
def test_a_location_without_secrets_is_shown_whole(url):
    assert redact_url(url) == url


@pytest.mark.parametrize("host", ["example.org", "127.0.0.1:8000", "[::1]:80"])
@pytest.mark.parametrize("form", ["https://{}/a.jsonl", "sftp://{}/a.jsonl", "zip://*.txt::https://{}/a.zip"])
def test_no_password_is_shown_whatever_it_holds(form, host):
    draw = random.Random(0)
    for _ in range(300):
        password = "".join(draw.choices("Xy12@/?#%=", k=draw.randint(1, 9)))
        url = form.format(f"user:{password}@{host}") + draw.choice(["", "?sig=a/b@c"])
        assert redact_url(url) == form.format(host)
        assert str(OptionError(f"It is {url!r}.")) == f"It is {form.format(host)!r}."


def test_an_identity_tells_queries_apart_but_not_signatures():
    url = "https://example.org/a.jsonl"
    assert identity(f"{url}?X-Amz-Date=1&X-Amz-Signature=SECRET") == url
    assert identity(f"{url}?lang=en&se=1&sig=A") == identity(f"{url}?lang=en&se=2&sig=B") == identity(f"{url}?lang=en")
    assert identity(f"{url}?st=NY") != identity(f"{url}?st=CA")
    assert "NY" not in identity(f"{url}?st=NY")


def test_a_query_alters_a_name_only_where_names_collide():
    def names(signature):
        urls = [f"http://host/{name}&sig={signature}" for name in ("a.jsonl?l=en", "a.jsonl?l=de", "b.jsonl?l=en")]
        return list(relative_names(urls).values())

    english, german, other = names("A")
    assert english != german
    assert english.endswith("/a.jsonl")
    assert other == "b.jsonl"
    assert names("B") == names("A")


def test_a_signed_folder_keeps_its_signature_at_the_end():
    assert join("https://example.org/c4?sig=x", "en/a.gz") == "https://example.org/c4/en/a.gz?sig=x"


def test_windows_paths(monkeypatch):
    monkeypatch.setattr(locations, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert locations.local_matches(r"Q:\missing\*.jsonl") == []
    assert join("C:\\data\\", "en/a.gz") == r"C:\data\en\a.gz"
