"""Lists of options or items, and how many of them go in one request."""

from collections.abc import Sequence

from ail._data.errors import ConfigError
from ail._data.fencing import fence, fenced
from ail._data.messages import Attachment
from ail._text.prompts import render

WINDOW_CHARS = 24_000


def render_items(
    items: Sequence[object], earlier: tuple[Attachment, ...]
) -> tuple[list[str], tuple[Attachment, ...]]:
    attachments = list(earlier)
    labels = [render(item, attachments) for item in items]
    blank = [i for i, label in zip(items, labels, strict=True) if label == type(i).__name__ != i]
    if len({id(item) for item in blank}) > len(set(map(type, blank))):
        raise ConfigError(
            f"The model cannot tell one {type(blank[0]).__name__} from another. Give the class "
            "public attributes or a __str__."
        )
    return labels, tuple(attachments)


def self_numbered(window: list[int], labels: Sequence[str]) -> list[int]:
    """The window with an item such as `2` in second place, so that a reply of 2 means one thing."""
    if not any(labels[index].isdigit() for index in window):
        return window
    indices = {labels[index]: index for index in reversed(window)}
    placed = [indices.get(str(number)) for number in range(1, len(window) + 1)]
    others = iter([index for index in window if index not in placed])
    return [next(others) if index is None else index for index in placed]


def entry(label: str) -> str:
    """A label as a list entry. One of several lines is fenced, or it could pass for several."""
    text = fence(label) if len(label.splitlines()) > 1 else fenced(label)
    return label if text is label else f"\n{text}"


def numbered(labels: Sequence[str]) -> str:
    return "\n".join([f"{number}. {entry(label)}" for number, label in enumerate(labels, 1)])


def window_size(labels: Sequence[str], largest: int, smallest: int) -> int:
    """As many labels as make about WINDOW_CHARS, within the bounds."""
    chars = sum(map(len, labels))
    return max(smallest, min(largest, WINDOW_CHARS * len(labels) // max(chars, 1)))
