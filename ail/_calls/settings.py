"""What a runtime and the enclosing contexts have chosen."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ail._calls.budget import Budget
from ail._calls.rate import RateLimiter
from ail._data.errors import ConfigError
from ail._data.fencing import is_header
from ail._data.frames import FRAMES
from ail._data.messages import Generation
from ail._data.wording import DEFAULT, PLACEHOLDER, Frames
from ail._tools.tools import Toolbox
from ail.agents._base import ChatAgent


class UI(Protocol):
    """Where `ask_user`, `confirm` and `show` go. Each method may be blocking or async."""

    def ask_user(self, prompt: str, /) -> str | Awaitable[str]: ...
    def confirm(self, message: str, /) -> bool | str | Awaitable[bool | str]: ...
    def show(self, message: str, /) -> Awaitable[None] | None: ...


@dataclass(frozen=True, slots=True)
class Settings:
    """A field that bears on a durable run's results belongs in `_durable.setting` too."""

    agent: ChatAgent
    model: str = ""
    generation: Generation = Generation()  # noqa: RUF009
    system: str | None = None  # None outside any context
    user: str | None = None
    is_visitor: bool = False  # under an explicit `user=None`, which a missing header gives
    tools: Toolbox | None = None
    ui: UI | None = None
    wait: bool = True  # for a person's answer, rather than raising WaitingError
    votes: int = 1
    examples: tuple[tuple[Any, Any], ...] = ()  # each an input and its answer
    strategies: tuple[Any, ...] = ()  # each a `Strategy`, in the order that they are tried
    run: str | None = None
    stored_id: str | None = None  # that of the enclosing stored conversation, in its branches too
    compact_at: int | None = None
    # These are the runtime's own, so that no thread is outside them.
    limiter: RateLimiter | None = None
    cache: Any = None  # Cache
    budgets: tuple[Budget, ...] = ()
    hooks: tuple[Any, ...] = ()
    frames: Frames = DEFAULT

    def aside(self) -> "Settings":
        """For a call that AIL makes by itself, such as for a summary."""
        return replace(
            self, system=None, generation=Generation(), votes=1, examples=(), compact_at=None
        )

    def require_known_user(self, shared: str) -> None:
        if self.is_visitor and self.user is None:
            raise ConfigError(
                f"`user` is None, so every visitor without a name would share {shared}. Give each "
                "a name of their own, such as a session id. To share on purpose, leave `user` out."
            )

    def check_agent(self) -> None:
        """Raise ConfigError unless the agent can honour the rest, and keep users apart."""
        agent, name = self.agent, self.model or self.agent.model or "This agent"
        if self.model and "model" not in agent.features:
            raise ConfigError(
                f"{agent.model or 'This agent'} cannot switch to the model {self.model!r}. "
                "Use ai.context(agent=...) with an agent for it."
            )
        for option in self.generation.chosen():
            if option not in agent._features_for(self.model):
                raise ConfigError(f"{name} cannot honour `{option}`. Leave it out for this agent.")
        if not agent._isolates:
            self.require_known_user("the history that this agent may keep")
            if self.user is not None:
                raise ConfigError(
                    f"{agent.model} has only `send`, so it may keep a history that would pass "
                    "from one user to the next. If it keeps none, give it `stateless = True`. "
                    "Otherwise give it `reset`, or use Runtime(agent_factory=...)."
                )


def checked_frames(changes: Mapping[str, str]) -> Frames:
    """The frames with these changes, or ConfigError for one that would spoil a prompt."""
    if not isinstance(changes, Mapping):
        raise ConfigError("`frames` must be a dict of names from ail.FRAMES and their new words.")
    for name, words in changes.items():
        if name not in FRAMES:
            from difflib import get_close_matches

            (nearest,) = get_close_matches(str(name), FRAMES, n=1, cutoff=0)
            raise ConfigError(f"ail.FRAMES has no {name!r}. The nearest name is {nearest!r}.")
        if not isinstance(words, str) or not words.strip():
            raise ConfigError(f"The frame {name!r} must be a string with some text, not {words!r}.")
        needed, given = set(PLACEHOLDER.findall(FRAMES[name])), set(PLACEHOLDER.findall(words))
        if odd := given - needed or needed - given:
            problem = "has the unknown" if given - needed else "lacks the"
            raise ConfigError(
                f"The frame {name!r} {problem} placeholder {{{min(odd)}}}. "
                f"Its default is {FRAMES[name]!r}."
            )
        if name in ("small_examples", "small_known"):
            rows = [[cell.strip() for cell in row.split("|")] for row in words.strip().splitlines()]
            if {(len(row), row[-1]) for row in rows} != {(3, "Yes"), (3, "No")}:
                raise ConfigError(
                    f"Each line of the frame {name!r} is `text | claim | Yes` or `text | claim | "
                    "No`, and it needs some of each."
                )
        if name.endswith("_header") and not is_header(f"[{words}]"):
            raise ConfigError(
                f"The frame {name!r} must be 2 to 49 letters, digits or spaces, a letter first and "
                "with no brackets, so that data which imitates it can be fenced."
            )
    return Frames(changes) if changes else DEFAULT
