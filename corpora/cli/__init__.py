"""The `corpora` command: it parses, calls the library and prints."""
