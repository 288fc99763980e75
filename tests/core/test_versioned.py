import msgspec
import pytest

from corpora import BuildError
from corpora.core.versioned import decode_versioned


class Note(msgspec.Struct):
    text: str


def decode(data):
    return decode_versioned(data, Note, 1, file="a.json", what="a note", remedy="Write it again.")


def test_keys_that_a_later_release_adds_are_passed_over():
    assert decode(b'{"format_version": 1, "text": "a", "more": []}') == Note("a")


def test_another_version_is_named_whatever_else_it_holds():
    with pytest.raises(BuildError, match="a.json has format_version 2, and this release reads 1. Upgrade"):
        decode(b'{"text": 7, "format_version": 2}')


@pytest.mark.parametrize(
    "data", [b"", b"[]", b'{"text": "a"}', b'{"format_version": 1}', b'{"format_version": 1, "text": "\xff"}']
)
def test_anything_else_is_damaged(data):
    with pytest.raises(BuildError, match="a.json is damaged, or is not a note .* Write it again"):
        decode(data)
