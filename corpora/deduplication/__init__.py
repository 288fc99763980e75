"""Finding duplicates among any sources, in bounded memory.

Four stages of tasks, each of which reads the files of the one before:

    scan        documents -> a key for each band of each document, filed by band and slot
    join        equal keys -> edges between document numbers
    components  edges -> each document's cluster
    output      clusters -> Parquet, and the rows to drop from each file

`corpora.steps.exclude` applies the result.
"""
