import sys

import pytest
import wire
from mcp.server import MCPServer
from mcp_server import server
from mcp_types import CallToolResult, ResourceLink, TextContent
from support import ROOT, Replies, both, free_port, listening

import ail
from ail.testing import ScriptedAgent

SCRIPT = ROOT / "tests" / "mcp_server.py"


@both
async def test_tools_over_stdio_with_paging_errors_and_confirm():
    steps = [
        ("add", {"a": 1, "b": 0}),
        ("add", {"a": "2"}),
        ("refuse", {}),
        ("files.delete", {"path": "x"}),
        "done",
        ("crash", {}),
    ]
    ai = ail.AsyncRuntime(agent := ScriptedAgent(act=steps, confirm=True))
    async with (
        ai.mcp([sys.executable, SCRIPT], confirm=["files.delete"]) as tools,
        ai.context(tools=[tools]),
    ):
        result = await ai.act("Go", max_steps=5)
        with pytest.raises(ail.ToolError, match="MCP server failed"):
            await ai.act("Crash")
    assert [call.result for call in result.calls] == [3, None, "deleted x"]
    assert "no such order" in result.calls[1].error
    assert "less than or equal" in agent.calls[1].prompt
    assert agent.ui.asked == ['Run files.delete with {"path": "x"}?']


def test_over_http_with_an_allow_list_and_a_prefix():
    agent = Replies('{"tool": "far_refuse"}', '{"tool": "far_add", "args": {"a": 2}}')
    ai = ail.Runtime(agent)
    with (
        listening(port := free_port(), SCRIPT, port) as url,
        ai.mcp(f"{url}/mcp", allow=["add"], prefix="far_") as tools,
    ):
        chat = ai.conversation(tools=[tools, wire.add])
        assert chat.act("Go") == "3"
    assert "far_add\nAdd two integers.\nArguments: {" in agent.sent[0]
    assert "refuse" not in agent.sent[0]
    with pytest.raises(ail.ConfigError, match="has ended"):
        chat.act("Again")


@both
async def test_clashes_and_misuse():
    ai = ail.AsyncRuntime(ScriptedAgent(act=("add", {"a": 1}), confirm=False))
    async with ai.mcp(server, confirm=True) as tools:
        with pytest.raises(ail.ConfigError, match="Two tools are named 'add'"):
            ai.conversation(tools=[tools, wire.add])
        with pytest.raises(ail.CancelError):
            await ai.conversation(tools=[tools]).act("Go")
    for options in ({"allow": ["ad"]}, {"confirm": "delete"}):
        with pytest.raises(ail.ConfigError, match="has no tool"):
            async with ai.mcp(server, **options):
                pass
    with pytest.raises(ail.ConfigError, match="command in a list"):
        ai.mcp("python server.py")
    with pytest.raises(ail.ToolError, match="MCP server failed"):
        async with ai.mcp([sys.executable, "-c", "pass"]):
            pass


LINK = ResourceLink(name="sales", uri="file:///sales.csv")


@pytest.mark.parametrize(
    ("content", "data", "expected"),
    [
        ([LINK], None, "Link: file:///sales.csv (sales)"),
        (["One hit."], {"ids": ["Z9"]}, 'One hit.\n{"ids": ["Z9"]}'),
        ([LINK], {"result": 0}, 'Link: file:///sales.csv (sales)\n{"result": 0}'),
        (['{ "a": 1 }'], {"a": 1}, '{ "a": 1 }'),
        (["a", "2"], {"result": ["a", 2]}, ["a", 2]),
        ([], {"a": 1}, {"a": 1}),
    ],
)
def test_all_of_a_result_is_kept_and_none_of_it_twice(content, data, expected):
    own = MCPServer("own")

    @own.tool()
    def search() -> CallToolResult:
        parts = [TextContent(text=part) if isinstance(part, str) else part for part in content]
        return CallToolResult(content=parts, structured_content=data)

    ai = ail.Runtime(ScriptedAgent(act=("search", {})))
    with ai.mcp(own) as tools:
        assert ai.conversation(tools=[tools]).act("Go").calls[0].result == expected


@both
async def test_what_is_said_of_a_server_is_in_the_runtime_s_frames():
    frames = {"mcp_failed": "出错：{error}", "tool_arguments": "参数：{schema}"}
    ai = ail.AsyncRuntime(agent := Replies('{"tool": "crash", "args": {}}'), frames=frames)
    async with ai.mcp([sys.executable, SCRIPT]) as tools, ai.context(tools=[tools]):
        with pytest.raises(ail.ToolError, match="出错："):
            await ai.act("Crash")
    assert "参数：{" in agent.sent[0]
