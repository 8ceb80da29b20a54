"""`act`: lets the model call tools. Each round is recorded as it ends, to forget no effect."""

from contextlib import suppress
from typing import Any

from ail._calls.tracing.spans import ActiveSpan
from ail._conversation.attempt import current_attempt
from ail._conversation.delivery import Delivery, new_block
from ail._conversation.draft import Draft
from ail._data.errors import AIError, ConfigError, ContextOverflowError, ParseError
from ail._data.messages import Message
from ail._data.results import ToolFinished, ToolStarted, ToolUse, act_result
from ail._data.transcript import Change
from ail._operations.base import RE_ASKS, Operation, OperationContext
from ail._operations.compact import size_of, summarise_task
from ail._operations.next_step import Step, Stepper
from ail._operations.tool_round import Round, Runner
from ail._scope import ScopeChange, scope
from ail._text.prompts import instruction
from ail._text.schema import target_of
from ail.agents._base import Emit

# After an overflow, a task is kept within this share of the size that did not fit.
SHARE_AFTER_OVERFLOW = 0.7


class Watcher:
    """Is shown a task as it goes. This one looks away, and a stream's passes all on."""

    on_readers_thread: Runner | None = None
    has_passed_text_on = False  # in the current step

    def new_reply(self) -> Emit | None:
        """What takes the next reply's text as it is written."""
        return None

    def begin_round(self, step: Step) -> None: ...

    def tell(self, event: ToolStarted | ToolFinished) -> None: ...

    async def finish(self, step: Step) -> None:
        """Take the answer. It is recorded once this returns."""


class Act(Operation[Any]):
    name = "act"
    role = "act_role"
    prompt: str
    watcher = Watcher()

    def __init__(self, task: str, max_steps: int, type: Any, values: dict[str, object]) -> None:
        if not isinstance(max_steps, int) or isinstance(max_steps, bool) or max_steps < 1:
            raise ConfigError(f"max_steps must be a whole number from 1 up, not {max_steps!r}.")
        self.task = instruction("instruction", task, values)
        refuse_as_placeholder("type", type, task)
        self.prompt, self.attachments = self.task.text, self.task.attachments
        self.max_steps = max_steps
        self.uses: list[ToolUse] = []
        self.target = None if type is None else target_of(type)

    async def perform(self, context: OperationContext) -> Any:
        loop, delivery, has_arrived = _Loop(self, context), Delivery(new_block()), False
        try:
            with ScopeChange(delivery=delivery):
                result, has_arrived = await loop.run(), True
            return result
        except BaseException as error:
            attach_calls(error, self.uses)
            raise
        finally:
            delivery.end(has_arrived)


def refuse_as_placeholder(option: str, value: object, template: object) -> None:
    if value is not None and f"{{{option}}}" in str(template):
        raise ConfigError(f"`{option}` is an option here. Give the placeholder another name.")


def attach_calls(error: BaseException, uses: list[ToolUse]) -> None:
    """Put the calls on an error, before those of an `act` within a tool."""
    inner = getattr(error, "calls", ())
    is_ours = isinstance(inner, list | tuple) and all(isinstance(use, ToolUse) for use in inner)
    if is_ours and (uses or isinstance(error, AIError)):
        with suppress(AttributeError):  # a frozen exception
            error.calls = [*uses, *inner]  # type: ignore[attr-defined]


