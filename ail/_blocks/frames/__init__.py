"""Reads and repeats the caller's own code, for `with ai.retry()` and `parallel`."""
