"""`corpora mix`: several builds, shuffled together into one."""
