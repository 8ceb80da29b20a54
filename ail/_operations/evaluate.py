"""`eval`: scores from 0 to 1."""

import json
import re
from functools import partial
from statistics import fmean
from typing import Any

from ail._concurrency.execution import gather
from ail._data.errors import ConfigError, UnreadableError
from ail._data.fencing import fenced
from ail._data.patterns import regex
from ail._operations.base import Operation, OperationContext
from ail._operations.claims import Claim
from ail._operations.decision import samples, weigh_labels
from ail._operations.evidence import weigh_claim
from ail._text.conform import NUMERAL, branches, resolve
from ail._text.prompts import data, instruction, render, sections
from ail._text.reasons import check_reason, given_in, own_words, standing
from ail._text.schema import target_of
from ail._text.scores import read_score
from ail._text.text import folded, half_width, short_answer
from ail._text.typed import read_typed

GRADES = "01234"
GRADE_FORMAT = "Reply with only one digit, from 0 (not at all) to 4 (completely)."
_SENTENCE = regex(r"^(?:It|The|This) |[.?!。？！]$")
_SCORE_LINE = regex(
    r"^[\s*\d.-]*([^\W\d][\w ]{0,60}?)\**\s*[:=][\s*]*(\S+?)[,;。*]*[ \r]*$", re.MULTILINE
)
_JSON = regex(r"[{｛].*[}｝]", re.DOTALL)
_SCALE = regex(r"max|out.?of|scale|满分", re.IGNORECASE)


