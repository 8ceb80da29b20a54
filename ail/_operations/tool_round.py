"""Runs the tool calls of one reply: together, with their results in order."""

import builtins
import inspect
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import partial
from typing import Any

from ail._calls.call import Call
from ail._calls.chain import make
from ail._concurrency.execution import can_block, invoke, outlast, settled, spawn
from ail._concurrency.future import Future
from ail._conversation.conversation import Conversation
from ail._conversation.delivery import Delivery, new_block
from ail._conversation.people import confirm
from ail._data.errors import CancelError, ToolError
from ail._data.messages import Attachment, Message, ToolCall
from ail._data.results import ToolFinished, ToolStarted, ToolUse
from ail._data.wording import say
from ail._scope import ScopeChange, scope
from ail._text.prompts import render
from ail._tools.actions import Intent

Runner = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Calls a blocking function on the thread of a stream's reader."""


class _Job:
    """One call, and what has come of it. `output` is what the model is told."""

    def __init__(self, call: ToolCall, intent: Intent | str) -> None:
        self.call = call
        self.intent = None if isinstance(intent, str) else intent
        self.output = say("tool_error", error=intent) if isinstance(intent, str) else None
        self.files: list[Attachment] = []
        self.use: ToolUse | None = None
        self.error: Exception | None = None
        self.has_started = self.is_announced = False
        self.ended: Future[None] | None = None
        self.cancel: Callable[[], None] | None = None
        # Taken now, so that a durable run finds each call whatever order they start in.
        position, steps = scope().position, 1 + self.intent.tool.confirm if self.intent else 0
        self.position = position and position.reserve(steps)


