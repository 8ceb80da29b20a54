"""Questions to a person, and messages for them."""

from collections.abc import Awaitable
from functools import partial
from typing import Any, Protocol

from ail._calls.chain import call
from ail._calls.journal import JOURNAL, Call
from ail._concurrency.execution import invoke
from ail._conversation.conversation import Conversation
from ail._conversation.terminal import TERMINAL
from ail._data.errors import CancelError, ConfigError
from ail._text import phrases
from ail._text.prompts import render
from ail._text.text import half_width


class UI(Protocol):
    """Where `ask_user`, `confirm` and `show` go. Each method may be blocking or async."""

    def ask_user(self, prompt: str, /) -> str | Awaitable[str]: ...
    def confirm(self, message: str, /) -> bool | str | Awaitable[bool | str]: ...
    def show(self, message: str, /) -> Awaitable[None] | None: ...


def checked_ui(ui: UI | None) -> UI | None:
    for name in ("ask_user", "confirm", "show"):
        if ui is not None and not callable(getattr(ui, name, None)):
            raise ConfigError(f"A ui needs ask_user, confirm and show. This one has no {name}.")
    return ui


async def _reach(conversation: Conversation, name: str, message: object) -> Any:
    conversation.require_open()
    ui = conversation.settings.ui
    method = getattr(TERMINAL if ui is None else ui, name)
    action = method if ui is None else partial(invoke, method, owner=ui)
    text, journal = render(message), JOURNAL.get()
    if journal is not None and name != "show" and not _is_attended(conversation, name):
        from ail._durable.waiting import wait_for_answer

        action = partial(wait_for_answer, conversation, journal, name)
    try:
        return await call(Call("ui", name, text, conversation.settings.user), partial(action, text))
    except EOFError as error:
        raise CancelError("The input ended before the question was answered.") from error


def _is_attended(conversation: Conversation, name: str) -> bool:
    """Whether a ui was chosen for this kind of question. If not, a durable run stores it."""
    ui: Any = conversation.settings.ui
    is_scripted = ui is conversation.engine.agent._default_ui
    return ui is not None and (not is_scripted or ui.answers(name))


async def ask_user(conversation: Conversation, prompt: object) -> str:
    answer = await _reach(conversation, "ask_user", prompt)
    if not isinstance(answer, str):
        raise ConfigError(f"The ui's ask_user must return a str, not {type(answer).__name__}.")
    return answer


async def confirm(conversation: Conversation, message: object) -> bool:
    answer = await _reach(conversation, "confirm", message)
    if isinstance(answer, str):
        answer = half_width(answer).strip().rstrip(".。!").casefold() in phrases.CONSENT
    if answer is not True:
        raise CancelError(f"Not confirmed: {render(message)}")
    return True


async def show(conversation: Conversation, message: object) -> None:
    await _reach(conversation, "show", message)
