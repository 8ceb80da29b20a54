"""A trace as HTML, with no script and nothing to fetch."""

from html import escape

from ail._calls.tracing.console import figures, title
from ail._calls.tracing.records import Span

STYLE = """
.ail { font: 14px/1.5 system-ui, sans-serif; color: #1f2430; background: #fff; padding: 12px 16px }
.ail h3 { margin: 0 0 8px; font-size: 15px }
.ail summary { display: grid; grid-template-columns: minmax(0, 1fr) 170px 26%; gap: 12px;
  align-items: center; padding: 2px 0; border-top: 1px solid #eef0f4; cursor: pointer }
.ail summary:hover { background: #f6f7fa }
.ail .what { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; color: #697086 }
.ail b { color: #1f2430; margin-right: 8px }
.ail .figures { color: #697086; font-size: 12px; text-align: right }
.ail .track { position: relative; height: 10px }
.ail .track i { position: absolute; height: 100%; min-width: 2px; border-radius: 2px;
  background: #c3c8d6 }
.ail .operation i { background: #8fa8ee } .ail .model i { background: #3b62d9 }
.ail .tool i, .ail .ui i, .ail .memory i { background: #1d9a6c }
.ail .failed i { background: #d9534a } .ail .failed .what, .ail .failed b { color: #b3362e }
.ail pre { margin: 4px 0 8px; padding: 8px 10px; background: #f6f7fa;
  border-left: 3px solid #c3c8d6;
  white-space: pre-wrap; overflow-wrap: anywhere; font-size: 12px }
.ail pre.output { border-color: #3b62d9 } .ail pre.error { border-color: #d9534a }
"""


def fragment(root: Span) -> str:
    spans = list(root.walk())
    total = max(span.started + span.seconds for span in spans) - root.started or 1e-9
    calls = sum(span.kind == "model" for span in spans)
    rows = "".join(_rows(child, 0, root.started, total) for child in root.children)
    heading = f"{calls} model calls, {root.tokens:,} tokens, {total:.2f} s"
    return f'<style>{STYLE}</style><div class="ail"><h3>{heading}</h3>{rows}</div>'


def document(root: Span) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!doctype html><meta charset="utf-8"><title>AIL trace</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">{fragment(root)}'
    )


def _rows(span: Span, depth: int, start: float, total: float) -> str:
    indent = f"{depth * 18}px"
    bar = f"left:{(span.started - start) / total:.2%};width:{span.seconds / total:.2%}"
    texts = "".join(
        f'<pre class="{name}" style="margin-left:{indent}">{escape(text)}</pre>'
        for name, text in (("input", span.input), ("output", span.output), ("error", span.error))
        if text
    )
    failed = " failed" if span.error or span.kind == "re-ask" else ""
    gist = escape((span.error or span.output or span.input)[:200])
    return (
        f'<details><summary class="{span.kind}{failed}">'
        f'<span class="what" style="padding-left:{indent}">'
        f"<b>{escape(title(span))}</b>{gist}</span>"
        f'<span class="figures">{figures(span)}</span>'
        f'<span class="track"><i style="{bar}"></i></span>'
        f"</summary>{texts}</details>"
    ) + "".join(_rows(child, depth + 1, start, total) for child in span.children)