class _Loop:
    """One task. The draft holds its goal, and after that its last `_length` turns."""

    def __init__(self, act: Act, context: OperationContext) -> None:
        self._draft = context.draft or Draft(context.conversation)
        conversation = self._draft.conversation
        toolbox = conversation.settings.tools or conversation.engine.tools
        if not toolbox.tools:
            raise ConfigError("`act` has no tools. Add @ai.tool, or use ai.context(tools=[...]).")
        self._act, self._context, self._watcher = act, context, act.watcher
        self._stepper = Stepper(context, act.task, toolbox, act.target)
        self._limit = conversation.settings.compact_at
        self._length, self.uses = 0, act.uses
        self._attempt, self._user = current_attempt(), conversation.settings.user
        position = scope().position
        self._path = position.path if position else ()
        self._unnoted: tuple[Message, ...] = (self._stepper.goal,)
        context.make_room = None  # it would take the goal and the latest results too

    async def run(self) -> Any:
        self._draft.add(Change((*self._done_before(), self._stepper.goal)))
        steps_left, bad_rounds = self._act.max_steps, 0
        while (step := await self._next_step(must_answer=not steps_left)).calls:
            reasons = [intent for _, intent in step.calls if isinstance(intent, str)]
            is_bad = len(reasons) == len(step.calls)  # that costs a re-ask, and not a step
            bad_rounds, steps_left = (bad_rounds + 1, steps_left) if is_bad else (0, steps_left - 1)
            if is_bad:
                ActiveSpan("re-ask", "", reasons[0]).open().close()
            if bad_rounds > RE_ASKS:
                raw = " ".join(f"{call.name}({call.arguments})" for call, _ in step.calls)
                raise ParseError(
                    f"The model gave no usable reply to `act` in {bad_rounds} tries: {reasons[0]}.",
                    raw,
                )
            last_output = await self._run_round(step, is_last=not steps_left)
            if not steps_left and self._act.target is None:
                return act_result(last_output, self.uses, finished=False)
        await self._watcher.finish(step)
        await self._draft.commit(*step.turns)
        return step.answer if self._act.target else act_result(step.answer, self.uses, True)

    def _done_before(self) -> tuple[Message, ...]:
        """This task's rounds in rejected attempts, if no conversation has kept them."""
        if self._attempt is None:
            return ()
        done = self._attempt.done_before(self._path, self._act.prompt, self._user)
        if not done or any(
            turn.role == "summary" or turn == done[-1] for turn in self._draft.history
        ):
            return ()
        self._act.is_reworded = True
        return done

    async def _next_step(self, must_answer: bool) -> Step:
        if self._length and self._limit and size_of(self._draft.state.entries) > self._limit:
            await self._shorten(self._limit)
        while True:
            history = self._draft.history
            goal_at = len(history) - self._length - 1
            self._context.history = history[:goal_at]
            try:
                rounds = history[goal_at + 1 :]
                return await self._stepper.next(rounds, must_answer, self._watcher.new_reply())
            except ContextOverflowError:
                limit = int(size_of(self._draft.state.entries) * SHARE_AFTER_OVERFLOW)
                self._limit = min(self._limit or limit, limit)
                if self._watcher.has_passed_text_on or not await self._shorten(self._limit):
                    raise

    async def _shorten(self, limit: int) -> bool:
        length = await summarise_task(self._draft, self._length, limit, self.uses)
        self._length = self._length if length is None else length
        return length is not None

    async def _run_round(self, step: Step, is_last: bool) -> str:
        watcher = self._watcher
        watcher.begin_round(step)
        round = Round(self._draft.conversation, step.calls, watcher.tell, watcher.on_readers_thread)
        try:
            await round.run()
        except GeneratorExit:
            raise
        except BaseException:
            with suppress(Exception):  # the cancellation must go on
                await self._record(step, round)
            raise
        await self._record(step, round)
        round.announce()
        if (failure := round.failure(is_last)) is not None:
            raise failure
        return round.last_output if round.uses else ""

    async def _record(self, step: Step, round: Round) -> None:
        turns = (*step.turns, *round.results)
        self._length += len(turns)
        self.uses += round.uses
        self._draft.add(Change(turns))
        if self._attempt is not None and round.uses:
            done, self._unnoted = (*self._unnoted, *turns), ()
            self._attempt.did(self._path, self._act.prompt, self._user, done)
        if self.uses:  # until a tool has run, a failure leaves the history as it was
            await self._draft.commit()
