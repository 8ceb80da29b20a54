"""The one path by which anything outside the SDK is called: models, tools, people and memory."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar, cast

from ail._calls.budget import BUDGETS
from ail._calls.journal import JOURNAL, Call
from ail._calls.meter import metered
from ail._calls.tracing.spans import ActiveSpan, Kind, is_watched
from ail._concurrency.deadline import check_deadline
from ail._conversation.conversation import Conversation
from ail._data.errors import ConfigError
from ail._data.messages import Reply, Request
from ail.agents._base import Emit, respond

T = TypeVar("T")


def call(made: Call, action: Callable[[], Awaitable[T]], provider: str = "") -> Awaitable[T]:
    """Make one outside call: within the deadline, journalled in a durable run, and traced."""
    check_deadline()
    journal = JOURNAL.get()
    if journal is not None:
        action = partial(journal.step, made, action)
    if not is_watched():
        return action()
    return _traced(ActiveSpan(cast(Kind, made.kind), made.name, made.inputs, provider), action)


async def _traced(scope: ActiveSpan, action: Callable[[], Awaitable[T]]) -> T:
    with scope:
        return scope.returning(await action())


def call_model(
    conversation: Conversation, request: Request, emit: Emit | None = None
) -> Awaitable[Reply]:
    engine = conversation.engine
    agent, user = engine.agent, conversation.settings.user
    if "attachments" not in agent.features and any(
        m.attachments for m in request.turns + request.history
    ):
        raise ConfigError(
            f"{agent.model or 'This agent'} cannot see images or PDFs. Use OpenAIAgent or "
            "AnthropicAgent, with a model that can."
        )
    if engine.limiter is None and not BUDGETS.get():
        action = partial(respond, agent, request, emit)
    else:
        action = partial(metered, agent, engine.limiter, request, emit)
    return call(
        Call("model", request.model or agent.model, request, user, agent._identity),
        action,
        agent.provider,
    )
