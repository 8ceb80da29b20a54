"""The one path by which anything outside the SDK is called: models, tools, people and memory."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ail._deadline import check_deadline
from ail._durable.journal import JOURNAL
from ail._errors import ConfigError
from ail._messages import Reply, Request
from ail._metering.budget import BUDGETS
from ail._metering.meter import metered
from ail._tracing.spans import Kind, Scope, is_watched
from ail.agents._chat import Emit, respond

if TYPE_CHECKING:
    from ail._engine import Engine

T = TypeVar("T")


def call(
    kind: Kind, name: str, inputs: object, action: Callable[[], Awaitable[T]], provider: str = ""
) -> Awaitable[T]:
    """Make one outside call: within the deadline, journalled in a durable run, and traced."""
    check_deadline()
    journal = JOURNAL.get()
    if journal is not None:
        action = partial(journal.step, kind, name, inputs, action)
    return _traced(Scope(kind, name, inputs, provider), action) if is_watched() else action()


async def _traced(scope: Scope, action: Callable[[], Awaitable[T]]) -> T:
    with scope:
        return scope.returning(await action())


def call_model(engine: "Engine", request: Request, emit: Emit | None = None) -> Awaitable[Reply]:
    agent = engine.agent
    if "attachments" not in agent.features and any(
        m.attachments for m in request.turns + request.history
    ):
        raise ConfigError(
            f"{agent.model or 'This agent'} cannot see images or PDFs. Use OpenAIAgent or "
            "AnthropicAgent, with a model that can."
        )
    if engine.pace is None and not BUDGETS.get():
        action = partial(respond, agent, request, emit)
    else:
        action = partial(metered, agent, engine.pace, request, emit)
    return call("model", request.model or agent.model, request, action, agent.provider)
