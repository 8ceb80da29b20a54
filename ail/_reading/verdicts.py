"""Reads true or false, and pass or fail."""

import re

from ail._errors import UnreadableError
from ail._reading.loose_json import find_json
from ail._reading.text import DOUBT, LEAD_IN, folded, sentences, short_answer

_YES = "true|yes|correct|是的?|对的?|正确的?|真的?|成立|满足|符合"
_NO = (
    "false|no|incorrect|untrue|not true|not correct"
    "|否|不是的?|不对的?|不正确的?|错误?的?|假的?|不成立"
    "|不满足|不符合|不"
)
_PASS = f"pass(?:ed|es)?|通过|合格|{_YES}"
_FAIL = f"fail(?:ed|s)?|not pass(?:ed)?|does not pass|不通过|未通过|不合格|失败|{_NO}"
_SUBJECT = (
    r"(?:(?:it|this|that|(?:the|this) (?:statement|condition|claim|content))(?: is|'s)? "
    r"|(?:该|这个|此)?(?:条件|说法|陈述|内容|验证)(?:是|为)?|这是)?"
)
_END = r"""["'”」)\]]*(?:$|[.!。,;:(]|\s[-–—(]|[–—]|\s(?=because\b))"""
_MENTION = re.compile(r"(not |n't |不)?(\btrue\b|\bfalse\b|正确|错误)")
_FAILURE = re.compile(r"\bfail(?:s|ed)?\b|不通过|未通过")
_REASON_LABEL = re.compile(r"^[\s*]*(?:line 2|reason|原因|理由)[\s*]*[:：][\s*]*", re.I | re.M)


def _statement(yes: str, no: str) -> re.Pattern[str]:
    quote = r"""["'“「(\[]*"""
    return re.compile(
        rf"(?:[-#>]+ |1[.)] )?{LEAD_IN}{_SUBJECT}{quote}(?:(?P<no>{no})|(?P<yes>{yes})){_END}"
    )


_TRUTH = _statement(_YES, _NO)
_OUTCOME = _statement(_PASS, _FAIL)


def read_truth(reply: str) -> bool:
    """The reply to `judge`."""
    text = folded(_unpacked(short_answer(reply)))
    verdict = _the_verdict(text, _TRUTH, "true or false")
    mentions = {(word in ("true", "正确")) != bool(no) for no, word in _MENTION.findall(text)}
    if mentions - {verdict} or DOUBT.search(text) or "?" in text:
        raise UnreadableError("it does not clearly say true or false")
    return verdict


def read_outcome(reply: str) -> tuple[bool, str]:
    """The reply to `validate`: whether the content passed, and the reason given."""
    text = _unpacked(short_answer(reply))
    plain = folded(text)
    passed = _the_verdict(plain, _OUTCOME, "pass or fail")
    if passed and (_FAILURE.search(plain) or DOUBT.search(plain.partition("\n")[0])):
        raise UnreadableError("it does not clearly say pass or fail")
    lines = [line for line in text.splitlines() if folded(line)]
    reasons = [line for line in lines if not _OUTCOME.fullmatch(folded(line))]
    if reasons and reasons[0] is lines[0] and _OUTCOME.match(folded(reasons[0])):
        reasons[0] = re.sub(r"(?i)^(?:line 1\W*)?.*?(?:[.。,，;；:：–—]|\s-)[\s*]*", "", reasons[0])
    return passed, _REASON_LABEL.sub("", "\n".join(reasons)).strip()


def _unpacked(text: str) -> str:
    """`{"answer": true, "reason": "..."}` as lines, the verdict first."""
    if not text.removeprefix("```json").lstrip("`\r\n ").startswith("{"):
        return text
    values, prose = find_json(text)
    if len(values) != 1 or not isinstance(values[0], dict) or folded(prose):
        raise UnreadableError("it gives more than one answer")
    fields = {name.casefold(): str(value) for name, value in values[0].items()}
    names = "answer", "result", "verdict", "value", "pass", "passed", "valid", "reason"
    return "\n".join(fields[name] for name in names if name in fields)


def _the_verdict(text: str, statement: re.Pattern[str], expected: str) -> bool:
    verdicts = set()
    for line in text.splitlines():
        for sentence in sentences(line):
            while found := statement.match(sentence):
                verdicts.add(found["yes"] is not None)
                sentence = sentence[found.end() :].lstrip().removeprefix("or ")
    if len(verdicts) != 1:
        raise UnreadableError(f"it does not clearly say {expected}")
    return verdicts.pop()
