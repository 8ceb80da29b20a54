import json
import re
from contextlib import suppress

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import Replies, both
from wire import KEY, URL, add, completion, delta, events, failure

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


def words(trace):
    """The page's text, by section."""
    page = trace._repr_html_().partition("</style>")[2]
    parts = (" ".join(re.sub("<[^>]*>", " ", part).split()) for part in re.split("</?h4>", page))
    return {"heading": next(parts), **dict(zip(parts, parts, strict=True))}


def test_the_page_says_what_went_wrong(httpx2_mock):
    ai = ail.Runtime(ail.agents.OpenAIAgent("m", api_key=KEY, base_url=URL))
    busy, cut = failure(503, f"busy <i> {KEY}"), events(delta("Your <b>refund"), delta(f" {KEY}"))
    httpx2_mock.post(f"{URL}/chat/completions").side_effect = [busy, busy, completion(), cut]
    with pytest.raises(ail.AgentError), ai.trace() as t, ai.context():
        ai.ask("One")
        list(ai.stream("Two"))
    assert [span.kind for span in t.calls[0].children] == ["http-retry"] * 2
    assert t.calls[1].output == "Your <b>refund [hidden]"
    page = words(t)
    assert page["heading"].startswith("2 model calls, 15 tokens (not reported for 1 call)")
    assert "1 failure 2 HTTP retries Ended by ProviderError" in page["heading"]
    assert re.fullmatch(
        r"1 &times; model m .* cut off\. context .* #2 "
        r"2 &times; HTTP retry .* 503: busy &lt;i&gt; \[hidden\] context .* #1",
        page["What went wrong"],
    )
    assert "user Two reply, cut off Your &lt;b&gt;refund [hidden]" in page["Timeline"]
    assert KEY not in t._repr_html_()


async def test_each_task_has_a_row_and_only_the_one_that_failed_is_blamed():
    ai = ail.AsyncRuntime(Replies("ok"))
    has_asked = anyio.Event()

    async def slow():
        await ai.ask("Hello")
        has_asked.set()
        await anyio.sleep_forever()

    async def broken():
        await has_asked.wait()
        raise LookupError("no order")

    with suppress(LookupError):
        async with ai.trace() as t, ai.parallel() as p:
            p.task(slow)
            p.task(broken)
    assert set(shape(t.children[0])) == {
        "parallel",
        ("task slow", ("ask", "Replies")),
        "task broken",
    }
    assert t.children[0].error == "LookupError: no order"
    page = words(t)
    assert page["heading"].startswith("1 model call, tokens not reported")
    assert "task broken LookupError" in page["What went wrong"]
    assert "task slow" not in page["What went wrong"]
    assert "task slow cancelled" in page["Timeline"]


def test_a_result_that_cannot_be_shown_does_not_fail_its_task():
    class Detached:
        def __repr__(self):
            raise RuntimeError("The session is closed.")

    ai = ail.Runtime(Replies())
    with ai.trace(), ai.parallel() as p:
        p.task(Detached)
    assert isinstance(p.results[0], Detached)


def test_a_long_run_is_folded_and_names_its_slowest_calls():
    ai = ail.Runtime(ScriptedAgent(ask="ok"))
    with ai.trace() as t:
        list(ai.map(lambda n: ai.ask(f"Ticket {n}"), range(60), limit=1))
    t.calls[41].seconds = 90
    assert re.match(r"90.00 s map &rsaquo; item 41 .*? Ticket 41 ", words(t)["Slowest calls"])
    page = t._repr_html_()
    assert "<details open" not in page
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))


@pytest.mark.parametrize("length", [1, 2000])
def test_the_page_grows_in_step_with_a_conversation(length):
    def page(turns):
        ai = ail.Runtime(ScriptedAgent(act="Done."))
        with ai.trace() as t, ai.context(tools=[add]):
            for turn in range(turns):
                ai.act(f"{turn}{'x' * length}!")
        return t._repr_html_()

    short, long = page(20), page(80)
    assert len(long) < 4.2 * len(short)
    assert all(f"{turn}{'x' * length}!" in long for turn in range(80))
    assert long.count("Add two integers.") == 1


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
