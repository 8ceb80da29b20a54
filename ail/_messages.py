"""What travels between an operation and an agent. All of it is plain, serialisable data."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ail._fencing import fenced

Role = Literal["system", "user", "assistant", "tool", "note", "background", "summary"]
Finish = Literal["stop", "length", "refusal"]
JSONSchema = dict[str, Any]

_HEADINGS = {
    "note": "[Note]",
    "background": "[Background]",
    "summary": "[Summary of the conversation so far]",
}


class ToolCall(NamedTuple):
    """A model's request to run a tool. `arguments` is the JSON text that it wrote."""

    id: str
    name: str
    arguments: str


class ToolSpec(NamedTuple):
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: JSONSchema


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF, with its bytes in base64."""

    media_type: str
    data: str = field(repr=False)


class Message(NamedTuple):
    """One entry of a transcript or a request.

    A transcript also holds a `note` for each decision or extraction, `background` for what was
    remembered, and a `summary` of what was compacted. These reach the model inside user turns.
    `native` is the provider's own form of an assistant turn, which some must be sent again.
    """

    role: Role
    content: str
    attachments: tuple[Attachment, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    native: dict[str, Any] | None = None


class Usage(NamedTuple):
    """Tokens of one call. `cached_tokens` is the part of `input_tokens` read from a cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Checkpoint(NamedTuple):
    """A stateful agent's own snapshot, and the start of a transcript that it stands for.

    It is only a cache, and is never stored: without it the transcript is replayed.
    """

    agent: object
    system: str | None
    covers: tuple[Message, ...]
    snapshot: object

    def fits(self, history: tuple[Message, ...]) -> bool:
        return history[: len(self.covers)] == self.covers


@dataclass(slots=True)
class Request:
    """One call to a model. Agents read `messages`, and the options for features they support.

    `choices` are the possible replies to a decision; an agent that can should fill in
    `Reply.logprobs` for them. `items` are the options or documents that the prompt lists, in its
    order. `sample` asks for a random reply rather than the likeliest.
    """

    operation: str
    system: str
    turns: tuple[Message, ...]
    history: tuple[Message, ...] = ()
    model: str = ""
    schema: JSONSchema | None = None
    tools: tuple[ToolSpec, ...] = ()
    choices: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    prefill: str | None = None
    sample: bool = False
    max_tokens: int | None = None
    checkpoint: Checkpoint | None = field(default=None, repr=False, compare=False)

    @property
    def messages(self) -> list[Message]:
        """The whole chat, with only the roles system, user, assistant and tool."""
        return [Message("system", self.system), *as_chat(self.history + self.turns)]


@dataclass(slots=True)
class Reply:
    """A model's answer. `logprobs` has one log-probability for each of the request's choices."""

    text: str = ""
    finish: Finish = "stop"
    tool_calls: tuple[ToolCall, ...] = ()
    logprobs: tuple[float, ...] = ()
    usage: Usage | None = None
    model: str = ""
    native: dict[str, Any] | None = None
    checkpoint: Checkpoint | None = field(default=None, repr=False, compare=False)


def as_chat(entries: tuple[Message, ...]) -> list[Message]:
    """Fold notes, background and summaries into the user turn that follows them."""
    chat: list[Message] = []
    waiting: list[Message] = []
    for entry in entries:
        if entry.role in _HEADINGS:
            waiting.append(entry)
        elif waiting and entry.role == "user":
            parts = [_section(each) for each in waiting]
            files = tuple(file for each in (*waiting, entry) for file in each.attachments)
            chat.append(Message("user", "\n\n".join([*parts, entry.content]), files))
            waiting = []
        else:
            chat.append(entry)
    return chat


def _section(entry: Message) -> str:
    # A note is made of sections whose values are fenced already.
    body = entry.content if entry.role == "note" else fenced(entry.content)
    return f"{_HEADINGS[entry.role]}\n{body}"
