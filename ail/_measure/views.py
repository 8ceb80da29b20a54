"""A `Report` as text for a terminal, and as HTML for a notebook of any theme."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import accumulate
from typing import Any

from ail._data.fencing import printable

ROWS, CLASSES = 8, 100  # the most that a table and the matrix show
FEW = 12  # a matrix of more classes has small cells, and comes last
RIGHT, WRONG = "#3b8eea", "#e8710a"
_CELL = "text-align:left;padding:2px 14px 2px 0"


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text)
    return len(text) + wide - sum(unicodedata.category(each) in ("Mn", "Cf") for each in text)


def _short(value: object, width: int = 44) -> str:
    """One line that is safe to print, of at most `width` columns."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
    text = printable(" ".join(text[: 8 * width].split())).encode(errors="replace").decode()
    if _width(text) <= width:
        return text
    return text[: sum(used < width for used in accumulate(map(_width, text)))] + "…"


def _summary(report: Any) -> Iterator[str]:
    count, raised = len(report.items), [each.error for each in report.items if each.error]
    yield (
        f"Accuracy {report.accuracy:.1%} on {count:,} items "
        f"(95% interval {report.low:.1%} to {report.high:.1%})"
    )
    if report.baseline is not None:
        yield f"Always giving the commonest label: {report.baseline:.1%}"
    if report.mean_error is not None:
        yield f"Mean error: {report.mean_error:.4g}"
    cost = "" if report.cost is None else f", cost {report.cost:.6f}"
    spent = f"{report.calls:.2f} calls, {report.tokens:,.0f} tokens{cost}"
    yield f"An item: {spent}, {report.seconds:.2f} s"
    if raised:
        yield f"{len(raised):,} raised and count as wrong. The first: {_short(raised[0], 120)}"
    if (change := report.comparison) is not None:
        yield (
            f"Against the earlier report: {change.verdict} (p = {change.p_value:.2g}). "
            f"{len(change.fixed):,} fixed, {len(change.broke):,} broke"
            + (f", {change.before:.1%} to {change.after:.1%}" if change.paired else "")
        )
        if left_out := count - change.paired:
            yield f"That leaves out {left_out:,} items whose input or label it does not have"


def _tables(report: Any) -> Iterator[tuple[str, list[list[str]]]]:
    """Each table that has rows: its title, then its heading and first rows."""
    sizes, change = Counter(repr(each.label) for each in report.items), report.comparison
    recall = [(k, f"{share:.1%}", sizes[repr(k)]) for k, share in report.recall.items()]
    tables: list[tuple[str, str, list[Any]]] = [
        ("Fields", "field accuracy", [(k, f"{share:.1%}") for k, share in report.fields.items()]),
        ("Recall, worst first", "label recall items", recall),
        ("Confusions", "label result items", report.confusions),
    ]
    listed = {"Fixed": change.fixed, "Broke": change.broke} if change else {"Errors": report.errors}
    for title, items in listed.items():
        tables.append((title, "position input label result", list(map(_row, items))))
    for title, heading, rows in tables:
        if rows:
            first = rows if title == "Fields" else rows[:ROWS]
            more = f" ({ROWS} of {len(rows):,})" if len(rows) > len(first) else ""
            yield title + more, [heading.split(), *([*map(_short, row)] for row in first)]


def _row(item: Any) -> tuple[Any, ...]:
    label, result = item.label, item.error or item.result
    if type(label) is type(result) is dict and label != result:  # only the fields that differ
        names = [name for name in label if label[name] != result.get(name)]
        label, result = ({name: each.get(name) for name in names} for each in (label, result))
    return item.position, item.input, label, result


def text(report: Any) -> str:
    lines = list(_summary(report))
    for title, rows in _tables(report):
        lines += ["", title]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (c + " " * (width - _width(c)) for c, width in zip(row, widths, strict=True))
            lines.append(f"  {'  '.join(cells).rstrip()}")
    return "\n".join(lines)


def html(report: Any) -> str:
    headline, *lines = map(escape, _summary(report))
    parts = [("Accuracy of the most confident items, by the share kept", _curve(report))]
    for title, rows in _tables(report):
        tags = ["th", *["td"] * len(rows)]
        body = "".join(
            "<tr>" + "".join(f'<{tag} style="{_CELL}">{escape(c)}</{tag}>' for c in row) + "</tr>"
            for tag, row in zip(tags, rows, strict=False)
        )
        parts.append((title, f"<table>{body}</table>"))
    matrix = ("Confusion matrix: a row for each label, a column for each result", _matrix(report))
    parts.insert(0 if len(report.recall) <= FEW else len(parts), matrix)
    blocks = "".join(
        f'<div style="max-width:100%;overflow-x:auto"><p><b>{title}</b></p>{body}</div>'
        for title, body in parts
        if body
    )
    return (  # the classes keep a notebook from typesetting what is between two dollar signs
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{headline}</b><br>{"<br>".join(lines)}'
        f'</p><div style="display:flex;flex-wrap:wrap;gap:8px 40px">{blocks}</div></div>'
    )


