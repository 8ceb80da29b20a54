"""What all operations share: building requests, asking again, and noting what to record."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

from ail._calls.cache.layer import Served
from ail._calls.chain import call_model
from ail._calls.tracing.spans import ActiveSpan, is_watched
from ail._conversation.conversation import Conversation
from ail._conversation.draft import Draft
from ail._data.errors import (
    AgentError,
    ContextOverflowError,
    ParseError,
    UnreadableError,
    ValidationError,
)
from ail._data.messages import RE_ASK, Attachment, Checkpoint, Message, Reply, Request
from ail._data.wording import IN_FORCE, say
from ail._scope import Path, Position, ScopeChange, scope
from ail._text.examples import with_examples
from ail._text.prompts import sections
from ail.agents._base import Emit

T = TypeVar("T")

RE_ASKS = 2
QUOTED_CHARS = 2_000
_MORE_ROOM = " Raise `max_tokens`, which includes thinking, or lower `effort`."


class Operation(Generic[T]):
    """One call of a verb. Its arguments are checked and rendered when it is made."""

    name: ClassVar[str]
    role: ClassVar[str]  # here and below, a role is the name of its frame
    attachments: tuple[Attachment, ...] = ()
    # The prompt of an operation that writes content, by which `retry` knows it again.
    prompt: str | None = None
    labels: Sequence[str] = ()  # the options or items, where it has any
    is_reworded = False  # whether format 1 journalled its requests in other words

    async def perform(self, context: "OperationContext") -> T:
        raise NotImplementedError

    def example_answer(self, given: object, answer: object) -> str | None:
        """An example's answer as a model would write it, or None if this could not give it."""
        return None

    def check_cut_off(self, reply: Reply) -> None:
        """Raise if asking for a briefer reply is no remedy for this one, which was cut off."""


