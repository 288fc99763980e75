"""What stands on `datasets`: the base builder, its cache, the ledgers of datasets, `pack`, and support for 3.6."""
