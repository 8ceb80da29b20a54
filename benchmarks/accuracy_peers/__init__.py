"""One adapter a library. Each asks at temperature 0, for at most 200 tokens, with two re-asks."""

MAX_TOKENS = 200
