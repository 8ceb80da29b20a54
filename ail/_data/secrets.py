"""Keeps keys out of messages, traces and recordings."""

from ail._data.patterns import regex

HIDDEN = "[hidden]"
_SHORTEST_KEY = 8  # shorter ones are dummies such as "none", and would garble ordinary words
_NOT_WORDS = r"(?=[\w.~+/=-]{0,64}?(?:[\d*]|[A-Za-z]{16}))"  # unlike "sk-learn-compatible"
_KEY_LIKE = regex(
    rf"\bsk-{_NOT_WORDS}[\w*-]{{8,}}|(?<=Bearer ){_NOT_WORDS}[\w.~+/=-]{{8,}}"
    r"|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)"
)
_known: set[str] = set()


def protect(key: str) -> None:
    """Hide `key` from now on, wherever `redact` meets it."""
    if len(key) >= _SHORTEST_KEY:
        _known.add(key)


def redact(text: str) -> str:
    """`text` without the keys given to agents, or anything shaped like a key."""
    for key in tuple(_known):
        text = text.replace(key, HIDDEN)
    return _KEY_LIKE.sub(HIDDEN, text)
