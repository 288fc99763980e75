import random

import pytest
from kit.batches import batch

from corpora.steps.pii import EMAILS_NOTE, IPS_NOTE, MaskPii, mask_emails, mask_ips


def masked(*texts):
    documents = batch({"text": texts})
    outcome = MaskPii()(documents)
    return outcome.columns.get("text", documents.column("text")).to_pylist(), outcome.notes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask jo.lee+x@mail.example.co.uk.", "Ask E."),
        ("<O'Neil@EXAMPLE.ORG>, 'josé@münchen.example'", "<E>, 'E'"),
        ("mailto:a@b.example?x=1 and...c@d.example", "mailto:E?x=1 and...E"),
        ("联系a@b.example谢谢", "联系E谢谢"),
        ("a@b.example+c@d.example", "EE"),
        ("(8.8.8.8:53), 1.1.1.1. Then http://9.9.9.9/x", "(I:53), I. Then http://I/x"),
        ("@name.example, a@b, 3@4.50, a @b.example", None),
        ("10.1.2.3 127.0.0.1 172.20.0.1 192.168.0.1 100.64.0.1 169.254.1.1 224.0.0.1 255.255.255.0", None),
        ("1.2.3.4.5 0.8.8.8.8 8.8.8.256 1008.8.8.8 01.02.03.04 8.8.8", None),
    ],
)
def test_what_is_masked(text, expected):
    expected = text if expected is None else expected.replace("E", "email@example.com").replace("I", "192.0.2.1")
    texts, notes = masked("Plain.", text)
    assert texts == ["Plain.", expected]
    assert notes[EMAILS_NOTE].tolist() == [0, expected.count("email@")]
    assert notes[IPS_NOTE].tolist() == [0, expected.count("192.0.2.1")]


def test_the_quick_search_misses_no_address():
    draw = random.Random(0)
    pieces = ["a", "bé", "@", ".", ".org", "8.8", "8", " ", "\n", "-", "中"]
    texts = ["".join(draw.choices(pieces, k=8)) for _ in range(20_000)]
    expected = [mask_ips(mask_emails(text)[0])[0] for text in texts]
    assert masked(*texts)[0] == expected != texts


@pytest.mark.parametrize("unit", ["a", "a.", "1.", "1", "@", "a@", "@a.1", "@" + "1." * 200])
def test_long_runs_do_not_hang(unit):
    run = unit * (10**6 // len(unit))
    assert masked(f"{run} a@b.example")[0][0].endswith(" email@example.com")
