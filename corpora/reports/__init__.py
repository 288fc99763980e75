"""`corpora redpajama report`: what the signals look like, and what the filters remove."""
