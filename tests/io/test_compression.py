"""A compressed file is read to its end, or its damage is named."""

import random

import pytest
from kit.records import COMPRESSORS, encode, json_lines, texts_of, write

from corpora.core.errors import DataError
from corpora.io.compression import zstd

PARTS = [[f"part {part} row {row}" for row in range(50)] for part in range(4)]
TEXTS = [text for part in PARTS for text in part]
WITH_CHECKSUM = {
    **COMPRESSORS,
    ".zst": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
}


def streams(extension):
    return [WITH_CHECKSUM[extension](json_lines({"text": text} for text in part)) for part in PARTS]


@pytest.mark.parametrize("padding", [4, 512, 200_000])
@pytest.mark.parametrize("extension", COMPRESSORS)
def test_zeros_may_pad_each_stream(tmp_path, extension, padding):
    data = b"".join(stream + bytes(padding) for stream in streams(extension))
    assert texts_of(write(tmp_path / f"a.jsonl{extension}", data)) == TEXTS


@pytest.mark.parametrize("extension", COMPRESSORS)
def test_a_bad_bit_in_a_later_stream_loses_no_row_silently(tmp_path, extension):
    first, second, *rest = streams(extension)
    rng, num_refused = random.Random(0), 0
    for place in [*range(12), *rng.sample(range(len(second)), 30)]:
        damaged = bytearray(second)
        damaged[place] ^= 1 << rng.randrange(8)
        try:
            assert texts_of(write(tmp_path / f"a.jsonl{extension}", b"".join([first, damaged, *rest]))) == TEXTS
        except DataError as error:
            assert f"a.jsonl{extension}" in str(error)
            num_refused += 1
    assert num_refused > 30


@pytest.mark.parametrize("tail", [b"\n", b"ab", b"\0\0\0\0x", b'{"text": "appended"}\n', 1, 2, 5, 11, -1])
@pytest.mark.parametrize("extension", COMPRESSORS)
def test_what_follows_the_last_whole_stream_is_named(tmp_path, extension, tail):
    first, second, *_ = streams(extension)
    path = write(tmp_path / f"a.jsonl{extension}", first + (second[:tail] if isinstance(tail, int) else tail))
    with pytest.raises(DataError, match=f"a.jsonl{extension} is cut, corrupt"):
        texts_of(path)


def test_zstd_with_the_longest_window_and_a_skippable_frame(tmp_path):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    frame = bytearray(compressor.compress(encode("lines.jsonl", TEXTS)) + compressor.flush())
    frame[5] = 21 << 3  # a window of 2**31 bytes
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    assert texts_of(write(tmp_path / "a.jsonl.zst", skippable + frame + skippable)) == TEXTS


def test_joined_arrow_streams_are_not_read_as_the_first_alone(tmp_path):
    with pytest.raises(DataError, match="a.arrow.*more follows"):
        texts_of(write(tmp_path / "a.arrow", encode("stream.arrow", TEXTS) * 2))
