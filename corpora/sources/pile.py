"""The Pile, in its original layout. By default it comes from a mirror that lacks five of its 22 sets."""

from collections.abc import Iterator, Set
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings
from corpora.core.documents import Documents
from corpora.core.errors import OptionError, unknown
from corpora.core.options import option
from corpora.core.step import Outcome, Step
from corpora.io.formats import read_records
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.sources.base import Credit
from corpora.sources.hub import REPOSITORIES
from corpora.sources.sharded import Published, ShardedSource

_REMOVED_SETS = ("BookCorpus2", "Books3", "OpenSubtitles", "OpenWebText2", "YoutubeSubtitles")
_SETS = (
    *("ArXiv", "DM Mathematics", "Enron Emails", "EuroParl", "FreeLaw", "Github", "Gutenberg (PG-19)", "HackerNews"),
    *("NIH ExPorter", "PhilPapers", "Pile-CC", "PubMed Abstracts", "PubMed Central", "StackExchange"),
    *("USPTO Backgrounds", "Ubuntu IRC", "Wikipedia (en)", *_REMOVED_SETS),
)
_SET_NAME = "meta.pile_set_name"
# Shards, and compressed bytes. Validation and test are each a thousandth of the whole.
_SIZES = {"train": (30, 335e9), "validation": (1, 335e6), "test": (1, 335e6)}


class _Meta(msgspec.Struct, gc=False):
    pile_set_name: str


class _PileDocument(msgspec.Struct, gc=False):
    text: str
    meta: _Meta


@dataclass(frozen=True)
class _InSets(Step):
    """The step behind the option `pile_sets`. It drops the documents of all other sets."""

    sets: tuple[str, ...]

    name = "pile_sets"
    only_marks = True

    @property
    def needs(self) -> Set[str]:
        return {_SET_NAME}

    def __call__(self, documents: Documents) -> Outcome:
        is_other = [name not in self.sets for name in documents.column(_SET_NAME).to_pylist()]
        return Outcome(drops={"not in pile_sets": np.array(is_other, bool)})


@dataclass(frozen=True, kw_only=True)
class Pile(ShardedSource):
    """The Pile, whose documents each belong to one of its sets."""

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

    pile_sets: tuple[str, ...] | None = option(None, "Only these of its sets, such as Github.")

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

    def read(self, unit: File, columns: Set[str], reader: Reader) -> Iterator[Documents]:
        for rows, documents in batched(read_records(reader, unit, _PileDocument)):
            names = strings(document.meta.pile_set_name for document in documents)
            meta = pa.StructArray.from_arrays([names], ["pile_set_name"])
            table = pa.table({"text": strings(document.text for document in documents), "meta": meta})
            yield Documents.of_file(table, unit.name, rows)

    def with_own_steps(self, filters: list[Step], steps: list[Step]) -> list[Step]:
        return [*([_InSets(self.pile_sets)] if self.pile_sets else []), *filters, *steps]

    @property
    def _published(self) -> dict[str, Published]:
        return {split: Published(self.repository.layouts[split], *size) for split, size in _SIZES.items()}
