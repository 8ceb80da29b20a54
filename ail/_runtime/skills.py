"""Durable skills as users meet them: the decorator, `ai.resume` and `ai.runs`."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

from ail._blocks.map import Map
from ail._concurrency.execution import is_async, wait
from ail._concurrency.iterators import END
from ail._conversation.erasure import under_way
from ail._data import codec
from ail._data.errors import ConfigError
from ail._data.messages import Run
from ail._data.names import check_name
from ail._data.tracebacks import shortened
from ail._runtime.engine import RuntimeEngine
from ail._scope import scope
from ail._tools.tools import redefines

F = TypeVar("F", bound=Callable[..., Any])


def durable_skill(
    engine: RuntimeEngine, function: F, drive: Callable[[Coroutine[Any, Any, Any]], Any] | None
) -> F:
    store = engine.require_store()
    from ail._durable.skill import call_durably

    name = function.__qualname__
    if drive is None and not is_async(function):
        raise ConfigError(f"With AsyncRuntime, the durable skill {name} must be `async def`.")
    if name in engine.durable_skills and not redefines(function, engine.durable_skills[name]):
        raise ConfigError(
            f"Two durable skills are named {name!r}. Runs are resumed by name, so rename one."
        )
    engine.durable_skills[name] = function
    codec.learn_classes(function)

    # Called from a durable run or a job, it is simply part of that run.
    @functools.wraps(function)
    def blocking(*args: Any, **kwargs: Any) -> Any:
        assert drive is not None
        return (
            function(*args, **kwargs)
            if scope().journal
            else drive(call_durably(store, engine, name, args, kwargs))
        )

    @functools.wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await (
            function(*args, **kwargs)
            if scope().journal
            else shortened(call_durably(store, engine, name, args, kwargs))
        )

    return cast(F, awaiting if is_async(function) else blocking)


async def resume(engine: RuntimeEngine) -> list[Any]:
    runs = await _unfinished(engine, engine.acting_for(None))
    from ail._durable import skill

    async def carry_on(run: Run) -> Any:
        return await skill.Run(engine.require_store(), engine, run.id, run.user).carry_on()

    runs = [run for run in runs if run.skill in engine.durable_skills]
    outcomes = Map(engine.current(), carry_on, runs, len(runs) or 1, True, False, None)
    results = []
    while (result := await outcomes.next()) is not END:
        results.append(result)
    return [result for result in results if result is not skill.SKIPPED]


async def _unfinished(engine: RuntimeEngine, user: str | None) -> list[Run]:
    store = engine.require_store()
    from ail._store.runs import unfinished

    return await shortened(wait(store.clerk.submit(lambda db: unfinished(db, store, user))))


class AsyncRuns:
    """The durable runs of `user`, who is by default the current context's."""

    def __init__(self, engine: RuntimeEngine) -> None:
        self._engine = engine

    async def cancel(self, id: str, user: str | None = None) -> bool:
        """Give a run up: it starts no further tool, and the same call starts a new run.

        False if there is no such run, or it is not this user's.
        """
        store, owner = self._engine.require_store(), self._engine.acting_for(user)
        from ail._durable.chat import cancel_run

        frames = self._engine.settings().frames
        work = functools.partial(cancel_run, store, frames, check_name("id", id), owner)
        return await shortened(wait(store.clerk.submit(work)))

    async def result(self, id: str, user: str | None = None) -> Any:
        """What a run returned or raised. If unfinished, it is carried on or waited for.

        Raises WaitingError at a further question, and MissingKeyError unless it is this user's.
        """
        store, owner = self._engine.require_store(), self._engine.acting_for(user)
        from ail._durable.skill import AwaitedRun

        with under_way():
            run = AwaitedRun(store, self._engine, check_name("id", id), owner)
            return await shortened(run.carry_on())

    async def list(self, user: str | None = None) -> list[Run]:
        """The unfinished ones. The oldest is first."""
        return await _unfinished(self._engine, self._engine.acting_for(user) or "")
