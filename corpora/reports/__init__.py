"""`corpora report`: how the signals and columns of some sources are distributed, and what each step removes."""
