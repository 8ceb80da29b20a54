"""Questions to a person, and messages for them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ail._calls.call import Call
from ail._calls.chain import make
from ail._calls.settings import UI
from ail._concurrency.execution import invoke
from ail._conversation.conversation import Conversation
from ail._conversation.terminal import TERMINAL
from ail._data.errors import CancelError, ConfigError
from ail._scope import scope
from ail._text import phrases
from ail._text.prompts import render
from ail._text.text import half_width


def checked_ui(ui: UI | None) -> UI | None:
    for name in ("ask_user", "confirm", "show"):
        if ui is not None and not callable(getattr(ui, name, None)):
            raise ConfigError(f"A ui needs ask_user, confirm and show. This one has no {name}.")
    return ui


async def _reach(conversation: Conversation, name: str, message: object, **about: Any) -> Any:
    conversation.require_open()
    ui = conversation.settings.ui
    text = render(message)
    action: Callable[[str], Awaitable[Any]]
    journal, is_open = scope().journal, name != "show" and not _is_attended(conversation, name)
    if is_open and not conversation.settings.wait and not (journal and journal.can_pause):
        raise ConfigError(
            "Under wait=False a question needs a durable run to carry on from. Make this call "
            "inside an @ai.skill(durable=True), outside any job."
        )
    if is_open and journal is not None:
        action = partial(conversation.engine.stored_answer, conversation, name, about)
    elif ui is None:
        action = getattr(TERMINAL, name)
    else:
        action = partial(invoke, getattr(ui, name), owner=ui)
    try:
        return await make(Call("ui", name, text, conversation.settings, lambda _: action(text)))
    except EOFError as error:
        raise CancelError("The input ended before the question was answered.") from error


def _is_attended(conversation: Conversation, name: str) -> bool:
    """Whether a ui was chosen for this kind of question. If not, a durable run stores it."""
    ui: Any = conversation.settings.ui
    is_scripted = ui is conversation.engine.independent.settings.agent._default_ui
    return ui is not None and (not is_scripted or ui.answers(name))


async def ask_user(conversation: Conversation, prompt: object) -> str:
    answer = await _reach(conversation, "ask_user", prompt)
    if not isinstance(answer, str):
        raise ConfigError(f"The ui's ask_user must return a str, not {type(answer).__name__}.")
    return answer


async def confirm(
    conversation: Conversation,
    message: object,
    tool: str | None = None,
    args: dict[str, Any] | None = None,
) -> bool:
    """`tool` and `args` are the call that is to be approved, if it is one."""
    answer = await _reach(conversation, "confirm", message, tool=tool, args=args)
    if isinstance(answer, str):
        answer = half_width(answer).strip().rstrip(".。!").casefold() in phrases.CONSENT
    if answer is not True:
        raise CancelError(f"Not confirmed: {render(message)}")
    return True


async def show(conversation: Conversation, message: object) -> None:
    await _reach(conversation, "show", message)
