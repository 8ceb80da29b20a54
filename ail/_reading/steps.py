"""Reads a list of steps."""

import re

from ail._errors import UnreadableError
from ail._patterns import regex
from ail._reading.loose_json import find_json
from ail._reading.text import DECLINING, folded, refuse_echo, without_reasoning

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
_ABOUT_ITSELF = regex(r"i\b|sorry|unfortunately|我|很?抱歉|对不起")
_RULE = regex(r"(?:-{3,}|\*{3,}|_{3,})\s*")
_BULLET = regex(r"[-*+–]\s+|[•·●▪]\s*")


def read_steps(reply: str) -> list[str]:
    """The steps in order. Lines under a step stay with it; prose around the list is dropped."""
    text = without_reasoning(reply).removeprefix("\ufeff").strip("\r\n")
    refuse_echo(text)
    lines = text.splitlines()
    if len(lines) > 20 * MAX_STEPS:
        raise UnreadableError(f"it has more than {20 * MAX_STEPS} lines")
    if lines and _ABOUT_ITSELF.match(opening := folded(lines[0])) and DECLINING.search(opening):
        raise UnreadableError("it is not a plan")
    fences = [index for index, line in enumerate(lines) if line.startswith("```")]
    if len(fences) == 2 and not any(_NUMBER.match(line.lstrip()) for line in lines[: fences[0]]):
        lines = [line if index not in fences else "" for index, line in enumerate(lines)]
    numbered = _spaced(_split_inline(lines))
    steps = _marked(numbered, _NUMBER) or _marked(lines, _BULLET) or _json_list(text)
    if not all(steps):
        raise UnreadableError("one of its steps is empty")
    if len(steps) > MAX_STEPS:
        raise UnreadableError(f"it has more than {MAX_STEPS} steps")
    return steps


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
    margin, fenced = 0, False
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
                raise UnreadableError("it must be one numbered list, with no other list before it")
            if steps and steps[-1][1:]:
                steps[-1] = _without_next_heading(steps[-1])
            margin = margin if steps else indent
            opened = "**" if found.groupdict().get("bold") and not found["unbold"] else ""
            steps.append([opened + body[found.end() :]])
            numbers.append(_value(found) if marker is _NUMBER else len(steps))
        elif steps:
            steps[-1].append("" if not fenced and _RULE.fullmatch(line) else line)
        elif marker is _NUMBER and bullet_margin is None and _BULLET.match(body):
            bullet_margin = indent
    in_order = numbers == list(range(numbers[0], numbers[0] + len(numbers))) if numbers else True
    if numbers and (numbers[0] > 1 or not (in_order or set(numbers) == {1})):
        raise UnreadableError("its steps are not numbered 1, 2, 3 and so on")
    if steps:
        steps[-1] = _without_closing_remark(steps[-1], steps[:-1])
    return ["\n".join(step).strip() for step in steps]


def _continues(found: re.Match[str], numbers: list[int], step: list[str]) -> bool:
    """Whether an indented number is the next step, rather than part of a list inside this one."""
    nested = any(_NUMBER.match(line.lstrip()) for line in step[1:])
    return not nested and _value(found) == numbers[-1] + 1


def _without_next_heading(step: list[str]) -> list[str]:
    last = max(index for index, line in enumerate(step) if line.strip() or not index)
    return step[:last] if last and re.match(r"#{1,6} ", step[last]) else step


def _paragraphs(step: list[str]) -> list[int]:
    """Where each unindented paragraph after the first line starts."""
    return [at for at in range(2, len(step)) if not step[at - 1].strip() and step[at][:1].strip()]


def _without_closing_remark(step: list[str], earlier: list[list[str]]) -> list[str]:
    """A last paragraph is a remark if no other step has as many, and nothing introduces it."""
    starts = _paragraphs(step)
    if not starts or any(len(_paragraphs(other)) >= len(starts) for other in earlier):
        return step
    kept, rest = step[: starts[-1]], step[starts[-1] :]
    is_introduced = "\n".join(kept).rstrip(" *\n").endswith((":", "："))
    has_content = any(line.lstrip().startswith("```") or _BULLET.match(line) for line in rest)
    return step if is_introduced or has_content else kept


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
        raise UnreadableError("it is not a numbered list")
    return steps