def _svg(width: int, height: int, shapes: list[str]) -> str:
    return (  # it shrinks a little to fit, and past that it scrolls
        f'<svg width="{width}" viewBox="0 0 {width} {height}" fill="currentColor" font-size="11" '
        f'font-family="sans-serif" style="max-width:100%;min-width:{width * 3 // 4}px;height:auto">'
        f"{''.join(shapes)}</svg>"
    )


def _words(x: float, y: float, words: object, anchor: str = "middle", turn: int = 0) -> str:
    place = f'transform="translate({x:.0f} {y:.0f}) rotate({turn})" text-anchor="{anchor}"'
    return f'<text {place} dy=".35em" pointer-events="none">{escape(_short(words))}</text>'


def _line(path: str) -> str:
    return f'<path d="{path}" stroke="currentColor" opacity=".15"/>'


def _matrix(report: Any) -> str:
    rows = sorted(
        map(str, report.recall), key=lambda name: name.zfill(9) if name.isdigit() else name
    )
    if report.metric or not 1 < len(rows) <= min(CLASSES, len(report.items) - 1):
        return ""
    places, sizes = {name: at for at, name in enumerate(rows)}, Counter[int]()
    other, counts = len(rows), Counter[tuple[int, int]]()
    for each in report.items:
        row = places[str(each.label)]
        counts[row, other if each.error else places.get(str(each.result), other)] += 1
        sizes[row] += 1
    columns = rows + ["(other, or raised)"] * any(column == other for _, column in counts)
    side = max(36 if len(rows) <= FEW else 13, 6 * len(str(max(counts.values()))))
    edge = 24 + 6 * max(_width(_short(name)) for name in columns)
    width, height = edge + side * len(columns), edge + side * len(rows)
    shapes = []
    for at, name in enumerate(columns):
        middle, end = edge + side * (at + 0.5), edge + side * (at + 1)
        shapes += [_words(middle, edge - 6, name, "start", -90), _line(f"M{end} {edge}V{height}")]
        if at < other:
            shapes += [_words(edge - 6, middle, name, "end"), _line(f"M{edge} {end}H{width}")]
    for (row, column), count in counts.items():
        x, y = edge + side * column, edge + side * row
        tip = escape(f"{_short(rows[row], 80)} → {_short(columns[column], 80)}: {count}")
        shade = 0.25 + count / sizes[row] / 2
        shapes.append(
            f'<rect x="{x}" y="{y}" width="{side}" height="{side}" '
            f'fill="{RIGHT if row == column else WRONG}" opacity="{shade:.2f}">'
            f"<title>{tip}</title></rect>{_words(x + side / 2, y + side / 2, count)}"
        )
    return _svg(width + 1, height + 1, shapes)


def _curve(report: Any) -> str:
    """Items of equal confidence are kept together, and those with none are kept last."""
    items = sorted(report.items, key=lambda each: -(each.confidence or 0))
    totals = enumerate(accumulate(each.score for each in items), 1)
    steps = {items[n - 1].confidence or 0: (n / len(items), total / n) for n, total in totals}
    if len(steps) < 2:
        return ""
    floor = min(int(10 * min(accuracy for _, accuracy in steps.values())) // 2 * 2, 8) / 10
    points = {
        c: (44 + 360 * s, 230 - 200 * (a - floor) / (1 - floor)) for c, (s, a) in steps.items()
    }
    shapes = [_words(224, 266, "share kept (dots: the least confidence kept)")]
    for tick in range(5):
        y, accuracy = 230 - 50 * tick, floor + (1 - floor) * tick / 4
        shapes += [_line(f"M44 {y}H404"), _words(38, y, f"{accuracy:.0%}", "end")]
        shapes.append(_words(44 + 90 * tick, 246, f"{tick / 4:.0%}"))
    path = " ".join(f"{x},{y:.1f}" for x, y in {round(x): y for x, y in points.values()}.items())
    shapes.append(f'<polyline points="{path}" fill="none" stroke="{RIGHT}" stroke-width="2"/>')
    marked = 0.0
    for confidence, (x, y) in points.items():
        if confidence and x - marked >= 70:
            dot, marked = f'<circle cx="{x:.0f}" cy="{y:.1f}" r="3.5" fill="{RIGHT}"/>', x
            scale = 10 ** (2 - int(math.log10(max(1 - confidence, 1e-6))))  # 0.9991 is not 0.99
            shapes += [dot, _words(x, y - 14, int(confidence * scale) / scale)]
    return _svg(430, 276, shapes)
