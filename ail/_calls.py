"""The one path by which anything outside the SDK is called: models, tools, people and memory."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ail._deadline import check_deadline
from ail._messages import Reply, Request
from ail.agents._chat import Emit, respond

if TYPE_CHECKING:
    from ail._engine import Engine

T = TypeVar("T")


async def call(kind: str, name: str, action: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Make one outside call of a `kind` (model, tool, ui or memory) under the scopes in force."""
    check_deadline()
    return await action(*args)


def call_model(engine: "Engine", request: Request, emit: Emit | None = None) -> Awaitable[Reply]:
    return call("model", request.operation, respond, engine.agent, request, emit)
