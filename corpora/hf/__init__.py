"""The code that depends on `datasets`: the base builder, its cache, the ledgers, `pack`, and support for 3.6."""
