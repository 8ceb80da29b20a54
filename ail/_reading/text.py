"""What every reader does first: set aside reasoning, and even out the ways of typing a word."""

import re

from ail._errors import UnreadableError
from ail._patterns import regex

MAX_DECISION_CHARS = 20_000

_TAG = r"(?:think|thinking|reasoning|thought)"
OPENING_TAG = regex(rf"[\s\ufeff]*+<({_TAG})>", re.IGNORECASE)
CLOSING_TAG = regex(rf"</{_TAG}>", re.IGNORECASE)
ANY_TAG = regex(rf"</?{_TAG}>", re.IGNORECASE)
_FRAME_HEADER = regex(
    r"\[(?:Output Format|Condition|Options|Instruction|Source Text|Target Schema|Dimensions"
    r"|Available Tools|Extraction Task)\]"
)
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    0x3000: ord(" "),
    0x2212: ord("-"),
    0x2019: ord("'"),
    0xFEFF: None,
    0x200B: None,
}
_MARKUP = regex(r"```\w*(?=\s*\n)|[*`]+|</?(?:answer|output|result)>")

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
_SENTENCE_END = regex(r"(?<=[.!;])\s+|(?<=[。])")


def half_width(text: str) -> str:
    """Full-width letters, digits and punctuation as ASCII. Unlike NFKC, it leaves 10² alone."""
    return text if text.isascii() else text.translate(_HALF_WIDTH)


def after_opening_reasoning(text: str) -> str:
    """`text` without the reasoning blocks that it starts with."""
    start = 0
    while opening := OPENING_TAG.match(text, start):
        closing = re.compile(f"</{opening[1]}>", re.IGNORECASE).search(text, opening.end())
        if closing is None:
            raise UnreadableError("the reasoning never ended, so there is no answer")
        start = closing.end()
    return text[start:].lstrip() if start else text


def without_reasoning(text: str) -> str:
    """The answer in free text. A tag that the text merely mentions stays in it."""
    if "<" not in text:
        return text
    answer = after_opening_reasoning(text)
    if answer is not text:
        return answer
    # Some chat templates open the block themselves, so only its end appears.
    tag = ANY_TAG.search(text)
    if tag is None or tag[0][1] != "/":
        return text
    before, after = text[: tag.start()], text[tag.end() :]
    quoted = before.count("```") % 2 or before.endswith(("`", '"', "'"))
    alone = before.rstrip(" ")[-1:] in ("", "\n") or after[:1] in "\r\n" or before[-1] != " "
    return after.lstrip() if alone and not quoted else text


def refuse_echo(text: str) -> None:
    if _FRAME_HEADER.search(text):
        raise UnreadableError("it repeats the prompt instead of answering")


def short_answer(reply: str) -> str:
    """The part of a reply that holds a decision: what follows all reasoning."""
    text = CLOSING_TAG.split(after_opening_reasoning(reply))[-1]
    if ANY_TAG.search(text):
        raise UnreadableError("the reasoning never ended, so there is no answer")
    if len(text) > MAX_DECISION_CHARS:
        raise UnreadableError(f"it is longer than {MAX_DECISION_CHARS} characters")
    refuse_echo(text)
    return text.strip()


def folded(text: str) -> str:
    """`text` without differences of case, width, emphasis or spacing. Lines stay apart."""
    lines = _MARKUP.sub("", half_width(text).casefold()).splitlines()
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def sentences(line: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(line) if sentence]
