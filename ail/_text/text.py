"""What every reader does first: set aside reasoning, and even out the ways of typing a word."""

import re
from collections.abc import Iterable

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._data.wording import IN_FORCE

MAX_DECISION_CHARS = 20_000

_FINAL_CHANNEL = "<|channel|>final<|message|>"
# What opens a model's reasoning, and what ends it.
REASONING_MARKERS = {
    **{
        f"<{name}>": f"</{name}>"
        for name in ("think", "thinking", "reasoning", "thought", "seed:think")
    },
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
    "<|channel>thought": "<channel|>",  # Gemma
    **{
        f"{start}<|channel|>{channel}": _FINAL_CHANNEL  # gpt-oss
        for start in ("", "<|start|>assistant")
        for channel in ("analysis", "commentary")
    },
}
# What some of those models put around the answer itself.
ANSWER_OPENERS = ("<|START_RESPONSE|>", "<|START_TEXT|>", "<|begin_of_solution|>", _FINAL_CHANNEL)
ANSWER_CLOSERS = (
    *("<|END_RESPONSE|>", "<|END_TEXT|>", "<|end_of_solution|>"),
    *("<|return|>", "<|end|>", "[END FINAL RESPONSE]"),
)


def _any_of(markers: Iterable[str]) -> str:
    """Only tags are matched in any case, since `[Think]` may be an ordinary heading."""
    forms = (f"(?{'i' if m[0] == '<' else '-i'}:{re.escape(m)})" for m in dict.fromkeys(markers))
    return "|".join(forms)


_CLOSINGS = {opening.lower(): regex(_any_of([end])) for opening, end in REASONING_MARKERS.items()}
OPENING_TAG = regex(rf"[\s\ufeff]*+({_any_of(REASONING_MARKERS)})")
# Apriel marks only where its reasoning ends.
CLOSING_TAG = regex(_any_of([*REASONING_MARKERS.values(), "[BEGIN FINAL RESPONSE]"]))
ANY_TAG = regex(rf"(?=[<\[◁])(?:(?P<closing>{CLOSING_TAG.pattern})|{_any_of(REASONING_MARKERS)})")
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    0x3000: ord(" "),
    0x2212: ord("-"),
    0x2019: ord("'"),
    0xFEFF: None,
    0x200B: None,
}
_MARKUP = regex(r"```\w*(?=\s*\n)|[*`]+|</?(?:answer|output|result)>")


def half_width(text: str) -> str:
    """Full-width letters, digits and punctuation as ASCII. Unlike NFKC, it leaves 10² alone."""
    return text if text.isascii() else text.translate(_HALF_WIDTH)


def closing_of(opening: re.Match[str]) -> re.Pattern[str]:
    """What ends the reasoning that a match of OPENING_TAG began."""
    return _CLOSINGS.get(opening[1].lower(), CLOSING_TAG)


def after_opening_reasoning(text: str) -> str:
    """`text` without the reasoning blocks that it starts with, or the markers around an answer."""
    start = 0
    if text.startswith("analysis") and (end := re.search("assistant(final|commentary to=)", text)):
        # gpt-oss, from a server that drops special tokens. A tool call keeps its header.
        start = end.end() if end[1] == "final" else end.start(1)
    while opening := OPENING_TAG.match(text, start):
        closing = closing_of(opening).search(text, opening.end())
        if closing is None:
            raise UnreadableError("why_endless_reasoning")
        start = closing.end()
    return _unwrapped(text[start:]) if start or text.startswith(ANSWER_OPENERS) else text


def _unwrapped(answer: str) -> str:
    for opener in ANSWER_OPENERS:
        answer = answer.lstrip().removeprefix(opener)
    for closer in ANSWER_CLOSERS:
        if answer.rstrip().endswith(closer):
            answer = answer.rstrip().removesuffix(closer).rstrip()
    return answer.lstrip()


def without_reasoning(text: str) -> str:
    """The answer in free text. A tag that the text merely mentions stays in it."""
    if not ("<" in text or "[" in text or "◁" in text or text.startswith("analysis")):
        return text
    answer = after_opening_reasoning(text)
    if answer is not text:
        return answer
    # Some chat templates open the block themselves, so only its end appears.
    tag = ANY_TAG.search(text)
    if tag is None or not tag["closing"]:
        return text
    before, after = text[: tag.start()], text[tag.end() :]
    quoted = before.count("```") % 2 or before.endswith(("`", '"', "'"))
    alone = before.rstrip(" ")[-1:] in ("", "\n") or after[:1] in "\r\n" or before[-1] != " "
    return _unwrapped(after) if alone and not quoted else text


def read_text(reply: str) -> str:
    """The answer in free text, which must say something."""
    answer = without_reasoning(reply)
    if not answer.strip().strip("\ufeff\u200b"):
        raise UnreadableError("why_empty" if answer is reply else "why_only_reasoning")
    return answer


def refuse_echo(text: str) -> None:
    if IN_FORCE.get().echo.search(text):
        raise UnreadableError("why_echo")


def short_answer(reply: str) -> str:
    """The part of a reply that holds a decision: what follows all reasoning."""
    text = _unwrapped(CLOSING_TAG.split(after_opening_reasoning(reply))[-1])
    if ANY_TAG.search(text):
        raise UnreadableError("why_endless_reasoning")
    if len(text) > MAX_DECISION_CHARS:
        raise UnreadableError("why_too_long", most=MAX_DECISION_CHARS)
    refuse_echo(text)
    return text.strip()


def folded(text: str) -> str:
    """`text` without differences of case, width, emphasis or spacing. Lines stay apart."""
    lines = _MARKUP.sub("", half_width(text).casefold()).splitlines()
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
