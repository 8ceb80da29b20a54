"""Reads true or false, and pass or fail."""

import re

from ail._errors import UnreadableError
from ail._patterns import regex
from ail._reading.loose_json import sole_object
from ail._reading.text import DOUBT, LEAD_IN, RETRACTION, folded, sentences, short_answer

_TRUE = "true|correct|正确的?|真的?|成立|满足|符合"
_FALSE = (
    "false|incorrect|untrue|not true|not correct|不正确的?|不成立|不满足|不符合|假的?"
    "|错误?的?(?!:)"  # with a colon, it opens an error message
)
_YES, _NO = "yes|是的?|对的?", "no|否|不是的?|不对的?|不"
_PASS = f"pass(?:ed|es)?|通过|合格|{_TRUE}"
_FAIL = f"fail(?:ed|s)?|not pass(?:ed)?|does not pass|不通过|未通过|不合格|失败|{_FALSE}"
_SUBJECT = (
    r"(?:(?:it|this|that|(?:the|this) (?:statement|condition|claim|content))(?: is|'s)? "
    r"|(?:该|这个|此)?(?:条件|说法|陈述|内容|验证)(?:是|为)?|这是)?"
)
_END = r"""["'”」)\]]*(?:$|[.!。,;:(]|\s[-–—(]|[–—]|\s(?=because\b))"""
_LIST_ITEM = regex(r"- |\d+[.)] ")
_MENTION = regex(r"(not |n't |不)?(\btrue\b|\bfalse\b|正确|错误)")
_CONDITION = r"(?:the|this) (?:condition|criterion|requirements?)"
_CLAUSE = r"(?:^|(?<=[.,;:!。]) ?|\b(?:and|but|so) )"
_IT = r"(?:it|this|which|the (?:content|text))"
_IT_ZH = r"(?:[该此]?(?:内容|文本)|它)?"
# Only a plain clause about the whole condition. One that affirms it may go on to a "but".
_UNMET = regex(
    rf"{_CLAUSE}(?:{_IT} (?:does(?: not|n't) (?:meet|satisfy)|violates) {_CONDITION}"
    rf"|{_CONDITION} (?:is|are)(?: not|n't) (?:met|satisfied)"
    r"|the (?:condition|claim|statement) (?:does(?: not|n't) hold|is not accurate)"
    rf"|{_IT_ZH}(?:[不未](?:满足|符合)|违反了)[该此]?(?:条件|要求))",
    re.MULTILINE,
)
_MET = regex(
    rf"{_CLAUSE}(?:{_IT} (?:meets|satisfies) {_CONDITION}|{_CONDITION} (?:is|are) (?:met|satisfied)"
    r"|the (?:condition|claim|statement) (?:holds|is accurate)"
    rf"|{_IT_ZH}(?:满足|符合)[该此]?(?:条件|要求))[.!。]?\Z",
    re.MULTILINE,
)
_OBJECTION = regex(
    r"(?:^|\b(?:it|this|content|text|check|validation|but|so) )fail(?:s|ed)?\b|不通过|未通过"
    rf"|\bfails (?:to|the)\b|(?:^|[.!] )(?:however|but),? {_IT} (?:does not|doesn't|is not|lacks)"
    rf"|(?:但是?|不过|然而),?{_IT_ZH}(?:缺少|未能|不符合|不满足)",
    re.MULTILINE,
)
_REASON_LABEL = regex(r"^[\s*]*(?:line 2|reason|原因|理由)[\s*]*[:：][\s*]*", re.I | re.M)
_VERDICT_FIELDS = (
    "answer result verdict value status outcome pass passed valid is_true is_valid "
    "condition_met 答案 结果 结论"
).split()


def _statement(yes: str, no: str) -> re.Pattern[str]:
    quote = r"""["'“「(\[]*"""
    return regex(
        rf"(?:[-#>]+ |1[.)] )?{LEAD_IN}{_SUBJECT}{quote}(?:(?P<no>{no})|(?P<yes>{yes})){_END}"
    )


_TRUTH = _statement(f"{_TRUE}|{_YES}", f"{_FALSE}|{_NO}")
_OUTCOME = _statement(f"{_PASS}|{_YES}", f"{_FAIL}|{_NO}")
_NAMED_OUTCOME = _statement(_PASS, _FAIL)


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
    # "No, it has no insults" answers a question of its own, so yes and no count only alone.
    is_bare = _OUTCOME.fullmatch(first := plain.partition("\n")[0])
    if is_bare and is_bare["no"]:  # its reason may start with praise: "Correct, but too long."
        plain = "\n".join(filter(_OUTCOME.fullmatch, plain.splitlines()))
    passed = _the_verdict(plain, _OUTCOME if is_bare else _NAMED_OUTCOME, "pass or fail")
    if passed and (DOUBT.search(first) or _OBJECTION.search(plain) or RETRACTION.search(plain)):
        raise UnreadableError("it does not clearly say pass or fail")
    lines = [line for line in text.splitlines() if folded(line)]
    reasons = [line for line in lines if not _OUTCOME.fullmatch(folded(line))]
    if reasons and reasons[0] is lines[0] and _OUTCOME.match(folded(reasons[0])):
        reasons[0] = re.sub(r"(?i)^(?:line 1\W*)?.*?(?:[.。,，;；:：–—]|\s-)[\s*]*", "", reasons[0])
    return passed, _REASON_LABEL.sub("", "\n".join(reasons)).strip()


def _unpacked(text: str) -> str:
    """`{"answer": true, "reason": "..."}` as lines, the verdict first."""
    fields = sole_object(text)
    if fields is None:
        return text
    verdicts = [str(fields[name]) for name in _VERDICT_FIELDS if name in fields]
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
    verdicts.update(said for said, words in ((True, _MET), (False, _UNMET)) if words.search(text))
    if len(verdicts) != 1 or not is_stated:
        raise UnreadableError(f"it does not clearly say {expected}")
    return verdicts.pop()