class OperationContext:
    """One operation's view of a conversation. Nothing is recorded until the operation succeeds."""

    def __init__(self, conversation: Conversation, operation: Operation[Any]) -> None:
        self.conversation = conversation
        self.operation = operation
        self.history = conversation.history
        self.checkpoint = conversation.state.checkpoint
        self._features_then: frozenset[str] | None = None
        self.advice = ""
        # A strategy may replace these before it declines. Later requests then show its own.
        self.examples: Sequence[tuple[Any, Any]] = conversation.settings.examples
        self.notes: dict[str, Any] = {}  # what strategies keep until the operation ends
        self.make_room: Callable[[], Awaitable[Conversation | None]] | None = None
        self.draft: Draft | None = None  # what will be recorded, if anything is
        self.re_asks: tuple[Message, ...] = ()  # the turns that the last `read` added
        self.entries: tuple[Message, ...] = ()
        self.reached: Checkpoint | None = None

    async def perform(self, path: Path | None) -> Any:
        """Perform the operation, as one span, with its calls numbered beneath `path`."""
        if (frames := self.conversation.settings.frames) is not IN_FORCE.get():
            with frames.in_force():
                return await self.perform(path)
        settings = self.conversation.settings
        if path is None and settings.cache is None and not is_watched():
            return await self.operation.perform(self)
        agent, journal, served = settings.agent, scope().journal, Served()
        place = {} if path is None else {"position": Position(path)}
        change = ScopeChange(served=(*scope().served, served), **place)
        try:
            self._features_then = journal.features_then(agent._identity) if journal else None
            with ActiveSpan("operation", self.operation.name, provider=agent.provider) as span:
                return span.returning(await self.operation.perform(self))
        except (ParseError, ValidationError) as error:
            if journal is not None and path is not None:
                journal.blame(error, path)
            if isinstance(error, ParseError):
                served.forget()
            elif settings.cache and isinstance(error.content, str) and scope().attempt is None:
                settings.cache.reject(settings.user, error.content)
            raise
        finally:
            change.undo()

    @property
    def features(self) -> frozenset[str]:
        if self._features_then is not None:
            return self._features_then
        settings = self.conversation.settings
        features = settings.agent._features_for(settings.model)
        effort = settings.generation.effort
        # The first token of a model that thinks is no answer, and a decision endpoint cannot think.
        if effort not in (None, "none"):
            return features - {"logprobs", "scoring", "decisions"}
        thinks = effort is None and "thinking" in features
        return features - {"logprobs", "scoring"} if thinks else features

    def supports(self, feature: str) -> bool:
        return feature in self.features

    def on_behalf_of(self, operation: Operation[Any]) -> "OperationContext":
        """A turn for an operation that is one step of this one. It has no examples."""
        context = OperationContext(self.conversation, operation)
        context.history, context.checkpoint = self.history, self.checkpoint
        context._features_then, context.examples = self._features_then, ()
        return context

    def fitting_examples(self) -> list[tuple[Any, str]]:
        """The examples whose answers could be this operation's, with those as it writes them."""
        write = self.operation.example_answer
        pairs = [(given, write(given, answer)) for given, answer in self.examples]
        return [(given, answer) for given, answer in pairs if answer is not None]

    def opening(self, content: str, role: str = "") -> Message:
        """The user turn. In a context the system text is fixed, so the role line goes here."""
        if (
            self.conversation.settings.system is not None
            and (role or self.operation.role) != "ask_role"
        ):
            content = f"{say(role or self.operation.role)}\n{content}"
        return Message("user", content, self.operation.attachments)

    def request(
        self, content: str, role: str = "", form: Callable[[str], str | None] = str, **options: Any
    ) -> Request:
        """`form` respells an example's answer for this request. None leaves the example out."""
        settings = self.conversation.settings
        in_context = settings.system is not None
        if self.examples:
            content = with_examples(content, [(i, form(a)) for i, a in self.fitting_examples()])
        if self.advice:
            content = f"{content}\n\n{self.advice}"
        return Request(
            self.operation.name,
            settings.system or say("ask_role" if in_context else role or self.operation.role),
            (self.opening(content, role),),
            self.history,
            settings.model,
            has_user=settings.user is not None,
            generation=settings.generation,
            checkpoint=self.checkpoint,
            is_reworded=self.operation.is_reworded,
            among=self.operation.labels,
            **options,
        )

    def aside(self, content: str, role: str, **options: Any) -> Request:
        """A request with no history, to measure what the model says without this conversation."""
        turns = (Message("user", content),)
        settings = self.conversation.settings
        options |= {"has_user": settings.user is not None, "generation": settings.generation}
        return Request(self.operation.name, say(role), turns, (), settings.model, **options)

    async def send(self, request: Request, emit: Emit | None = None) -> Reply:
        """Make one call. If the history no longer fits, try once more with a summary of it."""
        request.features = self.features
        if request.sample:
            draws = self.notes.setdefault("draws", Counter())
            request.draw = draws[request.turns] = draws[request.turns] + 1
        try:
            reply = await call_model(
                self.conversation.settings, request, emit and partial(self._pass_on, emit)
            )
        except ContextOverflowError:
            if request.history and self.make_room and (shorter := await self.make_room()):
                self.make_room, self.conversation, self.history = None, shorter, shorter.history
            if not request.history or request.history == self.history:
                raise
            request.history = self.history
            reply = await call_model(self.conversation.settings, request, emit)
        if reply.finish == "refusal":
            raise AgentError(f"The model refused to answer. {reply.text[:QUOTED_CHARS]}".strip())
        return reply

    def _pass_on(self, emit: Emit, piece: str) -> None:
        self.make_room = None  # a second try would repeat what has been passed on
        emit(piece)

    async def read(
        self, request: Request, reader: Callable[[Reply], T], first: Reply | None = None
    ) -> T:
        """Call until `reader` accepts a reply, telling the model each time what was wrong."""
        self.re_asks = ()
        for _ in range(RE_ASKS + 1):
            reply, first = first or await self.send(request), None
            try:
                if reply.finish == "length":
                    self.operation.check_cut_off(reply)
                    is_brief = request.choices or request.max_tokens  # the limit is AIL's own
                    if not (reply.text or reply.tool_calls or is_brief):
                        raise ParseError(f"The model thought until it was cut off.{_MORE_ROOM}", "")
                    raise UnreadableError("why_cut_off")
                result = reader(reply)
            except UnreadableError as error:
                reason = str(error)
            else:
                self.reached = reply.checkpoint
                return result
            ActiveSpan("re-ask", "", reason).open().close()
            raw = reply.text or " ".join(f"{c.name}({c.arguments})" for c in reply.tool_calls)
            exchange = (
                Message("assistant", raw[:QUOTED_CHARS] or say("empty_reply"), tool_call_id=RE_ASK),
                Message("user", say("re_ask", reason=reason), tool_call_id=RE_ASK),
            )
            self.re_asks += exchange
            request = replace(request, turns=request.turns + exchange)
        raise ParseError(
            f"The model gave no usable reply to `{request.operation}` in {RE_ASKS + 1} tries: "
            f"{reason}. The last one is in `.raw`, and starts {raw[:80]!r}."
            + (_MORE_ROOM if reply.finish == "length" else ""),
            raw,
        )

    def record_exchange(self, content: str, answer: str) -> None:
        if self.conversation.records:
            self.entries += (self.opening(content), Message("assistant", answer))

    def record_note(self, inputs: str, result: str) -> None:
        """Keep the result out of the assistant's turns, where a model would learn to copy it."""
        if self.conversation.records:
            note = f"{inputs}\n{sections(result=result)}"
            self.entries += (Message("note", note, self.operation.attachments),)
