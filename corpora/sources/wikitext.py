"""WikiText-2 and WikiText-103, from the Hub's Parquet files or the original text files, which give the same rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import msgspec
import pyarrow as pa

from corpora.core.documents import Documents
from corpora.core.errors import OptionError
from corpora.core.options import option
from corpora.core.ragged import Eos
from corpora.io.formats import read_records
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request, open_text
from corpora.io.text_rows import latin1_lines
from corpora.sources.base import Credit
from corpora.sources.hub import REPOSITORIES, HubSource
from corpora.sources.texts import Located, text_batches

_ORIGINAL_SPLITS = {"train": "train", "validation": "valid", "test": "test"}
_TITLE = re.compile(r" = [^=].* = \n?")


class _WikiLine(msgspec.Struct, gc=False):
    text: str


@dataclass(frozen=True, kw_only=True)
class WikiText(HubSource[str]):
    """WikiText.

    A whole split is one unit, because articles continue from one file into the next, and because the Parquet files and
    the text files must give the same blocks.
    """

    repository = REPOSITORIES["wikitext"]
    splits_special_tokens = False  # its `<unk>` is meant as the token
    credit = Credit(
        "WikiText",
        f"https://huggingface.co/datasets/{repository.id}",
        "cc-by-sa-4.0",
        "CC BY-SA 4.0. The text comes from the good and featured articles of the English Wikipedia.",
        """@article{merity2016pointer,
  title   = {Pointer Sentinel Mixture Models},
  author  = {Stephen Merity and Caiming Xiong and James Bradbury and Richard Socher},
  journal = {arXiv preprint arXiv:1609.07843},
  year    = {2016}
}""",
    )

    articles: bool = option(False, "Make a document of each article, and not of each line.")
    join: str | None = option(
        None,
        "Make one document of the whole split, with this text between its lines.",
        metavar="TEXT",
        holds_escapes=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.articles and self.join is not None:
            raise OptionError("articles makes a document of each article, and join one of the whole split. Choose one.")

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"text": pa.string()})

    @classmethod
    def default_eos_for(cls, selection: Mapping[str, Any]) -> Eos:
        return "after" if selection.get("articles") else "none"

    def splits(self) -> Sequence[str]:
        return list(_ORIGINAL_SPLITS if self.data_dir is None else self._files)

    def units(self, split: str) -> Sequence[str]:
        return [split] if split in self._files else []

    def files(self, unit: str) -> Sequence[File]:
        return self._files[unit]

    def remote_bytes(self, split: str) -> int:
        return 0 if self.is_local else sum(file.size or 0 for file in self._files.get(split, ()))

    def read(self, unit: str, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        lines: Iterator[Located] = chain.from_iterable(_lines(reader, file) for file in self.files(unit))
        if self.join is not None:
            lines = _joined(lines, self.join)
        return text_batches(_articles(lines) if self.articles else lines)

    @cached_property
    def _files(self) -> dict[str, list[File]]:
        files = {split: found for split in _ORIGINAL_SPLITS if (found := self._find(split))}
        if not files:
            raise self.nothing_found(f"{self.name}/test-00000-of-00001.parquet", self._original_name("test"))
        return files

    def _find(self, split: str) -> list[File]:
        found = self.find(self.repository.layouts["hub"], counts=(1, 2), config=self.name, split=split)
        if self.data_dir is not None:
            # The archives unpack to a folder such as wikitext-2-raw, which may be data_dir or lie in it.
            for folder in (f"{self.name.removesuffix('-v1')}/", f"{self.name}/", ""):
                found = found or self.find(folder + self._original_name(split))
        return list(found.values())

    def _original_name(self, split: str) -> str:
        extension = "raw" if "-raw-" in self.name else "tokens"
        return self.repository.layouts["original"].format(split=_ORIGINAL_SPLITS[split], extension=extension)


def _lines(reader: Reader, file: File) -> Iterator[Located]:
    """Read the lines as the Hub stores them: a line keeps its newline, and a blank line becomes an empty text."""
    if file.name.endswith(".parquet"):
        yield from ((file.name, row, line.text) for row, line, _ in read_records(reader, file, _WikiLine))
        return
    request = Request(reader, file, _WikiLine, Dialect(), Position())
    with reader.reading(file), open_text(request) as content:
        for row, (_, line) in enumerate(latin1_lines(request, content)):
            if line is None:
                reader.long_line(file, f"line {row + 1}")
                continue
            try:
                text = reader.decode_text(line.rstrip("\r\n").encode("latin-1"))
            except ValueError:
                reader.bad_row(file, f"line {row + 1}", "it is not UTF-8, as WikiText is. Fetch the file again")
            else:
                yield file.name, row, f"{text}\n" if text.strip() else ""


def _articles(lines: Iterator[Located]) -> Iterator[Located]:
    """Join lines into articles.

    A line counts as a title only if it has a blank line on each side, since formulas such as ` = 1 henry and
    capacitance C = ` look like titles too.
    """
    article: list[Located] = []
    follows_blank = True
    for (name, row, text), (_, _, following) in pairwise(chain(lines, [("", 0, "")])):
        if article and follows_blank and not following and _TITLE.fullmatch(text):
            yield from _joined(article, "")
            article = []
        if text:
            article.append((name, row, text))
        follows_blank = not text
    yield from _joined(article, "")


def _joined(lines: Iterable[Located], separator: str) -> Iterator[Located]:
    """Join lines into one document, which takes the file and the row number of the first line."""
    rest = iter(lines)
    if first := next(rest, None):
        name, row, text = first
        yield name, row, separator.join([text, *(text for _, _, text in rest)])
