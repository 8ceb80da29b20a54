"""What travels between an operation and an agent. All of it is plain, serialisable data."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from ail._data.errors import ConfigError
from ail._data.fencing import fenced
from ail._data.wording import IN_FORCE, Frames

Role = Literal["system", "user", "assistant", "tool", "note", "background", "summary"]
Finish = Literal["stop", "length", "refusal"]
JSONSchema = dict[str, Any]
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
LINKED_IMAGE = "image/*"  # the media type of an image that is given by its URL
RE_ASK = "re-ask"  # as `tool_call_id`, it marks an unusable reply and what was said to that

_ASIDES = ("note", "background", "summary")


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


class ClosedQuestion(NamedTuple):
    """What a decision endpoint is asked about the messages. A score's `options` are its levels.

    `subject` and a choice's options are the caller's words, which the last turn has too.
    """

    kind: Literal["yes_or_no", "choice", "score"]
    text: str
    subject: str = ""
    options: tuple[str, ...] = ("yes", "no")
    descriptions: tuple[str, ...] = ()  # one for each option of a choice or a score


class Attachment:
    """An image or a PDF. `data` is its bytes in base64 or, if it `is_url`, an image's address."""

    __slots__ = ("data", "media_type")

    def __init__(self, media_type: str, data: str) -> None:
        self.media_type, self.data = media_type, data

    @property
    def is_url(self) -> bool:
        return self.media_type == LINKED_IMAGE

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attachment) and self.data == other.data

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        if self.is_url:  # the rest of it may be a secret
            return f"<image at {urlsplit(self.data).hostname}>"
        return f"<{self.media_type}, {len(self.data) * 3 // 4} bytes>"

    def __format__(self, specification: str) -> str:
        raise ConfigError(
            'An f-string cannot hold a file. Use a placeholder: "... {photo}", photo=photo.'
        )


class Run(NamedTuple):
    """An unfinished durable run. `started` is a `time.time()`, and `running` says if it is live."""

    id: str
    skill: str
    user: str | None
    conversation: str | None
    name: str | None
    started: float
    running: bool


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
    """Tokens that were used. Each field after the first two is a part of one of them.

    Of the input, `cached_tokens` were read from the provider's cache and `cache_write_tokens`
    written to it, `hour_write_tokens` of those for an hour. `thinking_tokens` are of the output.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    thinking_tokens: int = 0
    hour_write_tokens: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Generation(NamedTuple):
    """How a reply is to be written. None leaves an option to the agent."""

    temperature: float | None = None
    max_tokens: int | None = None
    effort: str | None = None

    def chosen(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def checked(self) -> "Generation":
        """Itself, or ConfigError for a value that no model takes."""
        temperature, max_tokens, effort = self
        is_number = isinstance(temperature, int | float) and not isinstance(temperature, bool)
        if temperature is not None and not (is_number and 0 <= temperature <= 2):
            raise ConfigError(f"`temperature` must be a number from 0 to 2, not {temperature!r}.")
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
            raise ConfigError(f"`max_tokens` must be a whole number from 1 up, not {max_tokens!r}.")
        if effort is not None and str(effort).strip().lower() not in EFFORTS:
            raise ConfigError(f"`effort` must be one of {', '.join(EFFORTS)}, not {effort!r}.")
        return self._replace(effort=effort and effort.strip().lower())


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
    order, and `among` all those of the operation, which may take several requests. `sample`
    asks for a random reply rather than the likeliest. `generation` is what the context has chosen,
    and `max_tokens` a limit that AIL sets for a brief reply of its own. A request with `questions`
    wants no text, but `Reply.logprobs` for the options of each in turn.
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
    draw: int = field(default=0, repr=False, compare=False)  # numbers equal samples
    max_tokens: int | None = None
    has_user: bool = False
    is_reworded: bool = field(default=False, repr=False, compare=False)  # since format 1
    generation: Generation = Generation()  # noqa: RUF009
    features: frozenset[str] = frozenset()  # those of the agent that it was built for
    checkpoint: Checkpoint | None = field(default=None, repr=False, compare=False)
    among: Sequence[str] = field(default=(), repr=False, compare=False)
    frames: Frames = field(default_factory=IN_FORCE.get, repr=False, compare=False)
    questions: tuple[ClosedQuestion, ...] = ()

    @property
    def messages(self) -> list[Message]:
        """The whole chat, with only the roles system, user, assistant and tool."""
        has_tools = bool(self.tools) or "tools" in self.features
        chat = as_chat(self.history + self.turns, self.frames, has_tools)
        return [Message("system", self.system), *chat]

    def map_text(self, change: Callable[[str], str]) -> "Request":
        """A copy with `change` applied to the system text, the turns, choices and questions."""

        def in_json(data: Any) -> Any:
            if isinstance(data, dict):
                return {change(name): in_json(value) for name, value in data.items()}
            if isinstance(data, list):
                return list(map(in_json, data))
            if type(data) in (int, float) and (new := change(str(data))) != str(data):
                return new
            return change(data) if isinstance(data, str) else data

        def in_call(call: ToolCall) -> ToolCall:
            try:
                old = json.loads(call.arguments)
            except ValueError:
                return call._replace(arguments=change(call.arguments))
            new = json.dumps(in_json(old), ensure_ascii=False)
            return call if json.loads(new) == old else call._replace(arguments=new)

        def in_message(old: Message) -> Message:
            calls = tuple(map(in_call, old.tool_calls))
            new = old._replace(content=change(old.content), tool_calls=calls)
            return old if new == old else new._replace(native=None)  # that has the old text

        def in_question(old: ClosedQuestion) -> ClosedQuestion:
            listed = tuple(map(change, old.options)), tuple(map(change, old.descriptions))
            return ClosedQuestion(old.kind, change(old.text), change(old.subject), *listed)

        return replace(
            self,
            system=change(self.system),
            turns=tuple(map(in_message, self.turns)),
            history=tuple(map(in_message, self.history)),
            choices=tuple(map(change, self.choices)) if self.prefill is not None else self.choices,
            items=tuple(map(change, self.items)),
            questions=tuple(map(in_question, self.questions)),
        )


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
    from_cache: bool = field(default=False, repr=False, compare=False)


def is_label(reply: Reply) -> bool:
    """Whether its first token is at least as likely to be one of the request's choices as not."""
    return sum(map(math.exp, reply.logprobs)) >= 0.5


