"""Reads a list of steps."""

import re
from collections.abc import Iterator
from itertools import takewhile

from ail._data.errors import UnreadableError
from ail._data.patterns import regex
from ail._text import phrases
from ail._text.loose_json import find_json
from ail._text.text import MAX_DECISION_CHARS, folded, refuse_echo, without_reasoning

MAX_STEPS = 1_000

_DIGITS = "零一二三四五六七八九"
_COUNT = rf"\d{{1,4}}|[{_DIGITS}十]{{1,3}}"
_NUMBER = regex(
    rf"(?:#{{1,6}} )?(?P<bold>\*\*)?(?:"
    rf"[\[【]?(?:step|步骤|第) ?(?P<worded>{_COUNT}) ?(?:步|(?!\w))[\]】]? ?[.:：、，,)）-]?"
    rf"|[(（\[【](?P<enclosed>{_COUNT})[)）\]】][.、]?"
    rf"|(?P<plain>{_COUNT})(?:[.．:：](?!\d)|[、)）]| - )"
    r"|(?P<circled>[①-⑳])[.、]?"
    r")(?P<unbold>\*\*)?\s*",
    re.IGNORECASE,
)
_HEADING = regex(
    r"#{1,6} .*"
    r"|[^\w\s*-]{0,3} ?(?:(\*\*?|__?)(?! )[^*_]{1,80}(?<![.!。！])\1|【[^】]{1,40}】)[:：]?"
    r"(?: ?[(（][^()]{1,40}[)）][:：]?)?"
)
_LABEL = regex(
    r"[^\s*`-].{0,80}[:：]|(?:phase|stage|part|day|week) \d\b.{0,60}|第.{1,3}(?:阶段|部分).{0,30}",
    re.I,
)
_SHORT = regex(r"[A-Z][\w ]{0,24}|[^\W\da-z]{1,8}")
_SENTENCE = regex(r"[^a-z\d].*[.!?。！？]")
_SIGN_OFF = regex(rf"(?<=[.!。！]) ?(?={phrases.CLOSING})", re.IGNORECASE)
_QUESTION = regex(r"""\?(?!["'”」\w=])|\?(?=[^\x00-\x7f”」])""")
_RULE = regex(r"(?:-{3,}|\*{3,}|_{3,})\s*")
_BULLET = regex(r"[-*+–]\s+|[•·●▪]\s*")
_STARTS_LIST = regex(rf"{_NUMBER.pattern}|{_BULLET.pattern}|[\[{{]", re.IGNORECASE)
_DECLINES = regex(rf"(?:{phrases.APOLOGY})?(?:{phrases.REFUSAL.pattern})")
_TO_THE_MODEL = regex(phrases.TELL_ME)


def read_steps(reply: str) -> list[str]:
    """The steps in order. Lines under a step stay with it; prose around the list is dropped."""
    text = without_reasoning(reply).removeprefix("\ufeff").strip("\r\n")
    refuse_echo(text)
    lines = text.splitlines()
    if len(lines) > 20 * MAX_STEPS:
        raise UnreadableError("why_many_lines", most=20 * MAX_STEPS)
    fences = [index for index, line in enumerate(lines) if line.startswith("```")]
    if len(fences) == 2 and not any(_NUMBER.match(line.lstrip()) for line in lines[: fences[0]]):
        lines = [line if index not in fences else "" for index, line in enumerate(lines)]
    numbered = _spaced(_split_inline(lines))
    steps = _marked(numbered, _NUMBER) or _marked(lines, _BULLET) or _json_list(text)
    if not all(steps):
        raise UnreadableError("why_empty_step")
    if len(steps) > MAX_STEPS:
        raise UnreadableError("why_many_steps", most=MAX_STEPS)
    _refuse_other_lists(numbered, steps)
    return steps


