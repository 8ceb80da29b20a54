"""Reads true or false, and pass or fail."""

import re
from collections.abc import Iterator

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases, reasons
from ail._text.loose_json import sole_object
from ail._text.phrases import FAIL, FALSE, NO, PASS, RIGHT, TRUE, WRONG, YES
from ail._text.text import folded, short_answer

_QUOTE = r"""["'“「(\[【]*"""
_MARK = r"(?:[^\w\s]{1,6} ?|1[.)] )?"
_CLOSE = r"""["'”」)\]】]*(?: ?[✅❌✓✔✗]\W?)?"""
_END = rf"{_CLOSE}(?:$|[.!。,;:(…]|\s[-–—(]|[–—]| ?(?={phrases.BECAUSE}))"
_LEAD = rf"{_MARK}(?:{phrases.CONNECTIVE}){{0,3}}"
_NAMED = rf"(?:{phrases.ANSWER_LABEL}(?:{phrases.SUBJECT})?|{phrases.SUBJECT})"
_LIST_ITEM = regex(r"[-•] |\d+[.)] ")
_RUN_ON = regex(r"\A(true|false|yes|no|pass|fail) (?=(?:the|this|it|there)\b|[一-鿿])")
_ECHO = regex(
    rf"(?:{phrases.ANSWER_LABEL})?(不|没)?([一-鿿]{{1,12}})(?=[.!。,;:( ]|$)", re.MULTILINE
)
_CONCESSION = regex(rf"(?:{YES}|{TRUE}),.*(?:{phrases.BUT.pattern})")
_LABEL = regex(r"(not |n't )?\b(true|false)\b")


def _either(before: str, yes: str, no: str, after: str = _END) -> re.Pattern[str]:
    return regex(rf"{before}{_QUOTE}(?:(?P<no>{no})|(?P<yes>{yes})){after}")


class _Wording:
    """The ways to state one kind of verdict. The vaguer a word, the more it must stand alone."""

    def __init__(
        self,
        unclear: str,
        labels: tuple[str, str],
        openers: tuple[str, str],
        condition: tuple[str, str],
    ) -> None:
        self.unclear = unclear  # the frame that says so
        yes, no = f"{labels[0]}|{RIGHT}", f"{labels[1]}|{WRONG}"
        maybe_named = f"{_LEAD}{_NAMED}?"
        self.line = _either(maybe_named, f"{yes}|{YES}", f"{no}|{NO}")
        self.first = _either(maybe_named, f"{yes}|{openers[0]}", f"{no}|{openers[1]}")
        self.sentence = _either(maybe_named, *openers)
        self.clauses = (
            _either(_LEAD + phrases.ANSWER_LABEL, f"{yes}|{YES}", f"{no}|{NO}"),
            _either(_LEAD + _NAMED, *labels),
            _either(rf"{_LEAD}(?!it|th(?:is|at) is|这是){phrases.SUBJECT}", yes, no),
            _either(_LEAD, *labels, after=rf"{_CLOSE}[.!。]?$"),
            _either(_LEAD, *phrases.fulfilment(*condition)),
        )

    def stated(self, text: str) -> Iterator[tuple[bool, str]]:
        """Each verdict in the text, with the rest of its sentence."""
        for number, line in enumerate(text.splitlines()):
            if found := self.line.fullmatch(line):
                yield found["yes"] is not None, ""
            # "- Yes: it has a title" is one point among several, not the answer.
            elif line == text or not _LIST_ITEM.match(line):
                for at, sentence in enumerate(reasons.sentences(line)):
                    yield from self._in(sentence, self.sentence if number or at else self.first)

    def _in(self, sentence: str, opening: re.Pattern[str]) -> Iterator[tuple[bool, str]]:
        found = opening.match(sentence)
        # After the answer, "Yes, she is annoyed, but" only concedes a point.
        if found and (opening is self.first or not _CONCESSION.match(sentence)):
            yield found["yes"] is not None, sentence[found.end() :]
            if found := self.line.fullmatch(sentence[found.end() :].strip()):
                yield found["yes"] is not None, ""
        for clause in reasons.clauses(sentence):
            for found in filter(None, (each.match(clause) for each in self.clauses)):
                rest = clause[found.end() :]
                if not phrases.BUT.match(rest.lstrip()):  # "It is true, but" only concedes
                    yield found["yes"] is not None, rest

    def verdict(self, text: str) -> bool:
        """The verdict that the text states, and does not take back."""
        text = _RUN_ON.sub(r"\1, ", text)
        stated = list(self.stated(text))
        verdicts, kept = {verdict for verdict, _ in stated}, reasons.standing(text)
        if (
            len(verdicts) != 1
            or phrases.QUALIFIER.match(stated[0][1])
            or (kept != text and {verdict for verdict, _ in self.stated(kept)} != verdicts)
        ):
            raise UnreadableError(self.unclear)
        return stated[0][0]


