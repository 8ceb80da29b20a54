"""Splits text into search terms, in languages written with spaces and without."""

import unicodedata

from ail._data.patterns import regex

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_RUN = regex(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]{{1,64}}")


def terms(text: str, singles: bool = False) -> list[str]:
    """The distinct words of `text`, with Chinese as overlapping pairs of characters.

    What is indexed also needs `singles`, so that a query of one character finds it. Stores keep
    these terms, so a change to them needs a migration.
    """
    found: list[str] = []
    for run in _RUN.finditer(unicodedata.normalize("NFKC", text).casefold()):
        word = run[0]
        if run[1] and len(word) > 1:
            found += [word[at : at + 2] for at in range(len(word) - 1)]
            found += word if singles else ()
        else:
            found.append(word)
    return list(dict.fromkeys(found))