def _refuse_other_lists(lines: list[str], steps: list[str]) -> None:
    """A list of reasons to refuse, or of questions for the user, looks just like a plan."""
    prose = takewhile(lambda line: not _STARTS_LIST.match(line.lstrip()), lines)
    opening = folded("\n".join(prose))[-MAX_DECISION_CHARS:]
    offer = max((m.end() for m in phrases.OFFERS_A_PLAN.finditer(opening)), default=0)
    heads = [folded(step[:400]) for step in steps]
    if phrases.REFUSAL.search(opening, offer) or _DECLINES.match(heads[0]):
        raise UnreadableError("why_no_plan")
    questions = sum(
        bool(_QUESTION.search(head.partition("\n")[0]) or _TO_THE_MODEL.match(head))
        and not phrases.ASKS_ANOTHER.match(head)
        for head in heads
    )
    awaits = not offer and phrases.AWAITS_ANSWERS.search(folded(lines[-1][:400]))
    is_mostly_questions = 2 * questions > len(steps) or (
        questions > 1 and 2 * questions == len(steps)
    )
    if awaits or is_mostly_questions or phrases.ASKS_THE_USER.search(opening, offer):
        raise UnreadableError("why_questions")


def _split_inline(lines: list[str]) -> list[str]:
    """`1. Wash 2. Dry` on one line, as two lines."""
    filled = [line for line in lines if line.strip()]
    if len(filled) != 1 or not re.match(r"\s*[1１][.、)）．]", filled[0]):
        return lines
    parts: list[str] = []
    start = 0
    for marker in re.finditer(
        r"(?<=[\s;；。，])(\d{1,3})(?:[.)] |[、）．]|\.(?=[^\x00-\x7f]))", filled[0]
    ):
        if int(marker[1]) == len(parts) + 2:
            parts.append(filled[0][start : marker.start()].rstrip(" ;；，"))
            start = marker.start()
    return [*parts, filled[0][start:]]


def _spaced(lines: list[str]) -> list[str]:
    """Where a list reads `1.Mix`, the next line's `2.180°C` is a step and not a decimal."""
    spaced, expected = [], 0
    for line in lines:
        found = re.match(r" ?(\d{1,4})[.．](?=(\S))", line)
        if found and (not found[2].isdigit() or int(found[1]) == expected):
            line, expected = f"{found[0]} {line[found.end() :]}", int(found[1]) + 1
        spaced.append(line)
    return spaced


def _marked(lines: list[str], marker: re.Pattern[str]) -> list[str]:
    steps: list[list[str]] = []
    numbers: list[int] = []
    margin, fenced, offset = 0, False, 0
    heading, are_headings = "", False
    bullet_margin: int | None = None
    for line in lines:
        body = line.lstrip()
        indent = len(line) - len(body)
        fenced ^= body.startswith("```")
        found = None if fenced else marker.match(body)
        is_outer = not steps or indent <= margin + 1
        if found and (is_outer or (marker is _NUMBER and _continues(found, numbers, steps[-1]))):
            if bullet_margin is not None:
                if indent > bullet_margin:
                    return []  # the list is one of bullets, and the numbers are inside it
                raise UnreadableError("why_list_before")
            number = _value(found) if marker is _NUMBER else len(steps) + 1
            if steps:
                steps[-1], title = _before_heading(steps[-1], margin, are_headings, is_last=False)
                restarts = title and (number == 1 or marker is _BULLET)
                if restarts and phrases.ASIDE.match(title):
                    break
                if restarts and all(map(phrases.PHASE.search, (heading, title))):
                    offset = len(steps) if number == 1 else 0
                elif restarts and number == 1:
                    raise UnreadableError("why_many_lists")
                heading = title or heading
            else:
                margin, are_headings = indent, body.startswith(("#", "**"))
            opened = "**" if found.groupdict().get("bold") and not found["unbold"] else ""
            steps.append([opened + body[found.end() :]])
            numbers.append(number + offset)
        elif steps:
            steps[-1].append("" if not fenced and _RULE.fullmatch(line) else line)
        elif marker is _NUMBER and bullet_margin is None and _BULLET.match(body):
            bullet_margin = indent
        elif body:
            heading = folded(body[:200])
    in_order = numbers == list(range(numbers[0], numbers[0] + len(numbers))) if numbers else True
    if numbers and (numbers[0] > 1 or not (in_order or set(numbers) == {1})):
        raise UnreadableError("why_misnumbered")
    if steps:
        last, _ = _before_heading(steps[-1], margin, are_headings, is_last=True)
        steps[-1] = _without_closing_remark(last, steps[:-1], margin)
    return ["\n".join(step).strip() for step in steps]


