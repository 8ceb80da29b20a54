"""The rule for the words around a decision: they never change it.

They void it only by stating another answer, or that the model cannot know. Any other doubt
counts only while the reader is `wary`, which it is of a call's first reply.
"""

from collections.abc import Mapping

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases

_QUOTATION = regex(
    r""""(?=[^"\n]* )\w[^"\n]{7,400}"|(?<!\w)'(?=[^'\n]* )\w[^\n]{7,200}?'(?!\w)"""
    r"""|[“「"][^\W\da-z][^“”「」"\n]{4,400}[”」"]|“[^“”\n]{10,400}”"""
)
_SENTENCE_END = regex(r"(?<=[.!?;])(?<!\bno\.)(?<!^\d\.) +|(?<=\bno\.) +(?!\d)|(?<=[。!;])")
_CLAUSE_START = regex(r"[,(—–…] ?|\.\.\. ?| - | (?=(?:so|but|and|therefore)\b)")
_MAX_CLAUSES = 40


def given_in(fields: Mapping[str, object]) -> list[str]:
    """The reasons in a reply that is a JSON object."""
    return [str(item) for n, item in fields.items() if item and phrases.REASON_FIELDS.search(n)]


def own_words(text: str) -> str:
    """`text` without what it quotes, which is someone else speaking."""
    return _QUOTATION.sub(lambda found: "…" if found.start() else found[0], text)


def sentences(line: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(line) if (sentence := part.strip())]


def clauses(sentence: str) -> list[str]:
    """The sentence from the start of each of its clauses on, up to any "if"."""
    supposed = phrases.CONDITIONAL.search(sentence)
    breaks = _CLAUSE_START.finditer(sentence, 0, supposed.start() if supposed else len(sentence))
    return [sentence, *(sentence[found.end() :] for found in list(breaks)[-_MAX_CLAUSES:])]


def standing(text: str) -> str:
    """What follows the last "wait," or the like. An answer counts only if it is given there."""
    ends = [found.end() for found in phrases.WITHDRAWAL.finditer(text)]
    return text[ends[-1] :].lstrip(" ,.:!…—–-") if ends else text


def refuse_guess(text: str) -> None:
    if phrases.GUESSING.search(text) or phrases.UNWILLING.search(text):
        raise UnreadableError("why_guess")


def check_reason(text: str, wary: bool) -> None:
    """Refuse a decision that the model says it could not make or, if wary, that it hedges."""
    refuse_guess(text)
    if phrases.UNABLE.search(text):
        raise UnreadableError("why_unknown")
    if wary and phrases.HEDGE.search(text):
        raise doubt()


def doubt() -> UnreadableError:
    return UnreadableError("why_doubt")
