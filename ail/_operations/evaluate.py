"""`eval`: scores from 0 to 1."""

import json
import re
from dataclasses import dataclass
from typing import Any

from ail._data.errors import ConfigError, UnreadableError
from ail._data.fencing import fenced
from ail._data.patterns import regex
from ail._data.wording import say
from ail._operations.base import Operation, OperationContext
from ail._operations.decision import ClosedQuery, Reader, decide
from ail._operations.events import Decided, emit
from ail._operations.queries import Answer
from ail._text.conform import NUMERAL, branches, resolve
from ail._text.examples import as_json
from ail._text.prompts import Text, data, instruction, jsonable, render, sections, with_format
from ail._text.reasons import check_reason, given_in, own_words, standing
from ail._text.schema import target_of
from ail._text.scores import read_score
from ail._text.text import folded, half_width, short_answer
from ail._text.typed import read_typed

_SCORE_LINE = regex(
    r"^[\s*\d.-]*([^\W\d][\w ]{0,60}?)\**\s*[:=][\s*]*(\S+?)[,;。*]*[ \r]*$", re.MULTILINE
)
_JSON = regex(r"[{｛].*[}｝]", re.DOTALL)
_SCALE = regex(r"max|out.?of|scale|满分", re.IGNORECASE)


@dataclass(slots=True)
class Scores(ClosedQuery[dict[str, Any]]):
    """How good is the data? The answer has a JSON value for each dimension.

    The instruction is empty where it is itself the one dimension.
    """

    dimensions: dict[str, str]  # what each one means
    schema: dict[str, Any]
    scored: list[str]  # the dimensions that run from 0 to 1
    fields: dict[str, Any]  # the schema of each, as the caller declared it
    reader: Reader[dict[str, Any]]

    @property
    def are_bare(self) -> bool:
        """Whether every dimension is just a number."""
        return all(
            field.get("type") == "number" and len(field.keys() - {"description", "default"}) == 1
            for field in self.fields.values()
        )

    def inputs(self, dimensions: dict[str, str]) -> str:
        return sections(
            content=self.data or '""',
            criterion=self.instruction.text,
            dimensions="\n".join(f"- {name}: {text}" for name, text in dimensions.items()),
        )

    def prompt(self, format: str = "") -> str:
        shape = ", ".join(
            f"{json.dumps(name, ensure_ascii=False)}: "
            + (
                say("score_slot")
                if name in self.scored
                else f"<{json.dumps(field, ensure_ascii=False)}>"
            )
            for name, field in self.fields.items()
        )
        format = format or say("json_format", shape=f"{{{shape}}}")
        return with_format(self.inputs(self.dimensions), format)

    def request_options(self) -> dict[str, Any]:
        bounded = {
            n: f | {"minimum": 0, "maximum": 1} for n, f in self.fields.items() if n in self.scored
        }
        return {"schema": self.schema | {"properties": self.fields | bounded}}

    def read(self, reply: str, wary: bool) -> Answer[dict[str, Any]]:
        return Answer(self.reader(reply, wary))


class Eval(Operation[Any]):
    name = "eval"
    role = "eval_role"

    def __init__(
        self, content: object, criterion: str, type: Any, values: dict[str, object]
    ) -> None:
        self.criterion = instruction("criterion", criterion, values, has_data=True)
        self.content = data(content, self.criterion.attachments)
        self.attachments = self.content.attachments
        self.is_single = type in (None, float)
        described = {}
        if self.is_single:
            type = {"score": float}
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

    def example_answer(self, given: object, answer: object) -> str | None:
        scores = jsonable({"score": answer} if self.is_single else answer)
        if not isinstance(scores, dict) or any(type(scores.get(n)) is str for n in self.scored):
            return None
        try:
            self._check_range(scores, self.fields)
        except UnreadableError:
            return None
        return as_json(scores, self.target, given)

    async def perform(self, context: OperationContext) -> Any:
        built: list[tuple[dict[str, Any], Any]] = []  # so that the type's validators run once

        def read(reply: str, wary: bool) -> dict[str, Any]:
            scores = self._read(reply)
            built.append((scores, self.target.build(scores)))
            return scores

        only = {"score": self.criterion.text or say("eval_task")}
        query = Scores(
            Text("") if self.is_single else self.criterion,
            self.content.text,
            dimensions=only if self.is_single else self.dimensions,
            schema=self.target.as_object,
            scored=self.scored,
            fields=self.fields,
            reader=read,
        )
        answer = await decide(context, query)
        is_built = built and built[-1][0] is answer.value
        result = built[-1][1] if is_built else self.target.build(answer.value)
        result = result["score"] if self.is_single else result
        emit(Decided(self.name, query, answer, result))
        if context.conversation.records:
            context.record_note(query.inputs(query.dimensions), fenced(render(result)))
        return result

    def _read(self, reply: str) -> dict[str, Any]:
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
                raise UnreadableError("why_not_all_scores")
            scores = self.target.as_data.build(dict(lines))
        for words in (_JSON.sub("", short_answer(reply)), *remarks):
            check_reason(own_words(folded(words)), False)
        if missing := [name for name in self.scored if name not in scores]:
            raise UnreadableError("why_no_score", name=missing[0])
        scales = [
            str(top) for n, top in scores.items() if n not in self.fields and _SCALE.search(n)
        ]
        if any(abs(float(number)) > 1 for number in NUMERAL.findall(" ".join(scales))):
            raise UnreadableError("why_scale")
        self._check_range(scores, self.fields)
        return scores

    def _check_range(self, scores: dict[str, Any], fields: dict[str, Any]) -> None:
        root = self.target.schema
        for name in scores.keys() & fields.keys():
            score = scores[name]
            if isinstance(score, dict):
                for option in branches(resolve(fields[name], root), root):
                    self._check_range(score, option.get("properties", {}))
            elif _is_score(fields[name]) and NUMERAL.fullmatch(str(score)):
                if not 0 <= float(score) <= 1:
                    raise UnreadableError("why_off_scale", name=name, score=score)

    def _from_json(self, reply: str) -> dict[str, Any]:
        try:
            scores: dict[str, Any] = read_typed(reply, self.target.as_data)
        except UnreadableError:
            if not self.is_single:
                raise
            # The one score, under a name of the model's choosing.
            scores = {"score": read_typed(reply, target_of(float))}
        return scores


def _is_score(field: dict[str, Any]) -> bool:
    """A number that declares no range of its own."""
    return any(
        each.get("type") in ("number", "integer")
        and not each.keys() & {"maximum", "exclusiveMaximum", "enum"}
        for each in field.get("anyOf", [field])
    )
