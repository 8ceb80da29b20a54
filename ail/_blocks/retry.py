"""`retry`: one policy, as a `with` block, a decorator or a loop."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from types import CodeType, TracebackType
from typing import Any, TypeVar, cast

from ail._blocks.frames.caller import Block, Caller, set_handled_exception
from ail._blocks.frames.replay import Jump, NotRepeatableError
from ail._calls.cache.layer import Served
from ail._calls.tracing.spans import ActiveSpan
from ail._concurrency.execution import Driver, in_place
from ail._conversation.attempt import Attempt, Feedback
from ail._conversation.delivery import Delivery, new_block
from ail._conversation.erasure import began
from ail._data.errors import ConfigError, ValidationError
from ail._data.tracebacks import shorten, shortened
from ail._scope import Position, ScopeChange, next_path, scope

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Errors = type[Exception] | tuple[type[Exception], ...]


def _refusal(cause: object) -> ConfigError:
    return ConfigError(
        f"This `with ai.retry()` block cannot be repeated, because {cause}. Write it as a loop:\n"
        "    for attempt in ai.retry(max=3):\n"
        "        with attempt:\n"
        "            ..."
    )


class _Run:
    """The attempts of one pass through a retried block."""

    def __init__(self, policy: "Retry") -> None:
        self.left = self._most = policy.max
        self.on = policy.on
        self.path = next_path() or ()
        self.feedback: Feedback | None = None
        self.attempt: Attempt | None = None
        self.finished = False
        self._served = Served()

    def begin(self, can_wait: bool) -> None:
        self.left -= 1
        path = (*self.path, self.left)
        self.attempt = Attempt(path, self.feedback, can_wait)
        self._delivery = delivery = Delivery(new_block())
        self._change = ScopeChange(
            attempt=self.attempt,
            position=Position(path),
            began=began(),
            delivery=delivery,
            served=(*scope().served, self._served),
        )
        self._span = ActiveSpan("block", f"retry, attempt {self._most - self.left}").open()

    async def end(self, error: BaseException | None) -> bool:
        """Close the current attempt. True if another is due."""
        attempt, self.attempt = self.attempt, None
        if attempt is None:
            return False
        self._span.close(error)
        self._change.undo()
        if isinstance(error, self.on):
            self.feedback = attempt.reject(error)
        self.finished = not (attempt.rejected and self.left)
        if self.finished and attempt.rejected:
            self._served.forget()
        try:
            await (attempt.keep_effects() if attempt.rejected else attempt.accept())
        except BaseException:
            self._delivery.end(has_arrived=False)
            raise
        self._delivery.end(has_arrived=True)
        return not self.finished


class _WithForm:
    """A `with ai.retry():` block in progress."""

    def __init__(self, policy: "Retry", is_async: bool) -> None:
        self.caller = Caller()
        self.block = block = self.caller.block()
        self.repeating = False
        self.handled = sys.exception()
        self.can_wait = is_async or policy.may_block
        if block is not None and (cause := _unrepeatable(block, is_async)) and block.is_current():
            raise _refusal(cause)
        self.run = _Run(policy)
        self._change = ScopeChange(retry_block=self)
        self.run.begin(self.can_wait)

    def close(self, error: BaseException | None) -> Coroutine[Any, Any, bool]:
        if self.block is not None and self.run.left and isinstance(error, self.run.on):
            set_handled_exception(self.handled)
        return self._close(error)

    async def _close(self, error: BaseException | None) -> bool:
        try:
            if error is None or not await self.run.end(error):
                return False
            await self.repeat(self.code(None, error))
            return True
        except Exception as last:
            shorten(last)
            raise
        finally:
            self._change.undo()
            await self.run.end(None)

    def code(self, count: int | None, error: BaseException) -> CodeType:
        try:
            if self.block is None:
                raise NotRepeatableError(
                    "its source cannot be found, or has been edited since import"
                )
            return self.block.body(count)
        except NotRepeatableError as cause:
            raise _refusal(cause) from error

    async def repeat(self, code: CodeType) -> None:
        """Run the code until it passes, leaving that attempt open, or raise its last error."""
        while True:
            self.run.begin(self.can_wait)
            self.repeating = True
            try:
                result = in_place(self.caller.run, code)
                if code.co_flags & inspect.CO_COROUTINE:
                    await result
                return
            except Jump as jump:
                if jump.args[0]:
                    return
                self.run.on, self.run.left = (Exception,), 0
                refusal = _refusal("a repeat reached a `return`, `break` or `continue` in it")
                await self.run.end(refusal)
                raise refusal from None
            except Exception as error:
                if not await self.run.end(error):
                    raise
            finally:
                self.repeating = False


def _unrepeatable(block: Block, is_async: bool) -> str | None:
    if block.yields:
        return "it has a `yield`"
    if not block.is_last_item:
        return "another item follows it in the `with` statement, which a repeat would skip"
    if block.awaits and not is_async:
        return "it has an `await`, and so needs `async with`"
    return block.class_obstacle


def resume(error: ValidationError, caller: Caller) -> Coroutine[Any, Any, None]:
    """Handle a failed `validate` in a block that leaves by `return`, `break` or `continue`.

    Only the real frame can make such a jump. So the statements up to this call are repeated from
    within it, and it then returns as if it had passed. Anywhere else, this raises `error`.
    """
    form: _WithForm | None = scope().retry_block
    if form is None or form.block is None or not form.block.jumps:
        raise error
    if form.run.attempt is not scope().attempt or not isinstance(error, form.run.on):
        raise error
    count = caller.resumable_prefix(form.caller, form.block)
    if count is None or not form.run.left or form.repeating:
        raise error
    set_handled_exception(form.handled)
    return _resume(form, count, error, caller)


async def _resume(form: _WithForm, count: int, error: ValidationError, caller: Caller) -> None:
    await form.run.end(error)
    code = form.code(count, error)
    if code.co_flags & inspect.CO_COROUTINE and not caller.is_coroutine():
        raise _refusal("it mixes `await` with a blocking `validate`, and ends in a jump") from error
    await shortened(form.repeat(code))


class Trial:
    """One attempt of `for attempt in ai.retry():`. Enter it with `with` or `async with`."""

    def __init__(self, policy: "Retry", run: _Run) -> None:
        self._policy = policy
        self._run = run
        self.number = policy.max - run.left + 1
        self._unused = iter([True])

    def _begin(self, can_wait: bool) -> None:
        if not next(self._unused, False):
            raise ConfigError("This attempt has been entered. The loop gives one for each pass.")
        self._run.begin(can_wait)

    def __enter__(self) -> None:
        self._begin(self._policy.may_block)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return self._policy.drive(self._run.end(error))

    async def __aenter__(self) -> None:
        self._begin(can_wait=True)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        return await self._run.end(error)


class _Trials(AsyncIterator[Trial]):
    """Not an async generator, which would need closing when the loop is left early."""

    def __init__(self, trials: Iterator[Trial]) -> None:
        self._trials = trials

    async def __anext__(self) -> Trial:
        for trial in self._trials:
            return trial
        raise StopAsyncIteration


class Retry:
    """Runs a block up to `max` times. One object may serve many blocks, tasks and threads."""

    def __init__(self, max: int, on: Errors, drive: Driver[Any], may_block: bool) -> None:
        if type(max) is not int or max < 1:
            raise ConfigError(f"`max` counts attempts, so it must be 1 or more, not {max!r}.")
        self.on = on if isinstance(on, tuple) else (on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self.on):
            raise ConfigError("`on` must be an exception class, or a tuple of them.")
        self.max = max
        self.drive: Driver[bool] = drive
        self.may_block = may_block

    def __enter__(self) -> None:
        _WithForm(self, is_async=False)

    # Not plain `bool`, which tells a type checker that the block may have been left half done.
    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        return self.drive(cast(_WithForm, scope().retry_block).close(error))

    async def __aenter__(self) -> None:
        _WithForm(self, is_async=True)

    def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> Coroutine[Any, Any, bool | None]:
        return cast(_WithForm, scope().retry_block).close(error)

    def __iter__(self) -> Iterator[Trial]:
        run = _Run(self)
        while not run.finished:
            left = run.left
            yield Trial(self, run)
            if run.left == left:
                raise ConfigError(
                    "The body of `for attempt in ai.retry():` must be `with attempt:`."
                )

    def __aiter__(self) -> AsyncIterator[Trial]:
        return _Trials(iter(self))

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError("@ai.retry cannot repeat a generator: what it yielded has been used.")

        @functools.wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            for trial in self:
                with trial:
                    return function(*args, **kwargs)

        @functools.wraps(function)
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            for trial in self:
                async with trial:
                    return await function(*args, **kwargs)

        return cast(F, awaiting if inspect.iscoroutinefunction(function) else blocking)
