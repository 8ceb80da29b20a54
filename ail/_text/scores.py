"""Reads a score that is not written as JSON."""

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases, reasons
from ail._text.text import folded, short_answer

_SCORE = regex(
    rf"(?:[#>]+ )?(?P<turn>(?:{phrases.CONNECTIVE}){{0,3}})"
    rf"(?P<label>{phrases.SCORING}|{phrases.ANSWER_LABEL})?"
    r"""["'“]?(?P<score>-?(?:\d{1,6}(?:\.\d+)?|\.\d+))["'”]?(?: ?分| ?(?:/|out of) ?1(?:\.0+)?)?"""
    rf"(?:$|[.。,;!](?! ?\d)| ?[–—(](?! ?[\d.])| - (?![\d.])| ?(?={phrases.BECAUSE}))"
)
_DIMENSION = regex(r"[^\W\d][\w ]{0,60}[:=] ?|the \w+ score is ")
_FIRST_POINT = regex(r"1[.)] \S")


def read_score(reply: str) -> float:
    """The one score that a reply states. Other numbers in its reason are left alone."""
    text = reasons.own_words(folded(short_answer(reply)))
    if named := _DIMENSION.match(text):  # "Clarity: 0.7"
        text = text[named.end() :] if _SCORE.match(text[named.end() :].split("\n")[0]) else text
    stated = _stated(text)
    if len(stated) != 1 or _stated(reasons.standing(text)) != stated:
        raise UnreadableError("why_not_one_score")
    if phrases.OTHER_SCALE.search(text.partition("\n")[0]):
        raise UnreadableError("why_scale")
    return stated.pop()


def _stated(text: str) -> set[float]:
    scores = set()
    for number, line in enumerate(text.splitlines()):
        for at, sentence in enumerate(reasons.sentences(line)):
            for clause in reasons.clauses(sentence):
                found = _SCORE.match(clause)
                if not found or phrases.QUALIFIER.match(clause, found.end()):
                    continue
                is_whole = found.end() == len(clause) and (found["turn"] or clause is sentence)
                opens = not (number or at) and clause is sentence and not _FIRST_POINT.match(line)
                if found["label"] or is_whole or opens:
                    scores.add(float(found["score"]))
    return scores
