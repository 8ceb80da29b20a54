"""Changes of a conversation that take effect together, or not at all."""

from ail._conversation.attempt import current_attempt
from ail._conversation.conversation import Conversation
from ail._data.messages import Checkpoint, Message
from ail._data.transcript import Change, State


class Draft:
    """A conversation as it will be. Others' turns of the meantime are not in it."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.state = conversation.state
        self._changes: list[Change] = []

    @property
    def history(self) -> tuple[Message, ...]:
        return self.conversation.preface + self.state.entries

    @property
    def view(self) -> Conversation:
        """A conversation with the changes so far, to make requests from."""
        if not self._changes:
            return self.conversation
        view = self.conversation.branch()
        view.state = State(self.history)
        return view

    def add(self, change: Change) -> None:
        self.state = change.apply(self.state)
        # A branch passes on the turns after its start, so it must only grow.
        if self.conversation.records and not (change.replaces and self.conversation.is_branch):
            self._changes.append(change)

    async def commit(self, *entries: Message, checkpoint: Checkpoint | None = None) -> None:
        """Record the changes and then `entries`: all of them or, if the store fails, none."""
        if entries:
            self.add(Change(entries, checkpoint))
        changes, self._changes = self._changes, []
        if len(changes) > 1 and current_attempt() is None:
            return await self.conversation.settle(changes)
        for each in changes:
            await self.conversation.commit(each)
