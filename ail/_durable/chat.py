"""What a durable run leaves in the stored conversation that it was called in."""

import sqlalchemy as sa

from ail._calls.journal import TOLD_CHARS, Entry
from ail._data.fencing import fenced
from ail._data.messages import Message
from ail._data.transcript import Change
from ail._data.wording import Frames
from ail._store.runs import give_up
from ail._store.store import Store
from ail._text.prompts import render


def add_to_chat(connection: sa.Connection, store: Store, call: Entry, change: Change) -> None:
    """Add turns, unless the conversation has been deleted since the call."""
    where = connection, call["user"] or "", call["id"]
    log = store.logs.id_in(*where)
    if not call["was_stored"] or (log and call.get("log", log) == log):
        store.logs.append_in(*where, [change])


def cancel_run(
    store: Store, frames: Frames, id: str, user: str | None, connection: sa.Connection
) -> bool:
    """Give a run up. Its chat is told of the tools that ran, or a model would call them again."""
    if (found := give_up(connection, id, user)) is None:
        return False
    run, entries = found
    tools = [entry for entry in entries.values() if entry and "args" in entry]
    if tools and run.call["id"] is not None:
        note = frames.sections(tool_calls="\n".join(_told(entry, frames) for entry in tools))
        add_to_chat(connection, store, run.call, Change((Message("note", note),)))
    return True


def _told(entry: Entry, frames: Frames) -> str:
    output = render(entry["value"], []) if "value" in entry else frames.say("tool_unknown")
    call = f"{entry['call'][1]}({entry['args']})"
    return fenced(frames.say("tool_returned", call=call, output=output[:TOLD_CHARS]))
