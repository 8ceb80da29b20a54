"""Tells what an instruction says from the data that it says it about."""

import re
from typing import NamedTuple

from ail._data.fencing import fenced
from ail._data.patterns import regex
from ail._data.wording import say, substitute
from ail._text.prompts import Text, render

_LABEL = r"[^\W\d]\w{0,15}[:：]\s*"
_DANGLING_LABEL = regex(rf"(?:^|(?<=[.?!。？\n])) *{_LABEL}$")
_DATA_FIRST = regex(rf"\s*{_LABEL}(.+)(?:\n|(?<=[.?!\"]) )\s*(\S[^\n]*?)\s*", re.DOTALL)
_DATA_LAST = regex(
    rf"[?？](?:\s*{_LABEL}|\s+)(?=\S)|:\s+(?=\S)|[：？](?=\S)|\n+(?:{_LABEL})?(?=\S)"
)
_QUOTED = regex(r'"[^"\n]{20,}"|“[^“”\n]{20,}”|(?<!\w)\'[^\n]{20,200}\'(?!\w)')
_WRAPPING = " \n\"'“”「」"


class Claim(NamedTuple):
    """`data` is empty if none could be told apart."""

    statement: str
    data: str


def claim_in(instruction: Text) -> Claim:
    """The data is the longest placeholder value or, in an f-string, what punctuation sets off."""
    text, _, template, values = instruction
    if values:
        name = max(values, key=lambda key: len(values[key]))
        before, _, after = (substitute(part, values) for part in template.partition(f"{{{name}}}"))
        return _around(before, values[name], after)
    text = text.strip()
    if len(text) < 20_000 and (found := _DATA_FIRST.fullmatch(text)):
        return Claim(found[2], found[1].strip(_WRAPPING))
    if found := _DATA_LAST.search(text):
        return _around(text[: found.end()], text[found.end() :], "")
    if quoted := max(_QUOTED.finditer(text), key=lambda each: len(each[0]), default=None):
        return _around(text[: quoted.start()], quoted[0], text[quoted.end() :])
    return Claim(text, "")


def claim_about(given: object, claim: Claim, instruction: Text) -> Claim:
    """The same claim about an example's input, which may be the values of the placeholders."""
    if isinstance(given, dict) and given and given.keys() <= instruction.values.keys():
        values = {**instruction.values, **{name: fenced(render(v)) for name, v in given.items()}}
        template = instruction.template
        return claim_in(Text(substitute(template, values), (), template, values))
    return Claim(claim.statement, fenced(render(given)))


def _around(before: str, data: str, after: str) -> Claim:
    is_quoted = before[-1:] in tuple("\"'“「") and after[:1] in tuple("\"'”」")
    head, tail = (before[:-1], after[1:]) if is_quoted else (before, after)
    in_sentence = head.rstrip(" ")[-1:].isalnum() or (not head and tail.lstrip(" ")[:1].islower())
    if in_sentence:
        statement = f"{head}{say('small_subject')}{tail}"
    else:
        statement = f"{_DANGLING_LABEL.sub('', head).rstrip(':： ' + chr(10))} {tail.lstrip('. ')}"
    if not statement.strip():
        return Claim(f"{before}{data}{after}", "")
    return Claim(statement.strip(), data.strip(_WRAPPING))