def request_to_data(request: Request) -> dict[str, Any]:
    """What identifies a request, as JSON data. Journals and cassettes depend on this form."""
    messages = [
        [
            m.role,
            m.content,
            *([_digest(f) for f in m.attachments]),
            *([c.name, c.arguments] for c in m.tool_calls),
        ]
        for m in request.messages
    ]
    options = {
        "model": request.model,
        "schema": request.schema,
        "tools": [list(t) for t in request.tools],
        "choices": list(request.choices),
        "questions": [list(q) for q in request.questions],
        "prefill": request.prefill,
        "generation": request.generation.chosen(),
    }
    return {"operation": request.operation, "messages": messages} | {
        k: v for k, v in options.items() if v
    }


def _digest(file: Attachment) -> str:
    import hashlib

    return f"{file.media_type} {hashlib.sha256(file.data.encode()).hexdigest()}"


def reply_to_data(reply: Reply) -> dict[str, Any]:
    names = ("text", "finish", "tool_calls", "logprobs", "usage", "model", "native")
    return {name: value for name in names if (value := getattr(reply, name))}


def reply_from_data(data: dict[str, Any]) -> Reply:
    calls = tuple(ToolCall(*call) for call in data.get("tool_calls", ()))
    usage = Usage(*data["usage"]) if "usage" in data else None
    logprobs = tuple(data.get("logprobs", ()))
    return replace(Reply(**data), tool_calls=calls, logprobs=logprobs, usage=usage)


def estimate_tokens(text: str) -> int:
    """About four ASCII characters to a token, and one token for each other character."""
    wide = 0 if text.isascii() else len(text) - len(text.encode("ascii", "ignore"))
    return wide + (len(text) - wide + 3) // 4


def as_chat(entries: tuple[Message, ...], frames: Frames, has_tools: bool = True) -> list[Message]:
    """Fold notes, background and summaries into the user turn that follows them.

    For a model without native tools, calls and their results are written as text.
    """
    chat: list[Message] = []
    waiting: list[Message] = []
    for entry in entries if has_tools else _without_tool_turns(entries, frames):
        if entry.role in _ASIDES:
            waiting.append(entry)
        elif (waiting or entry.attachments) and entry.role == "user":
            parts: list[str] = []
            files: tuple[Attachment, ...] = ()
            for each in (*waiting, entry):
                text = entry.content if each is entry else _section(each, frames)
                parts.append(frames.files_named(text, len(files)) if each.attachments else text)
                files += each.attachments
            chat.append(Message("user", "\n\n".join(parts), files))
            waiting = []
        elif entry.attachments and entry.role == "tool":  # numbered through their round
            results = takewhile(lambda each: each.role == "tool", reversed(chat))
            earlier = sum(len(each.attachments) for each in results)
            chat.append(entry._replace(content=frames.files_named(entry.content, earlier)))
        else:
            chat.append(entry)
    return chat


def _without_tool_turns(entries: tuple[Message, ...], frames: Frames) -> Sequence[Message]:
    """Each task's rounds as a note before it. A model would copy calls from its own turns."""
    if not any(entry.tool_calls for entry in entries):
        return entries
    kept: list[Message] = []
    for is_round, group in groupby(
        entries, lambda each: each.role == "tool" or bool(each.tool_calls)
    ):
        turns = list(group)
        if not is_round:
            # A task that was left without an answer is no turn, or two users' turns would meet.
            if kept and kept[-1].role == "user" and turns[0].role != "assistant":
                kept[-1] = kept[-1]._replace(
                    role="note", content=frames.sections(task=fenced(kept[-1].content))
                )
            kept += turns
        else:
            files = tuple(file for turn in turns for file in turn.attachments)
            note = Message("note", frames.sections(tool_calls=calls_in_words(turns, frames)), files)
            kept.insert(len(kept) - bool(kept and kept[-1].role == "user"), note)
    return kept


def calls_in_words(turns: Sequence[Message], frames: Frames) -> str:
    """A line for each call in these turns, with its result."""
    calls: dict[str, str] = {}
    lines = []
    for turn in turns:
        calls |= {call.id: f"{call.name}({call.arguments})" for call in turn.tool_calls}
        if turn.role == "tool":
            call = calls.get(turn.tool_call_id, "")
            lines.append(fenced(frames.say("tool_returned", call=call, output=turn.content)))
    return "\n".join(lines)


def _section(entry: Message, frames: Frames) -> str:
    # A note is made of sections whose values are fenced already.
    body = entry.content if entry.role == "note" else fenced(entry.content)
    return f"{frames.header(entry.role)}\n{body}"
