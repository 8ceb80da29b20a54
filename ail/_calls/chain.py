"""The one path by which anything outside the SDK is called: models, tools, people and memory."""

from collections.abc import Awaitable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, cast

from ail._calls.cache.layer import cached
from ail._calls.call import Call, Handler, Layer
from ail._calls.hooks import hooked
from ail._calls.meter import metered
from ail._calls.settings import Settings
from ail._calls.tracing.spans import ActiveSpan, is_watched
from ail._concurrency.deadline import check_deadline
from ail._data.errors import ConfigError
from ail._data.messages import Reply, Request
from ail._scope import scope
from ail.agents._base import Emit, respond


def _within_deadline(call: Call, proceed: Handler) -> Awaitable[Any]:
    check_deadline()
    return proceed(call)


def _traced(call: Call, proceed: Handler) -> Awaitable[Any]:
    async def in_span() -> Any:
        provider = call.settings.agent.provider if call.kind == "model" else ""
        with ActiveSpan(call.kind, call.name, call.inputs, provider) as span:
            heard = replace(call, emit=span.overhearing(call.emit)) if call.emit else call
            return span.returning(await proceed(heard))

    return in_span() if is_watched() else proceed(call)


def _journalled(is_after_hooks: bool, call: Call, proceed: Handler) -> Awaitable[Any]:
    """A run replays a call whole. A job knows a reply by the request that was really sent."""
    journal = scope().journal
    if journal is None or is_after_hooks != (journal.knows_requests and call.kind == "model"):
        return proceed(call)
    step: Awaitable[Any] = journal.step(call, proceed)
    return step


# The first is the outermost. A layer that has nothing to do returns `proceed(call)` unawaited.
LAYERS: tuple[Layer, ...] = (
    _within_deadline,
    _traced,
    partial(_journalled, False),
    hooked,
    partial(_journalled, True),
    cached,
    metered,
)


def _around(proceed: Handler, layer: Layer) -> Handler:
    return lambda call: layer(call, proceed)


def _act(call: Call) -> Awaitable[Any]:
    action: Handler = call.action
    return action(call)


make = reduce(_around, reversed(LAYERS), cast(Handler, _act))


def call_model(settings: Settings, request: Request, emit: Emit | None = None) -> Awaitable[Reply]:
    agent = settings.agent
    if "attachments" not in agent.features and any(
        message.attachments for message in request.turns + request.history
    ):
        raise ConfigError(
            f"{agent.model or 'This agent'} cannot see images or PDFs. Use OpenAIAgent or "
            "AnthropicAgent, with a model that can."
        )
    name = request.model or agent.model
    return make(Call("model", name, request, settings, _respond, emit, agent._identity))


def _respond(call: Call) -> Awaitable[Reply]:
    return respond(call.settings.agent, call.inputs, call.emit)