def _continues(found: re.Match[str], numbers: list[int], step: list[str]) -> bool:
    """Whether an indented number is the next step, rather than part of a list inside this one."""
    nested = any(_NUMBER.match(line.lstrip()) for line in step[1:])
    return not nested and _value(found) == numbers[-1] + 1


def _outer(step: list[str], margin: int) -> Iterator[tuple[int, str]]:
    """The lines after a step's first that are neither indented under it nor code."""
    fenced = False
    for at, line in enumerate(step):
        fenced ^= line.lstrip().startswith("```")
        if at and not fenced and line[: margin + 1].strip():
            yield at, line.strip()


def _before_heading(
    step: list[str], margin: int, are_headings: bool, is_last: bool
) -> tuple[list[str], str]:
    """A step without the heading of what follows it, and that heading.

    Where the steps `are_headings` themselves, a heading with text under it is part of its step.
    """
    filled = [at for at, line in enumerate(step) if line.strip()]
    content = [at for at in filled if not _HEADING.fullmatch(step[at].strip())]
    code = max((at for at in filled if step[at].lstrip().startswith("```")), default=0)
    for at, line in _outer(step, margin):
        is_heading, is_apart = _HEADING.fullmatch(line), not step[at - 1].strip()
        title = folded(line[:200])
        is_phase = (
            is_apart and not is_last and _SHORT.fullmatch(line) and phrases.PHASE.search(title)
        )
        if not (is_heading or is_phase or _LABEL.fullmatch(line)) or at < code:
            continue
        is_aside = is_last and is_apart and phrases.ASIDE.match(title)
        if at >= max(content[-1:], default=0) or (
            is_aside and (line[0] == "#" or not are_headings)
        ):
            return step[:at], title
        is_title = is_apart and not (title.endswith(":") or phrases.ASIDE.match(title))
        opens_section = line[0] == "#" or is_title or phrases.PHASE.search(title)
        if is_heading and opens_section and not are_headings:
            if any(_BULLET.match(each.lstrip()) for each in step[at:]):
                raise UnreadableError("why_list_within")
            return step[:at], title
    return step, ""


def _paragraphs(step: list[str]) -> list[int]:
    """Where each unindented paragraph after the first line starts."""
    return [at for at in range(2, len(step)) if not step[at - 1].strip() and step[at][:1].strip()]


def _without_closing_remark(step: list[str], earlier: list[list[str]], margin: int) -> list[str]:
    """A remark is known by its words, or by a paragraph or sentence more than other steps have."""
    usual = max((len(_paragraphs(other)) for other in earlier), default=0)
    extra = set(_paragraphs(step)[usual:])
    lists = [
        at for at, line in enumerate(step) if line.lstrip()[:3] == "```" or _BULLET.match(line)
    ]
    if earlier and not any(any(_outer(other, margin)) for other in earlier):
        extra |= {at for at, line in _outer(step, margin) if _SENTENCE.fullmatch(line)}
    end, previous = len(step), 0
    for at, line in _outer(step, margin):
        is_introduced = step[previous].rstrip(" *").endswith((":", "："))
        previous = at
        if is_introduced or _BULLET.match(line):
            continue
        if phrases.REMARK.match(folded(line)) or (at in extra and at > max(lists[-1:], default=0)):
            end = at
            break
    *kept, last = "\n".join(step[:end]).rstrip().split("\n")
    return [*kept, _SIGN_OFF.split(last, maxsplit=1)[0]]


def _value(found: re.Match[str]) -> int:
    if found["circled"]:
        return ord(found["circled"]) - ord("①") + 1
    count = found["worded"] or found["enclosed"] or found["plain"]
    if count.isdigit():
        return int(count)
    tens, ten, units = count.rpartition("十")
    return (max(_DIGITS.find(tens), 1) * 10 if ten else 0) + max(_DIGITS.find(units), 0)


def _json_list(text: str) -> list[str]:
    values, _ = find_json(text)
    steps = values[0] if len(values) == 1 else None
    if isinstance(steps, dict) and list(steps) in (["steps"], ["plan"]):
        (steps,) = steps.values()
    if not (steps and isinstance(steps, list) and all(isinstance(step, str) for step in steps)):
        raise UnreadableError("why_no_list")
    return steps
