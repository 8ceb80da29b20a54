"""A trace as HTML, with no script and nothing to fetch."""

import html
from collections import Counter
from collections.abc import Iterator

from ail._calls.tracing.console import duration, figures, title
from ail._calls.tracing.findings import SETBACKS, is_cancelled, is_failure, problems, slowest
from ail._calls.tracing.records import Part, Span
from ail._calls.tracing.style import STYLE
from ail._data.fencing import printable
from ail._data.secrets import redact

OPEN_ROWS = 40  # rows unfold, outermost first, while no more than these show
LISTED = 5
GIST_CHARS = 160
REPEATED_CHARS = 400  # a longer text is written once, and linked to after that
_LABELS = {"model": ("prompt", "reply"), "tool": ("arguments", "result")}
_PLURALS = {"HTTP retry": "HTTP retries"}


def fragment(root: Span) -> str:
    # The last two classes stop a notebook from typesetting what lies between dollar signs.
    classes = "ail tex2jax_ignore mathjax_ignore"
    return f'<style>{STYLE}</style><div class="{classes}">{_Page(root).written()}</div>'


def document(root: Span) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!doctype html><meta charset="utf-8"><title>AIL trace</title>'
        '<meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">{fragment(root)}'
    )


def _safe(text: str) -> str:
    return html.escape(printable(text), quote=False)


def _gist(text: str, most: int = GIST_CHARS) -> str:
    return _safe(" ".join(text[:most].split()) + "…" * (len(text) > most))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _PLURALS.get(noun, f'{noun}s')}"


def _labelled(label: str, markup: str) -> str:
    return f'<div class="text"><span>{_safe(label)}</span>{markup}</div>'


def _tone(span: Span) -> str:
    if span.kind in SETBACKS:
        return "setback"
    return "bad" if span.error and not is_cancelled(span) else ""


def _outcome(span: Span) -> str:
    if is_cancelled(span):
        return "cancelled"
    own = span.error or span.output or span.input
    return _outcome(span.children[0]) if not own and len(span.children) == 1 else own


