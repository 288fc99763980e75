"""`corpora build`: a plan, tasks that read units into parts, and tasks that seal the parts into shards."""
