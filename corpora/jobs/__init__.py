"""Resumable work: its stages, the folder that holds it, and the local and Slurm executors that run it."""