class Eval(Operation[Any]):
    name = "eval"
    role = "You are an objective evaluator. Score from 0.0 to 1.0."

    def __init__(
        self, content: object, criterion: str, type: Any, values: dict[str, object]
    ) -> None:
        self.criterion = instruction("criterion", criterion, values)
        self.content = data(content, self.criterion.attachments)
        self.attachments = self.content.attachments
        self.is_single = type in (None, float)
        described = {}
        if self.is_single:
            type = {"score": self.criterion.text or "overall quality"}
        if isinstance(type, dict):  # a string in place of a type describes the dimension
            described = {name: text for name, text in type.items() if isinstance(text, str)}
            type = type | dict.fromkeys(described, float)
        self.target = target_of(type)
        self.fields = resolve(self.target.schema, self.target.schema).get("properties", {})
        if not self.fields:
            raise ConfigError('The `type` of eval needs fields, as in {"relevance": float}.')
        self.dimensions: dict[str, str] = {
            name: described.get(name) or field.get("description") or name.replace("_", " ")
            for name, field in self.fields.items()
        }
        self.scored = [name for name, field in self.fields.items() if _is_score(field)]

    def _inputs(self, dimensions: dict[str, str]) -> str:
        return sections(
            ("Content", self.content.text or '""'),
            ("Criterion", "" if self.is_single else self.criterion.text),
            ("Dimensions", "\n".join(f"- {name}: {text}" for name, text in dimensions.items())),
        )

    async def perform(self, context: OperationContext) -> Any:
        scores = None
        if context.supports("logprobs") and all(
            f.get("type") == "number" and len(f.keys() - {"description", "default"}) == 1
            for f in self.fields.values()
        ):
            scores = await self._expected(context)
        result = self.target.build(scores) if scores else await self._written(context)
        result = result["score"] if self.is_single else result
        if context.conversation.records:
            context.record_note(self._inputs(self.dimensions), fenced(render(result)))
        return result

    async def _expected(self, context: OperationContext) -> dict[str, float] | None:
        first, *others = self.dimensions
        # The first dimension goes alone, to find out whether the server gives probabilities.
        scores = [await self._expected_score(context, first)]
        if others and scores[0] is not None:
            scores += await gather(
                [partial(self._expected_score, context, name) for name in others]
            )
        known = [score for score in scores if score is not None]
        return (
            dict(zip(self.dimensions, known, strict=True))
            if len(known) == len(self.dimensions)
            else None
        )

    async def _expected_score(self, context: OperationContext, name: str) -> float | None:
        frame = f"{self._inputs({name: self.dimensions[name]})}\n[Output Format]\n{GRADE_FORMAT}"
        grades = await weigh_labels(context, frame, GRADES, role="You are an objective evaluator.")
        is_grade = grades.on_format and _is_plain_grade(folded(grades.reply.text))
        if is_grade and (max(grades.probabilities) >= 0.5 or not context.supports("scoring")):
            return round(
                sum(g * p for g, p in enumerate(grades.probabilities)) / (len(GRADES) - 1), 4
            )
        if self.attachments or not context.supports("scoring"):
            return None
        about = "" if self.is_single else self.criterion.text
        quality = self.dimensions[name]
        claim = quality if _SENTENCE.search(quality) else f"The text shows {quality}."
        claim = f"{claim} {about}".strip()
        return round(await weigh_claim(context, Claim(claim, self.content.text)), 4)

    async def _written(self, context: OperationContext) -> Any:
        shape = ", ".join(
            f"{json.dumps(name, ensure_ascii=False)}: "
            + (
                "<score from 0.0 to 1.0>"
                if name in self.scored
                else f"<{json.dumps(field, ensure_ascii=False)}>"
            )
            for name, field in self.fields.items()
        )
        frame = f"{self._inputs(self.dimensions)}\n[Output Format]\nReturn only JSON: {{{shape}}}"
        bounded = {
            n: f | {"minimum": 0, "maximum": 1} for n, f in self.fields.items() if n in self.scored
        }
        schema = self.target.as_object | {"properties": self.fields | bounded}
        readings = await samples(context, frame, self._read, schema=schema)
        if len(readings) == 1:
            return readings[0][1]
        rows = [scores for scores, _ in readings]
        means = {
            name: fmean(float(row[name]) for row in rows)
            for name in self.scored
            if self.fields[name].get("type") == "number"
        }
        return self.target.build(rows[0] | means)

    def _read(self, reply: str, wary: bool) -> tuple[dict[str, Any], Any]:
        """The scores as JSON data, and as the caller's type."""
        remarks = []
        if "{" in reply or "｛" in reply:
            scores = self._from_json(reply)
            remarks = given_in({n: item for n, item in scores.items() if n not in self.fields})
        elif self.is_single:
            scores = {"score": read_score(reply)}
        else:
            text = half_width(short_answer(reply))
            lines = set(_SCORE_LINE.findall(text))
            if (
                not lines
                or len(lines) != len(dict(lines))
                or standing(text.lower()) != text.lower()
            ):
                raise UnreadableError("it must give one score for each dimension, as JSON")
            scores = self.target.as_data.build(dict(lines))
        for words in (_JSON.sub("", short_answer(reply)), *remarks):
            check_reason(own_words(folded(words)), False)
        if missing := [name for name in self.scored if name not in scores]:
            raise UnreadableError(f"it gives no score for `{missing[0]}`")
        scales = [
            str(top) for n, top in scores.items() if n not in self.fields and _SCALE.search(n)
        ]
        if any(abs(float(number)) > 1 for number in NUMERAL.findall(" ".join(scales))):
            raise UnreadableError("scores run from 0.0 to 1.0")
        self._check_range(scores, self.fields)
        return scores, self.target.build(scores)

    def _check_range(self, scores: dict[str, Any], fields: dict[str, Any]) -> None:
        root = self.target.schema
        for name in scores.keys() & fields.keys():
            score = scores[name]
            if isinstance(score, dict):
                for option in branches(resolve(fields[name], root), root):
                    self._check_range(score, option.get("properties", {}))
            elif _is_score(fields[name]) and NUMERAL.fullmatch(str(score)):
                if not 0 <= float(score) <= 1:
                    raise UnreadableError(f"`{name}` is {score}, and scores run from 0.0 to 1.0")

    def _from_json(self, reply: str) -> dict[str, Any]:
        try:
            scores: dict[str, Any] = read_typed(reply, self.target.as_data)
        except UnreadableError:
            if not self.is_single:
                raise
            # The one score, under a name of the model's choosing.
            scores = {"score": read_typed(reply, target_of(float))}
        return scores


def _is_plain_grade(text: str) -> bool:
    """The digit may be only the start of "0.9" or "4/10", or of a reply that takes it back."""
    try:
        check_reason(own_words(text), True)
    except UnreadableError:
        return False
    return len(re.findall(r"\d", text)) < 2


def _is_score(field: dict[str, Any]) -> bool:
    """A number that declares no range of its own."""
    return any(
        each.get("type") in ("number", "integer")
        and not each.keys() & {"maximum", "exclusiveMaximum", "enum"}
        for each in field.get("anyOf", [field])
    )
