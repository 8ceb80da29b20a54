import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import Replies, both
from wire import KEY, add

import ail
from ail.testing import ScriptedAgent


def shape(span):
    return (
        (span.name or span.kind, *map(shape, span.children))
        if span.children
        else span.name or span.kind
    )


@both
async def test_a_trace_has_every_block_call_and_re_ask(tmp_path):
    ail.agents.OpenAIAgent("m", api_key=KEY)
    ai = ail.AsyncRuntime(Replies("<script>", "fail\nweak", "ok", "hm", "pass", '{"tool": "add"}'))
    async with ai.trace() as t, ai.context(tools=[add]):
        async with ai.retry():
            await ai.validate(await ai.ask(f"My key is {KEY}"), "Good")
        async with ai.trace() as inner, ai.timeout("1m"), ai.parallel() as p:
            p.act("Sum")
    call = "Replies"
    assert shape(t.children[0]) == (
        "context",
        ("retry, attempt 1", ("ask", call), ("validate", call)),
        ("retry, attempt 2", ("ask", call), ("validate", call, "re-ask", call)),
        ("trace", ("timeout 60 s", ("parallel", ("act", call, "add")))),
    )
    assert (len(t.calls), len(inner.calls), t.calls[3].output) == (6, 1, "hm")
    assert "[Reason]\nweak" in t.calls[2].input
    assert "! ValidationError: weak" in repr(t)
    assert "> it does not clearly say pass or fail" in repr(t)
    t.save(tmp_path / "trace.html")
    page = (tmp_path / "trace.html").read_text("utf-8")
    assert t._repr_html_() in page
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", KEY, "http"[:4] + "s://", "src="))


def test_debug_prints_a_live_tree(monkeypatch, capsys):
    def reply(call):
        assert "> user: 你好" in capsys.readouterr().err
        return "a\x1b[2J" + "b" * 5000

    ai = ail.Runtime(ScriptedAgent(ask=reply, act=("add", {})))
    monkeypatch.setenv("AIL_DEBUG", "1")
    ai.ask("你好")
    printed = capsys.readouterr().err
    assert all(part in printed for part in ("│ │ < a\\x1b[2J", "more characters", "→ 1252 tokens"))
    ai.conversation(tools=[add]).act("Sum")
    assert "tools: add" in capsys.readouterr().err
    monkeypatch.setenv("AIL_DEBUG", "0")
    ai.conversation(tools=[add]).act("Sum")
    assert capsys.readouterr().err == ""


@pytest.fixture
def exported(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works only once
    return exporter.get_finished_spans


@both
async def test_opentelemetry_spans_nest_and_hold_no_content(exported):
    ai = ail.AsyncRuntime(
        ScriptedAgent(ask="secret", act=("lookup", {"name": "secret"}), validate="secret")
    )

    @ai.tool
    def lookup(name):
        with trace.get_tracer("app").start_as_current_span("query"):
            return name

    with trace.get_tracer("app").start_as_current_span("request"):
        async with ai.parallel() as p:
            p.ask("secret")
            p.act("secret")
        with pytest.raises(ail.ValidationError):
            await ai.validate("secret", "secret")
    spans = {span.context.span_id: span for span in exported()}

    def path(span):
        return (*path(spans[span.parent.span_id]), span.name) if span.parent else (span.name,)

    assert {path(span) for span in spans.values()} >= {
        ("request", "ail.block parallel", "invoke_workflow ask", "chat scripted"),
        ("request", "ail.block parallel", "invoke_agent act", "execute_tool lookup", "query"),
        ("request", "invoke_workflow validate", "chat scripted"),
    }
    chat = next(span for span in spans.values() if span.name == "chat scripted")
    assert chat.kind == trace.SpanKind.CLIENT
    assert {"gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.usage.input_tokens"} <= set(
        chat.attributes
    )
    assert [span.attributes["error.type"] for span in spans.values() if not span.status.is_ok] == [
        "ValidationError"
    ]
    assert not any("secret" in span.to_json() for span in spans.values())


def test_opentelemetry_content_on_request(exported, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    ail.Runtime(ScriptedAgent(act=("add", {"a": 1}))).conversation(tools=[add]).act("Sum")
    chat, tool, _ = (span.attributes for span in exported())
    assert json.loads(chat["gen_ai.input.messages"])[1]["parts"][0]["content"].endswith("Sum")
    assert (tool["gen_ai.tool.call.arguments"], tool["gen_ai.tool.call.result"]) == (
        '{"a": 1}',
        "2",
    )


def test_watching_uses_up_no_iterator():
    def rows():
        return {"rows": iter([1, 2])}

    ai = ail.Runtime(ScriptedAgent(act=("rows", {})))
    with ai.trace(), ai.context(tools=[rows]):
        assert ai.act("x") == '{"rows": [1, 2]}'


def test_a_result_that_holds_itself_is_traced():
    def loop():
        items = []
        items.append(items)
        return items

    ai = ail.Runtime(ScriptedAgent(act=("loop", {})))
    with ai.trace(), ai.context(tools=[loop]):
        assert ai.act("x") == "[[...]]"
