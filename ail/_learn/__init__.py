"""`learn` and what it fits. Nothing here is imported until it is first used."""