class _Page:
    def __init__(self, root: Span) -> None:
        self.root = root
        spans = list(root.walk())
        self.seconds = max(span.started + span.seconds for span in spans) - root.started or 1e-9
        # One notebook may show several traces.
        self.ids = {span: f"{id(root) >> 4 & 0xFFFFFF:x}-{n}" for n, span in enumerate(spans)}
        self.parents = {child: span for span in spans for child in span.children}
        calls = sorted((s for s in spans if s.kind == "model"), key=lambda span: span.started)
        self.numbers = {span: number for number, span in enumerate(calls, 1)}
        self.failures = set(filter(is_failure, spans))
        self.unfolded = set(self._first_rows())
        self.shown_in: dict[str, Span] = {}
        # A tree of all chats: an earlier node and the next message give a node, and its first call.
        self.chats: dict[tuple[int, Part], tuple[int, Span]] = {}
        self.schemas: dict[Part, str] = {}

    def _first_rows(self) -> Iterator[Span]:
        waiting = list(self.root.children)
        for span in waiting:
            is_call = span.kind in _LABELS  # its body has whole prompts
            if span.children and not is_call and len(waiting) + len(span.children) <= OPEN_ROWS:
                waiting += span.children
                yield span

    def written(self) -> str:
        rows = "".join(map(self._row, self.root.children))
        schemas = "".join(
            f'<details><summary>{_safe(name)}</summary><div class="body" id="{anchor}">'
            f"{self._text(self.root, 'schema', text)}</div></details>"
            for (name, text), anchor in self.schemas.items()
        )
        groups = [self._problem(group) for group in problems(self.root)]
        if rest := groups[2 * LISTED :]:
            more = f"<details><summary>{len(rest):,} more</summary>{''.join(rest)}</details>"
            groups[2 * LISTED :] = [more]
        slow = map(self._slow, slowest(self.root, LISTED) if len(self.numbers) > 1 else ())
        sections = {
            "What went wrong": "".join(groups),
            "Slowest calls": "".join(slow),
            "Timeline": rows,
            "Tools and schemas": schemas,
        }
        return self._heading() + "".join(f"<h4>{h}</h4>{s}" for h, s in sections.items() if s)

    def _heading(self) -> str:
        root, calls = self.root, len(self.numbers)
        hits = sum(call.from_cache for call in self.numbers)
        silent = sum(not any(call.usage or ()) for call in self.numbers) - hits
        tokens = "tokens not reported" if 0 < silent == calls else _count(root.tokens, "token")
        if 0 < silent < calls:
            tokens += f" (not reported for {_count(silent, 'call')})"
        tokens = f"{hits:,} from the cache, {tokens}" if hits else tokens
        ending = f'<p class="bad">Ended by {_gist(root.error, 1000)}</p>' if root.error else ""
        return (
            f"<h3>{_count(calls, 'model call')}, {tokens}, {duration(self.seconds)}</h3>"
            f"<p>{self._badges(root) or 'Nothing failed.'}</p>{ending}"
        )

    def _badges(self, span: Span) -> str:
        inner = [each for each in span.walk() if each is not span or span is self.root]
        failed = sum(each in self.failures for each in inner)
        setbacks = Counter(SETBACKS[each.kind] for each in inner if each.kind in SETBACKS)
        return f'<em class="bad">{_count(failed, "failure")}</em>' * bool(failed) + "".join(
            f'<em class="setback">{_count(number, noun)}</em>' for noun, number in setbacks.items()
        )

    def _problem(self, group: list[Span]) -> str:
        first = group[0]
        places = [self.parents[span] if span.kind in SETBACKS else span for span in group]
        links = [self._link(span, self._path(span)) for span in dict.fromkeys(places)]
        where = f"<p>{links[0]}</p>"
        if len(links) > 1:
            listed = "".join(f"<p>{link}</p>" for link in links)
            where = f"<details><summary>in {len(links):,} places</summary>{listed}</details>"
        return (
            f'<div class="finding"><span>{len(group):,} &times;</span><div>'
            f'<span class="{_tone(first)}"><b>{_safe(redact(title(first)))}</b>'
            f"{_gist(first.error or first.input, 300)}</span>{where}</div></div>"
        )

    def _slow(self, span: Span) -> str:
        asked = next((text for role, text in span.messages[::-1] if role == "user"), span.input)
        return (
            f'<div class="finding"><span>{duration(span.seconds)}</span><div>'
            f"{self._link(span, self._path(span))}&ensp;{self._badges(span)}"
            f'<span class="quiet">{_gist(asked, 60)}</span></div></div>'
        )

    def _name(self, span: Span) -> str:
        name = _safe(redact(title(span)))
        return f"{name} #{self.numbers[span]}" if span in self.numbers else name

    def _path(self, span: Span) -> str:
        parent = self.parents.get(span, self.root)
        outer = "" if parent is self.root else f"{self._path(parent)} &rsaquo; "
        return outer + self._name(span)

    def _link(self, span: Span, markup: str = "") -> str:
        return f'<a href="#{self.ids[span]}">{markup or self._name(span)}</a>'

    def _row(self, span: Span) -> str:
        left = (span.started - self.root.started) / self.seconds
        bar = f"left:{left:.2%};width:{span.seconds / self.seconds:.2%}"
        calls = 0 if span.kind == "model" else sum(each in self.numbers for each in span.walk())
        cells = (
            f'<span class="what"><b>{self._name(span)}</b>{self._badges(span)}'
            f'<span>{_gist(_outcome(span))}</span></span><span class="figures">'
            f"{f'{calls:,} calls, ' * (calls > 1)}{figures(span)}</span>"
            f'<span class="track"><i style="{bar}"></i></span>'
        )
        classes, body = f"row {html.escape(span.kind)} {_tone(span)}", "".join(self._body(span))
        if not body:
            return f'<div class="{classes}" id="{self.ids[span]}">{cells}</div>'
        # A browser unfolds all that hides the target of a link, so the id is on the body.
        return (
            f'<details{" open" * (span in self.unfolded)}><summary class="{classes}">{cells}'
            f'</summary><div class="body" id="{self.ids[span]}">{body}</div></details>'
        )

    def _body(self, span: Span) -> Iterator[str]:
        given, got = _LABELS.get(span.kind, ("input", "result"))
        if span.messages:
            yield from self._prompt(span)
        elif span.input:
            yield self._text(span, "reason" if span.kind in SETBACKS else given, span.input)
        yield from map(self._row, span.children)
        # What a block or an operation only passed on is in its own row, and in the row beneath.
        is_own = span.kind in _LABELS or not span.children
        is_new = len(span.output) > 60 and sum(s.output == span.output for s in span.walk()) == 1
        if span.output and (is_own or is_new):
            yield self._text(span, f"{got}, cut off" if span.error else got, span.output, "output")
        if span in self.failures:
            yield self._text(span, "error", span.error, "error")

    def _prompt(self, span: Span) -> Iterator[str]:
        """Its messages, with a link in place of a long start that an earlier call was sent too."""
        system, *chat = span.messages
        node, shared, source = 0, 0, span
        for index, message in enumerate(chat, 1):
            node, first = self.chats.setdefault((node, message), (len(self.chats) + 1, span))
            if first is not span and index < len(chat):
                shared, source = index, first
        if system[1]:
            yield self._text(span, *system)
        if shared > 2:
            link = self._link(source)
            yield _labelled("history", f"<p>The first {shared:,} messages of {link}</p>")
        yield from (self._text(span, *message) for message in chat[shared if shared > 2 else 0 :])
        links = []
        for part in span.schemas:
            anchor = self.schemas.setdefault(part, f"{self.ids[self.root]}-{len(self.schemas)}")
            links.append(f'<a href="#{anchor}">{_safe(part[0])}</a>')
        if links:
            yield _labelled("offered", f"<p>{', '.join(links)}</p>")

    def _text(self, span: Span, label: str, text: str, style: str = "") -> str:
        is_long = len(text) > REPEATED_CHARS
        if is_long and (first := self.shown_in.setdefault(text, span)) is not span:
            rest = f"all {len(text):,} characters are in {self._link(first)}"
            return _labelled(label, f'<pre class="{style}">{_gist(text)}\n({rest})</pre>')
        return _labelled(label, f'<pre class="{style}">\n{_safe(text)}</pre>')
