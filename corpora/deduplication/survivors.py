"""Looking up the text of a cluster's survivor, which the scan does not see when it reads published signatures."""

from contextlib import suppress
from dataclasses import replace

import msgspec
import numpy as np

from corpora.core.accounting import Ledger
from corpora.core.documents import TEXT
from corpora.core.errors import DataError
from corpora.deduplication.corpus import Corpus
from corpora.deduplication.scan import one_line
from corpora.pipeline import Pipeline
from corpora.steps.chain import Chain
from corpora.steps.drop_list import Cluster
from corpora.steps.signals import SignalWordLists


def with_text(cluster: Cluster, corpus: Corpus, task: int) -> Cluster:
    """The cluster with the start of its survivor's text, which is in `task`, if the documents are on this machine.

    Nothing is downloaded, since one line would cost a file of many megabytes.
    """
    source = corpus.input_of(task).source
    if cluster.text is not None or not source.is_local:
        return cluster
    shard_id, _, row = cluster.doc_id.rpartition("/")
    unit = next(unit for unit in corpus.units_of(task) if source.shard_id(unit) == shard_id)
    source = replace(source.narrowed({TEXT}, set(), ()), on_error="raise")
    pipeline = Pipeline(source, Chain.of(source, [], [TEXT], SignalWordLists()), {})
    with suppress(DataError):  # deduplication does not need this file, so it may be absent or damaged
        for documents in pipeline.documents(unit, Ledger()):
            for index in np.flatnonzero(documents.rows == int(row)).tolist():
                return msgspec.structs.replace(cluster, text=one_line(documents.column(TEXT)[index].as_py().encode()))
    return cluster
