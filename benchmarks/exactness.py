"""Compare our ids with the Hugging Face tokenizer's, for each family on the fast path. Any mismatch is exit status 1.

python benchmarks/exactness.py unicode            every code point, in several contexts
python benchmarks/exactness.py text FOLDER        every document of FOLDER/*.json.gz
"""

import argparse
import sys
import unicodedata
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from engines import FAST_FAMILIES, families, make_backend, read_texts

from corpora.core.arrays import strings
from corpora.tokenization.tokenizer import load_tokenizer

EMPTY_PLANES = {*range(4, 14), 15, 16}
"""Unassigned or private throughout. They get fewer contexts, which halves the time."""


def unicode_texts() -> Iterator[str]:
    """A text for each character, so that a doubtful one cannot take its neighbours to the reference with it."""
    characters = (chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000)
    for is_empty, run in groupby(characters, lambda character: ord(character) >> 16 in EMPTY_PLANES):
        if is_empty:
            while some := list(islice(run, 64)):
                yield "".join(f"a{character}1 {character}" for character in some)
        else:
            yield from map(families.in_contexts, run)


def mismatches(spec: object, backend: object, texts: list[str]) -> Iterator[str]:
    tokenizer = load_tokenizer(spec)
    if tokenizer.facts()["engine"] != "gigatoken":
        sys.exit(f"Not on the fast path: {tokenizer.facts()['engine']}")
    for first in range(0, len(texts), 500):
        batch = texts[first : first + 500]
        ids, offsets = tokenizer.encode(strings(batch))
        for index, expected in enumerate(backend.encode_batch_fast(batch)):
            if ids[offsets[index] : offsets[index + 1]].tolist() != expected.ids:
                yield batch[index]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweep", choices=["unicode", "text"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--family", action="append", choices=FAST_FAMILIES)
    args = parser.parse_args()
    if args.sweep == "text" and not args.folder:
        parser.error("text needs a FOLDER")
    texts = read_texts(args.folder) if args.sweep == "text" else list(unicode_texts())
    print(f"{len(texts):,} texts; Python knows Unicode {unicodedata.unidata_version}")
    failed = False
    for family in args.family or FAST_FAMILIES:
        if args.sweep == "unicode" and family in families.BYTE_LEVEL:
            spec = backend = families.split_detector(family)
        else:
            spec, backend = make_backend(family, texts)
        found = list(mismatches(spec, backend, texts))
        print(f"{family}: {len(found):,} mismatches", *(ascii(text[:80]) for text in found[:5]), flush=True)
        failed |= bool(found)
    return failed


if __name__ == "__main__":
    sys.exit(main())
