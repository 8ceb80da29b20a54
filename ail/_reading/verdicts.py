"""Reads true or false, and pass or fail."""

import re

from ail._errors import UnreadableError
from ail._patterns import regex
from ail._reading import phrases
from ail._reading.loose_json import sole_object
from ail._reading.text import DOUBT, LEAD_IN, RETRACTION, folded, sentences, short_answer

_YES, _NO = "yes|是的?|对的?", "no|否|不是的?|不对的?|不"
_END = r"""["'”」)\]]*(?:$|[.!。,;:(]|\s[-–—(]|[–—]|\s(?=because\b))"""
_LIST_ITEM = regex(r"- |\d+[.)] ")


def _statement(yes: str, no: str) -> re.Pattern[str]:
    quote = r"""["'“「(\[]*"""
    return regex(
        rf"(?:[-#>]+ |1[.)] )?{LEAD_IN}{phrases.SUBJECT}{quote}(?:(?P<no>{no})|(?P<yes>{yes})){_END}"
    )


_TRUTH = _statement(f"{phrases.TRUE}|{_YES}", f"{phrases.FALSE}|{_NO}")
_OUTCOME = _statement(f"{phrases.PASS}|{_YES}", f"{phrases.FAIL}|{_NO}")
_NAMED_OUTCOME = _statement(phrases.PASS, phrases.FAIL)


def read_truth(reply: str) -> bool:
    """The reply to `judge`."""
    text = folded(_unpacked(short_answer(reply)))
    verdict = _the_verdict(text, _TRUTH, "true or false")
    mentions = {
        (word in ("true", "正确")) != bool(no) for no, word in phrases.MENTION.findall(text)
    }
    if mentions - {verdict} or DOUBT.search(text) or "?" in text:
        raise UnreadableError("it does not clearly say true or false")
    return verdict


def read_outcome(reply: str) -> tuple[bool, str]:
    """The reply to `validate`: whether the content passed, and the reason given."""
    text = _unpacked(short_answer(reply))
    plain = folded(text)
    # "No, it has no insults" answers a question of its own, so yes and no count only alone.
    is_bare = _OUTCOME.fullmatch(first := plain.partition("\n")[0])
    if is_bare and is_bare["no"]:  # its reason may start with praise: "Correct, but too long."
        plain = "\n".join(filter(_OUTCOME.fullmatch, plain.splitlines()))
    passed = _the_verdict(plain, _OUTCOME if is_bare else _NAMED_OUTCOME, "pass or fail")
    if passed and (
        DOUBT.search(first) or phrases.OBJECTION.search(plain) or RETRACTION.search(plain)
    ):
        raise UnreadableError("it does not clearly say pass or fail")
    lines = [line for line in text.splitlines() if folded(line)]
    reasons = [line for line in lines if not _OUTCOME.fullmatch(folded(line))]
    if reasons and reasons[0] is lines[0] and _OUTCOME.match(folded(reasons[0])):
        reasons[0] = re.sub(r"(?i)^(?:line 1\W*)?.*?(?:[.。,，;；:：–—]|\s-)[\s*]*", "", reasons[0])
    return passed, phrases.REASON_LABEL.sub("", "\n".join(reasons)).strip()


def _unpacked(text: str) -> str:
    """`{"answer": true, "reason": "..."}` as lines, the verdict first."""
    fields = sole_object(text)
    if fields is None:
        return text
    verdicts = [str(fields[name]) for name in phrases.VERDICT_FIELDS if name in fields]
    if not verdicts or not _OUTCOME.match(folded(verdicts[0])):
        raise UnreadableError("it must be one word, not JSON")
    return "\n".join([*verdicts, str(fields.get("reason", ""))])


def _the_verdict(text: str, statement: re.Pattern[str], expected: str) -> bool:
    """The verdict that the text states, and that nothing in it contradicts."""
    verdicts, is_stated = set(), False
    for line in text.splitlines():
        # "- Yes: it has a title" is one point among several, not the answer.
        is_aside = _LIST_ITEM.match(line) and line != text and not statement.fullmatch(line)
        for sentence in sentences(line):
            while found := statement.match(sentence):
                verdicts.add(found["yes"] is not None)
                is_stated |= not is_aside
                sentence = sentence[found.end() :].lstrip().removeprefix("or ")
    verdicts.update(
        said for said, words in ((True, phrases.MET), (False, phrases.UNMET)) if words.search(text)
    )
    if len(verdicts) != 1 or not is_stated:
        raise UnreadableError(f"it does not clearly say {expected}")
    return verdicts.pop()
