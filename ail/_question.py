"""A waiting question. It stands below the errors, since one of them carries it."""

from typing import Any, NamedTuple


class _Asked(NamedTuple):
    id: str
    kind: str
    text: str


class Question(_Asked):
    """What a durable run is waiting to be told. `kind` is confirm or ask_user.

    It unpacks as (id, kind, text). `tool` and `args`, as JSON data, are the call to be approved, if
    it is one. `run` and `conversation` are the ids of those that it was asked in.
    """

    tool: str | None = None
    args: dict[str, Any] | None = None
    run: str = ""
    conversation: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """All seven fields, ready for `json.dumps`."""
        names = *self._fields, "tool", "args", "run", "conversation"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Question":
        question = cls(*(fields[name] for name in cls._fields))
        vars(question).update({k: v for k, v in fields.items() if k not in cls._fields})
        return question
