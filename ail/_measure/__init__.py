"""`measure` and its report. Nothing here is imported until it is first used."""
