"""Lists of options or items, and how many of them go in one request."""

from collections.abc import Sequence

from ail._fencing import fence, fenced
from ail._messages import Attachment
from ail._prompts import render

WINDOW_CHARS = 24_000


def render_items(
    items: Sequence[object], earlier: tuple[Attachment, ...]
) -> tuple[list[str], tuple[Attachment, ...]]:
    attachments = list(earlier)
    return [render(item, attachments) for item in items], tuple(attachments)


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
