"""The Pile, in its original layout. By default it comes from a mirror that lacks five of its 22 sets."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.arrays import strings
from corpora.core.documents import Documents
from corpora.core.errors import OptionError, unknown
from corpora.io.formats import read_records
from corpora.io.locations import File
from corpora.io.records import batched
from corpora.sources.base import Credit
from corpora.sources.hub import REPOSITORIES
from corpora.sources.sharded import Published, ShardedSource

_REMOVED_SETS = ("BookCorpus2", "Books3", "OpenSubtitles", "OpenWebText2", "YoutubeSubtitles")
_SETS = (
    *("ArXiv", "DM Mathematics", "Enron Emails", "EuroParl", "FreeLaw", "Github", "Gutenberg (PG-19)", "HackerNews"),
    *("NIH ExPorter", "PhilPapers", "Pile-CC", "PubMed Abstracts", "PubMed Central", "StackExchange"),
    *("USPTO Backgrounds", "Ubuntu IRC", "Wikipedia (en)", *_REMOVED_SETS),
)
# Shards, and compressed bytes. Validation and test are each a thousandth of the whole.
_SIZES = {"train": (30, 335e9), "validation": (1, 335e6), "test": (1, 335e6)}


class _Meta(msgspec.Struct, gc=False):
    pile_set_name: str


class _PileDocument(msgspec.Struct, gc=False):
    text: str
    meta: _Meta


@dataclass(frozen=True, kw_only=True)
class Pile(ShardedSource):
    repository = REPOSITORIES["pile"]
    variant_option = "pile_sets"
    credit = Credit(
        "The Pile",
        "https://pile.eleuther.ai",
        "other",
        f"Each of its sets has its own terms. The mirror {repository.id} lacks {', '.join(_REMOVED_SETS)}.",
        """@article{gao2020pile,
  title   = {The {P}ile: An 800GB Dataset of Diverse Text for Language Modeling},
  author  = {Leo Gao and Stella Biderman and Sid Black and Laurence Golding and Travis Hoppe and Charles Foster and
             Jason Phang and Horace He and Anish Thite and Noa Nabeshima and Shawn Presser and Connor Leahy},
  journal = {arXiv preprint arXiv:2101.00027},
  year    = {2020}
}""",
    )

    pile_sets: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pile_sets is None:
            return
        if not self.pile_sets:
            raise OptionError("pile_sets is empty, which would keep nothing. Name a set, or leave it out.")
        for name in self.pile_sets:
            if name not in _SETS:
                raise unknown("Pile set", name, sorted(_SETS))
            if name in _REMOVED_SETS and self.data_dir is None:
                raise OptionError(
                    f"{self.place} lacks {name}: it has none of {', '.join(_REMOVED_SETS)}. "
                    "Leave it out of pile_sets, or point data_dir at a copy of the whole Pile."
                )
        object.__setattr__(self, "pile_sets", tuple(sorted(set(self.pile_sets))))

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"text": pa.string(), "meta": pa.struct({"pile_set_name": pa.string()})})

    def read(self, unit: File, ledger: Ledger, *, text_only: bool = False) -> Iterator[Documents]:
        for rows, documents in batched(self._kept(unit, ledger)):
            names = strings(document.meta.pile_set_name for document in documents)
            meta = pa.StructArray.from_arrays([names], ["pile_set_name"])
            table = pa.table({"text": strings(document.text for document in documents), "meta": meta})
            yield Documents.of_file(table, unit.name, rows)

    def _kept(self, unit: File, ledger: Ledger) -> Iterator[tuple[int, _PileDocument, int]]:
        for row, document, size in read_records(self.reader(ledger), unit, _PileDocument):
            ledger.documents_read += 1
            if self.pile_sets is None or document.meta.pile_set_name in self.pile_sets:
                yield row, document, size
            else:
                count(ledger.documents_dropped, "not in pile_sets")

    @property
    def _published(self) -> dict[str, Published]:
        return {split: Published(self.repository.layouts[split], *size) for split, size in _SIZES.items()}
