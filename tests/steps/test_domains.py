import gzip
from pathlib import Path

import pytest
from kit.batches import batch

from corpora import DataError
from corpora.io.storage import Storage
from corpora.steps.domains import BlockDomains

LIST = "\ufeff# ads\r\nBad.example\r\n\r\n0.0.0.0 hosts.example # why\r*.star.example\nhttps://url.example/\nbücher.example\n"


def step_of(content, name="list.txt"):
    Path(name).write_bytes(content)
    return BlockDomains.from_argument(name, Storage())


def test_a_listed_host_and_those_below_it_are_blocked():
    blocked = ["http://bad.example", "HTTPS://u:p@A.b.BAD.example.:80/x", "bad.example/x?to=http://ok.example"]
    blocked += ["//hosts.example", "http://a.star.example", "http://url.example", "http://xn--bcher-kva.example"]
    passed = [None, "", "http://notbad.example", "http://bad.example.org", "http://ok.example/bad.example", "http://["]
    passed += ["http://bad.example@ok.example", "http://example", "http://" + "a." * 10**5]
    (drops,) = step_of(LIST.encode())(batch({"url": blocked + passed})).drops.values()
    assert drops.tolist() == [True] * len(blocked) + [False] * len(passed)


def test_its_identity_is_its_domains():
    same = step_of(b"a.example\nb.example"), step_of(gzip.compress(b"B.example\na.example\n"), "other.gz")
    assert same[0].settings() == same[1].settings() != step_of(b"a.example\nc.example").settings()


@pytest.mark.parametrize(
    "content", [b"a.example/page", b"a.example b.example", "a.example".encode("utf-16"), b"<html>", b"# nothing"]
)
def test_what_is_no_list_of_domains_is_named(content):
    with pytest.raises(DataError, match="list.txt"):
        step_of(content)
