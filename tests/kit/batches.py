"""Small batches of documents, for trying a step on its own."""

import pyarrow as pa

from corpora.core.documents import Documents


def batch(columns, language=None):
    table = pa.table(columns)
    documents = Documents.of_file(table, "a.jsonl", range(len(table)))._replace(language=language)
    return documents._replace(table=table.append_column("doc_id", documents.doc_ids()))