_TRUTH = _Wording(
    "why_not_true_or_false", (TRUE, FALSE), (f"{TRUE}|{YES}", f"{FALSE}|{NO}"), phrases.CONDITION
)
# "No, it has no insults" answers a question of its own, so here yes and no count only alone.
_OUTCOME = _Wording(
    "why_not_pass_or_fail", (f"{PASS}|{TRUE}", f"{FAIL}|{FALSE}"), (PASS, FAIL), phrases.REQUIREMENT
)


def read_truth(reply: str, wary: bool, question: str = "") -> bool:
    """The reply to `judge`."""
    if reply in ("true", "false"):
        return reply == "true"
    text = reasons.own_words(_without_echo(folded(_unpacked(short_answer(reply))), question))
    verdict = _TRUTH.verdict(text)
    reasons.check_reason(text, wary)
    if wary and any(((word == "true") != bool(no)) != verdict for no, word in _LABEL.findall(text)):
        raise reasons.doubt()
    return verdict


def read_outcome(reply: str, wary: bool) -> tuple[bool, str]:
    """The reply to `validate`: whether the content passed, and the reason given."""
    if reply == "pass":
        return True, ""
    text = _unpacked(short_answer(reply))
    plain = reasons.own_words(folded(text))
    passed = _OUTCOME.verdict(plain)
    if passed:
        reasons.check_reason(plain, False)
        if phrases.NO_PASS.search(plain):
            raise UnreadableError("why_reason_fails")
        if wary and (phrases.HEDGE.search(plain.split("\n")[0]) or phrases.OBJECTION.search(plain)):
            raise reasons.doubt()
    elif (opening := _OUTCOME.line.match(plain)) and opening["yes"]:
        raise UnreadableError("why_not_pass_or_fail")
    else:
        reasons.refuse_guess(plain)  # that something cannot be verified is a reason to fail
    lines = [line for line in text.splitlines() if folded(line)]
    reason = [line for line in lines if not _OUTCOME.line.fullmatch(folded(line))]
    if reason and reason[0] is lines[0] and _OUTCOME.first.match(folded(reason[0])):
        reason[0] = re.sub(r"(?i)^(?:line 1\W*)?.*?(?:[.。,，;；:：–—]|\s-)[\s*]*", "", reason[0])
    return passed, phrases.REASON_LABEL.sub("", "\n".join(reason)).strip()


def _without_echo(text: str, question: str) -> str:
    """`能` or `不能`, which answers with the question's own verb, as true or false."""
    found = _ECHO.match(text)
    if not found or _TRUTH.first.match(text.partition("\n")[0]):
        return text
    words = found[2].removesuffix("的")
    known = re.match(phrases.ECHOED_VERBS, words)
    verb = known[0] if known else words
    is_asked = re.search(f"是否{verb}|{verb[:1]}否|{verb[:1]}.?[不没]{verb}", question)
    # Of the statement "他不能来", the reply "不能" may be agreement.
    is_plain = known and verb == words and not re.search(f"[不没]{verb}", question)
    if words and (is_plain or (is_asked and words[len(verb) :] in question)):
        return ("false" if found[1] else "true") + text[found.end() :]
    return text


def _unpacked(text: str) -> str:
    """`{"answer": true, "reason": "..."}` as lines, the verdict first."""
    fields = sole_object(text)
    if fields is None:
        return text
    named = {name: phrases.ANSWER_FIELDS.fullmatch(name.lower()) for name in fields}
    verdicts = [str(fields[n]) for n, found in named.items() if found and found["choice"] is None]
    if not verdicts or not _OUTCOME.line.match(folded(verdicts[0])):
        raise UnreadableError("why_no_verdict")
    return "\n".join([*verdicts, *reasons.given_in(fields)])
