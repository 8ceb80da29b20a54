"""Where in a program a question is asked. It is known by its words, never by a line number."""

import re
from typing import Any, NamedTuple

from ail._data.codec import fingerprint
from ail._data.wording import say
from ail._operations.ask import Writing
from ail._operations.base import OperationContext
from ail._operations.decision import YesOrNo
from ail._operations.evaluate import Scores
from ail._operations.extract import Extraction
from ail._operations.pick import Choice
from ail._operations.queries import Answer, Query
from ail._text.conform import Source
from ail._text.prompts import Text, jsonable

Input = str | dict[str, str]
VARIES = "several"  # in place of a setting that differs from input to input


class Example(NamedTuple):
    """`answer` is JSON data: an option's text, a bool, a score, or what was extracted or said."""

    input: Input
    answer: Any

    @property
    def text(self) -> str:
        return text_of(self.input)


def text_of(given: Input) -> str:
    return given if isinstance(given, str) else "\n".join(given.values())


class Place(NamedTuple):
    """`options` are those of a pick in any order, the dimensions of an eval, or a type's schema."""

    verb: str
    template: str
    options: tuple[str, ...]

    @property
    def file_name(self) -> str:
        words = re.findall("[a-z0-9]+", self.template[:200].lower())[:5]
        return (
            "-".join([self.verb, *(word[:20] for word in words), fingerprint(self)[:10]]) + ".json"
        )

    @property
    def decides(self) -> bool:
        """Whether its answers are a few classes."""
        return self.verb in ("judge", "validate", "pick") or (
            self.verb == "eval" and len(self.options) == 1
        )


def place_of(context: OperationContext, query: Query[Any]) -> tuple[Place, Input] | None:
    """A query's place and its data. None for a step of another operation, or one with files."""
    operation = context.operation
    said: Text = getattr(operation, "criterion", query.instruction)
    if isinstance(query, Choice):
        options = None if query.is_window else tuple(sorted(set(query.options)))
    elif isinstance(query, Scores):
        options = tuple(query.dimensions)
    elif isinstance(query, Extraction):
        options = None if getattr(operation, "is_part", False) else (query.target.text,)
    else:
        options = () if isinstance(query, YesOrNo | Writing) else None
    if options is None or operation.attachments or said.template == say("small_which_tool"):
        return None
    values = {**said.values, **({"content": query.data} if query.data else {})}
    given = next(iter(values.values()), "") if len(values) < 2 else values
    return Place(operation.name, said.template or said.text, options), given


def setting_of(context: OperationContext, query: Query[Any], embedder: str) -> str:
    """A name for all else that a fit or a guarantee holds for."""
    settings = context.conversation.settings
    agent, frames = settings.agent, settings.frames
    history = [(message.role, message.content) for message in context.history]
    return fingerprint(
        [agent._identity(), agent._makeup(), settings.model, settings.generation, settings.votes],
        [settings.system or "", history or False, jsonable(settings.examples, [])],
        [frames.changes, embedder],
        sorted(query.entries) if isinstance(query, Choice) else [],
        query.fields if isinstance(query, Scores) else {},
        query.dimensions if isinstance(query, Scores) and len(query.dimensions) > 1 else {},
    )


def stored(query: Query[Any], value: Any) -> Any:
    """An answer's value as an example holds it."""
    if isinstance(query, Choice):
        return query.options[value]
    if isinstance(query, Scores) and len(query.dimensions) == 1:
        return float(value[next(iter(query.dimensions))])
    return jsonable(value, [])


def answer_of(query: Query[Any], held: Any) -> Answer[Any]:
    """The answer that an example's stands for."""
    if isinstance(query, Choice):
        return Answer(query.options.index(held))
    if isinstance(query, Scores) and not isinstance(held, dict):
        return Answer(dict.fromkeys(query.dimensions, held))
    if isinstance(query, Extraction):
        return Answer(query.target.build(held, Source(query.data, query.document)))
    return Answer(held, None, "")
