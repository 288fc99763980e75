"""Reading the documents that a report shows. No other unit is opened, and none is read past its last example."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from corpora.core.accounting import Ledger
from corpora.core.documents import TEXT
from corpora.core.errors import CorporaWarning, DataError, NetworkError, warn
from corpora.core.progress import progress_bar
from corpora.pipeline import Pipeline
from corpora.reports.choosing import Pick
from corpora.reports.inputs import SurveyedInput

EXCERPT_LENGTH = 700
_LABEL_LENGTH = 200


class Text(NamedTuple):
    url: str
    title: str
    excerpt: str


Texts = dict[str, Text]
"""By `doc_id`."""


def fetch_texts(source: SurveyedInput, picks: Iterable[Pick]) -> Texts:
    """A file that cannot be read costs only its examples: no count depends on it, and the scan may have taken hours."""
    if source.examples is None:
        return {}
    wanted: dict[int, set[str]] = {}
    for pick in picks:
        wanted.setdefault(pick.unit, set()).add(pick.doc_id)
    texts: Texts = {}
    with progress_bar("examples", "unit", len(wanted)) as bar:
        for unit, ids in sorted(wanted.items()):
            cause = "Its file is damaged or incomplete. Fetch it again."
            try:
                texts |= _read(source.examples, source.units[unit], ids)
            except (DataError, NetworkError) as error:
                cause = str(error)
            if lost := sorted(ids - texts.keys()):
                warn(f"The report cannot show {len(lost):,} of its examples, such as {lost[0]}. {cause}")
            bar.update()
    return texts


def _read(pipeline: Pipeline, unit: Any, ids: set[str]) -> Texts:
    texts = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CorporaWarning)  # the scan has warned of each row that affects a count
        for documents in pipeline.documents(unit, Ledger()):
            for index, doc_id in enumerate(documents.doc_ids().to_pylist()):
                if doc_id in ids:
                    (row,) = documents.table.slice(index, 1).to_pylist()
                    labels = {name.rpartition(".")[2]: value or "" for name, value in row.items()}
                    url, title = (_cut(labels.get(name, ""), _LABEL_LENGTH) for name in ("url", "title"))
                    texts[doc_id] = Text(url, title, _cut(row[TEXT], EXCERPT_LENGTH))
            if len(texts) == len(ids):
                break
    return texts


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
