"""The rule for the names of users, conversations, jobs and runs."""

from ail._data.errors import ConfigError

MAX_NAME_CHARS = 256


def check_name(kind: str, name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARS) or any(
        c < " " or "\ud800" <= c <= "\udfff" for c in (() if name.isprintable() else name)
    ):
        raise ConfigError(
            f"`{kind}` must be a string that is not empty, with no control characters and at most "
            f"{MAX_NAME_CHARS} others, not {name!r:.80}."
        )
    return name
