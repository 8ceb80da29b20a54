"""One call of something outside the SDK, as it passes through the chain."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ail._calls.settings import Settings
from ail._data.codec import fingerprint
from ail._data.errors import ConfigError
from ail._data.messages import Request
from ail.agents._base import Emit

Handler = Callable[["Call"], Awaitable[Any]]
Layer = Callable[["Call", Handler], Awaitable[Any]]


@dataclass(slots=True)
class Call:
    """A call of a model or a tool, as `ai.around` sees it. `name` is the model's or the tool's.

    A model's call has a `request`, and a tool's has `args`. Either may be changed or replaced. In a
    stream, `emit` takes each piece of text on its way to the reader. Set it to None to hold the
    text back until the hooks have returned the reply.
    """

    kind: Literal["model", "tool", "ui", "memory", "classifier"]
    name: str
    inputs: Any
    settings: Settings = field(repr=False)
    action: Any = field(default=None, repr=False)  # the Handler at the end of the chain
    emit: Emit | None = field(default=None, repr=False)
    # Gives what else tells it apart from a job's other calls.
    particulars: Callable[[], object] = field(default=list, repr=False)
    is_skill: bool = field(default=False, repr=False)
    # How many replies each hook around it has asked for already.
    repeats: tuple[int, ...] = field(default=(), repr=False)

    @property
    def user(self) -> str | None:
        return self.settings.user

    @property
    def request(self) -> Request:
        request: Request = self._inputs_of("model")
        return request

    @request.setter
    def request(self, request: Request) -> None:
        self._inputs_of("model")
        self.inputs = request

    @property
    def args(self) -> dict[str, Any]:
        args: dict[str, Any] = self._inputs_of("tool")
        return args

    @args.setter
    def args(self, args: dict[str, Any]) -> None:
        self._inputs_of("tool")
        self.inputs = args

    def _inputs_of(self, kind: str) -> Any:
        if self.kind != kind:
            raise ConfigError(f'This is a {self.kind} call. Check `call.kind == "{kind}"` first.')
        return self.inputs

    def map_text(self, change: Callable[[str], str]) -> "Call":
        """This call with `change` applied to all the text that a model would be sent.

        A tool's call is returned as it is.
        """
        return replace(self, inputs=self.request.map_text(change)) if self.kind == "model" else self


def known_as(call: Call, request: str) -> list[Any]:
    """What a job and the cache know a reply by, given the fingerprint of its request."""
    return [request, fingerprint(call.particulars()), call.inputs.sample]
