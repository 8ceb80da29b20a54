"""Runs that survive their process, on DBOS. Only `journal` and `codec` load without the extra."""
