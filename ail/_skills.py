"""Gives a durable skill the calling form of the function that it wraps."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

from ail._durable import codec
from ail._durable.journal import JOURNAL
from ail._engine import Engine
from ail._errors import ConfigError, require
from ail._execution import is_async
from ail._feed import END
from ail._map import Map
from ail._tools import redefines

F = TypeVar("F", bound=Callable[..., Any])
MAX_RESUMED = 1_000


def durable_skill(
    engine: Engine, function: F, drive: Callable[[Coroutine[Any, Any, Any]], Any] | None
) -> F:
    engine.require_store()
    require("durable", "dbos", "filelock")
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
            if JOURNAL.get()
            else drive(call_durably(engine, name, args, kwargs))
        )

    @functools.wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await (
            function(*args, **kwargs) if JOURNAL.get() else call_durably(engine, name, args, kwargs)
        )

    return cast(F, awaiting if is_async(function) else blocking)


async def resume(engine: Engine) -> list[Any]:
    require("durable", "dbos", "filelock")
    from ail._durable.skill import SKIPPED, unfinished

    async def carry_on(run: Any) -> Any:
        return await run.carry_on(joins=False)

    outcomes = Map(
        engine.current(), carry_on, await unfinished(engine), MAX_RESUMED, True, False, None
    )
    results = []
    while (result := await outcomes.next()) is not END:
        results.append(result)
    return [result for result in results if result is not SKIPPED]
