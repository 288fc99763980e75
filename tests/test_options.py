import pytest

from corpora import OptionError
from corpora.options import from_options, parse_count, whole_number
from corpora.packing.blocks import Packing


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("7", 7),
        ("1e9", 10**9),
        ("100m", 10**8),
        (" 2.5B", 25 * 10**8),
        ("1_000", 1000),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_counts(text, number):
    assert parse_count(text) == whole_number("n", text) == number


@pytest.mark.parametrize("text", ["", "M", "1.5", "1MB", "inf", "nan", "1e999999999", "1,5M"])
def test_what_is_no_count(text):
    assert parse_count(text) is None
    with pytest.raises(OptionError, match="seq_len cannot be .* such as 50000"):
        from_options(Packing, {"seq_len": text})
