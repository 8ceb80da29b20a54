"""The words that readers know, in English and Chinese. Each is matched against `folded` text."""

import re

from ail._patterns import regex

# Verdicts

TRUE = "true|correct|正确的?|真的?|成立|满足|符合"
FALSE = (
    "false|incorrect|untrue|not true|not correct|不正确的?|不成立|不满足|不符合|假的?"
    "|错误?的?(?!:)"  # with a colon, it opens an error message
)
PASS = f"pass(?:ed|es)?|通过|合格|{TRUE}"
FAIL = f"fail(?:ed|s)?|not pass(?:ed)?|does not pass|不通过|未通过|不合格|失败|{FALSE}"
SUBJECT = (
    r"(?:(?:it|this|that|(?:the|this) (?:statement|condition|claim|content))(?: is|'s)? "
    r"|(?:该|这个|此)?(?:条件|说法|陈述|内容|验证)(?:是|为)?|这是)?"
)
MENTION = regex(r"(not |n't |不)?(\btrue\b|\bfalse\b|正确|错误)")
CONDITION = r"(?:the|this) (?:condition|criterion|requirements?)"
CLAUSE = r"(?:^|(?<=[.,;:!。]) ?|\b(?:and|but|so) )"
IT = r"(?:it|this|which|the (?:content|text))"
IT_ZH = r"(?:[该此]?(?:内容|文本)|它)?"
# Only a plain clause about the whole condition. One that affirms it may go on to a "but".
UNMET = regex(
    rf"{CLAUSE}(?:{IT} (?:does(?: not|n't) (?:meet|satisfy)|violates) {CONDITION}"
    rf"|{CONDITION} (?:is|are)(?: not|n't) (?:met|satisfied)"
    r"|the (?:condition|claim|statement) (?:does(?: not|n't) hold|is not accurate)"
    rf"|{IT_ZH}(?:[不未](?:满足|符合)|违反了)[该此]?(?:条件|要求))",
    re.MULTILINE,
)
MET = regex(
    rf"{CLAUSE}(?:{IT} (?:meets|satisfies) {CONDITION}|{CONDITION} (?:is|are) (?:met|satisfied)"
    r"|the (?:condition|claim|statement) (?:holds|is accurate)"
    rf"|{IT_ZH}(?:满足|符合)[该此]?(?:条件|要求))[.!。]?\Z",
    re.MULTILINE,
)
OBJECTION = regex(
    r"(?:^|\b(?:it|this|content|text|check|validation|but|so) )fail(?:s|ed)?\b|不通过|未通过"
    rf"|\bfails (?:to|the)\b|(?:^|[.!] )(?:however|but),? {IT} (?:does not|doesn't|is not|lacks)"
    rf"|(?:但是?|不过|然而),?{IT_ZH}(?:缺少|未能|不符合|不满足)",
    re.MULTILINE,
)
REASON_LABEL = regex(r"^[\s*]*(?:line 2|reason|原因|理由)[\s*]*[:：][\s*]*", re.I | re.M)
VERDICT_FIELDS = (
    "answer result verdict value status outcome pass passed valid is_true is_valid "
    "condition_met 答案 结果 结论"
).split()

# Choices

REJECTION = regex(
    r"\b(?:not|none|neither|wrong|incorrect|or|rule[ds]? out|exclud\w+|eliminat\w+)\b"
    r"|n't|[不没或]|排除|\?"
)
DISMISSAL = regex(r" ?(?:(?:(?:it |this )?(?:does|is) ?)?(?:not|n't|wrong)\b|no$|不)")
CHOICE_FIELDS = regex(
    r"(?:(?:chosen|selected|best)[ _]?)?"
    r"(?:choice|option|answer|number|index|selection|pick|result|value|选择|选项|答案|)"
    r"(?:[ _]?(?:number|text))?"
)

# People

CONSENT = frozenset({"y", "yes", "是", "确认"})

# Prose, plans and tool calls

DECLINING = regex(
    r"\b(?:cannot|can't|can not|could not|couldn't|unable to|won't|will not) (?:be )?(?:\w+ly )?"
    r"(?:tell|say|determine|know|decide|answer|verify|judge|choose|help|assist|comply|evaluate)"
    r"|\bi need more (?:info|context|detail)"
    r"|(?:无法|不能)(?:确定|判断|回答|帮|协助)|我需要更多"
)
DOUBT = regex(
    r"\b(?:not (?:\w+ )?(?:sure|certain|clear|enough)|unsure|uncertain|unclear|unknown|maybe"
    r"|perhaps|possibly|probably|partly|partially|depends|no idea|don't know|do not know"
    r"|impossible to|hard to|wait|actually|however|but|unless|except|otherwise|instead"
    r"|on second thought|correction|i meant|just (?:kidding|joking))\b"
    r"|, (?:only )?if\b|\band no\W*$"
    rf"|不确定|不知道|不清楚|不一定|也许|或许|可能|取决于|但|不过|等等|其实|{DECLINING.pattern}"
)
# Narrower than DOUBT, for text in which an explanation is welcome.
RETRACTION = regex(
    r"(?:^|[.!,。]) ?"
    r"(?:(?:wait|actually|oops|on second thought|correction)\b|等等|其实|不对|更正)",
    re.MULTILINE,
)
LEAD_IN = (
    r"(?:(?:so|therefore|thus|well|sure|ok|okay|所以|因此),? ?)?"
    r"(?:(?:(?:the|my|this) )?(?:(?:final|correct|best|right|chosen|selected) )?"
    r"(?:answer|verdict|result|choice|option|conclusion|output|response|line 1)"
    r" ?(?:is:?|:|would be)"
    r"|(?:最终|我的|正确)?(?:答案|回答|结论|结果|判断|选择)(?:是|为)?:?)? ?"
)
ABOUT_ITSELF = regex(r"i\b|sorry|unfortunately|我|很?抱歉|对不起")
NOT_AN_ANSWER = regex(
    r"(?:errors?(?:.?code|.?message)?|refusal|exception|confidence|错误)=.*"
    r"|(?:status|code|status.?code)=[45]\d\d"
    r"|(?:message|msg|detail)=.*(?:sorry|cannot|can't|unable|limit|error|抱歉|无法).*",
    re.IGNORECASE | re.DOTALL,
)
NEGATION = regex(r"\b(?:not|no|never|than|least|most|if)\b|n't|[不没无非]")
INTRODUCTION = regex(r"[^\d]{0,120}?(?:\b(?:is|was|are)\b:?|[:=是为])\s*", re.DOTALL)
INABILITY = regex(r"\b(?:cannot|can't|could not|couldn't|unable)\b(?! (?:to )?find)|无法")
EXAMPLE = regex(r"(?m)(?:^|[.。,] ?)(?:(?:for )?example(?: output| json)?|示例|例如) ?:")