class Round:
    """In place of an intent, a call that cannot be made has the reason why."""

    def __init__(
        self,
        conversation: Conversation,
        calls: list[tuple[ToolCall, Intent | str]],
        tell: Callable[[ToolStarted | ToolFinished], None],
        on_readers_thread: Runner | None,
    ) -> None:
        self._conversation = conversation
        self._jobs = [_Job(*each) for each in calls]
        self._tell = tell
        self._on_readers_thread = on_readers_thread
        self._interruption: Exception | None = None

    async def run(self) -> None:
        """Return once every call has ended, however. Only a cancellation is raised."""
        try:
            try:
                await self._start_all()
            except Exception as error:  # a question failed; the calls under way still end
                self._interruption = error
            for job in self._jobs:
                if job.ended is not None:
                    self.announce(unless_all=True)
                    await settled(job.ended)
                    job.ended.result()
        except GeneratorExit:
            raise
        except BaseException:
            for job in self._jobs:
                if job.cancel is not None:
                    job.cancel()
            await outlast([job.ended for job in self._jobs if job.ended is not None])
            raise

    async def _start_all(self) -> None:
        """Questions go in order. After a refusal, only a call with its own approval still runs."""
        jobs = [(job, job.intent) for job in self._jobs if job.intent is not None]
        has_home = can_block() or self._on_readers_thread is not None
        in_place: list[tuple[_Job, Intent]] = []
        is_refused = False
        for job, intent in jobs:
            if intent.tool.confirm:
                await self._run_in_turn(in_place)
                is_refused |= not await self._is_approved(job, intent)
            if job.error is not None or (is_refused and not intent.tool.confirm):
                continue
            if len(jobs) == 1 or (has_home and not intent.tool.awaits):
                in_place.append((job, intent))
            else:
                self._tell(ToolStarted(intent.tool.name, intent.arguments, job.call.id))
                job.ended, job.cancel = await spawn(partial(self._perform, job, intent))
        await self._run_in_turn(in_place)

    async def _run_in_turn(self, waiting: list[tuple[_Job, Intent]]) -> None:
        while waiting:
            job, intent = waiting.pop(0)
            self._tell(ToolStarted(intent.tool.name, intent.arguments, job.call.id))
            await self._perform(job, intent)
            self.announce(unless_all=True)

    async def _is_approved(self, job: _Job, intent: Intent) -> bool:
        name, arguments = intent.tool.name, intent.arguments
        try:
            with ScopeChange(position=job.position):
                question = f"Run {name} with {render(arguments)}?"
                return await confirm(self._conversation, question, tool=name, args=arguments)
        except CancelError as refusal:
            job.error, job.output = refusal, say("tool_declined")
            return False

    async def _perform(self, job: _Job, intent: Intent) -> None:
        tool, conversation, value = intent.tool, self._conversation, None
        call = Call("tool", tool.name, intent.arguments, conversation.settings)
        call.action, call.is_skill = partial(self._invoke, job, intent), tool.is_skill
        call.particulars = lambda: (tool.held, intent.arguments)
        delivery = Delivery(new_block())
        try:
            # The tool's own ai.* calls see the user and the history, and leave no trace in it.
            branch = conversation.branch(records=False)
            with branch.make_current(delivery=delivery, position=job.position):
                value = await make(call)
            job.use = ToolUse(tool.name, intent.arguments, value)
            job.output = render(value, job.files)
            if job.files and "attachments" not in conversation.settings.agent.features:
                job.output, job.files = f"{job.output}\n{say('tool_unseen')}", []
        except Exception as error:
            job.error = error
            if isinstance(error, ToolError):
                job.output = say("tool_error", error=error)
            if job.has_started or not isinstance(error, builtins.TimeoutError):
                job.use = ToolUse(tool.name, intent.arguments, value, str(error) or repr(error))
        finally:
            delivery.end(has_arrived=job.use is not None and job.error is None)

    async def _invoke(self, job: _Job, intent: Intent, call: Call) -> Any:
        # A copy, so that what the tool changes does not alter the record of its call.
        tool, journal = intent.tool, scope().journal
        bound = tool.bound(deepcopy(call.args))
        if journal and tool.function is tool.original and not (tool.awaits or tool.is_skill):
            bound = partial(journal.seen_through, bound)  # @ai.tool would have seen to that
        if tool.awaits or self._on_readers_thread is None:
            job.has_started = True
            return await invoke(bound, owner=tool, awaits=tool.awaits)

        def start() -> Any:
            job.has_started = True
            return bound()

        result = await self._on_readers_thread(start)
        return await result if inspect.isawaitable(result) else result

    def announce(self, unless_all: bool = False) -> None:
        """Tell of the calls that have ended, in order. The last waits until they are recorded."""
        jobs = [job for job in self._jobs if job.intent and not job.is_announced]
        if unless_all and all(job.use or job.error for job in jobs):
            return
        for job in jobs:
            if unless_all and not (job.use or job.error):
                return
            job.is_announced = True
            if job.use is not None:
                self._tell(ToolFinished(*job.use, job.call.id))

    @property
    def uses(self) -> list[ToolUse]:
        """The calls that were made, even if they were cut short."""
        return [
            job.use or ToolUse(job.intent.tool.name, job.intent.arguments, None, "Interrupted.")
            for job in self._jobs
            if job.intent and (job.use or job.has_started)
        ]

    @property
    def results(self) -> list[Message]:
        """A tool turn for every call, whatever came of it."""
        return [
            Message("tool", self._output(job), tuple(job.files), tool_call_id=job.call.id)
            for job in self._jobs
        ]

    @staticmethod
    def _output(job: _Job) -> str:
        if job.output is not None:
            return job.output
        return say("tool_unknown") if job.use or job.has_started else say("tool_not_run")

    @property
    def last_output(self) -> str:
        return next(self._output(job) for job in reversed(self._jobs) if job.use)

    def failure(self, is_last: bool) -> Exception | None:
        """What ends the turn. A `ToolError` does only if the model has no step left to mend it."""
        errors = [job.error for job in self._jobs if job.error is not None]
        grave = [error for error in errors if not isinstance(error, ToolError)]
        return next(iter([*filter(None, [self._interruption]), *grave, *errors[:is_last]]), None)
