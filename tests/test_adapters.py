"""Other packages' agents and clients. The packages are real; the models behind them are not."""

import json

import httpx2
import openai
import pydantic_ai
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai.models.function import FunctionModel
from support import both, last_line
from wire import KEY, completion, delta, events, failure

import ail
from ail.agents import FunctionAgent, LangChainAgent, OpenAIAgent, PydanticAIAgent


@both
async def test_a_function():
    async def echo(message):
        return last_line(message)

    assert (
        await ail.AsyncRuntime(FunctionAgent(echo, stateless=True)).conversation(user="u").ask("x")
        == "x"
    )
    with pytest.raises(ail.ConfigError, match="stateless"):
        ail.AsyncRuntime(FunctionAgent(echo)).conversation(user="u")


async def test_langchain():
    roles = []

    class Model(GenericFakeChatModel):
        def _generate(self, messages, *args, **options):
            roles.append([message.type for message in messages])
            return super()._generate(messages, *args, **options)

    usage = {"input_tokens": 3, "output_tokens": 1, "total_tokens": 4}
    cut = AIMessage("tr", response_metadata={"finish_reason": "length"})
    replies = [
        AIMessage([{"type": "text", "text": "hi"}], usage_metadata=usage),
        cut,
        "true",
        "a b",
        AIMessage("", additional_kwargs={"refusal": "No"}),
    ]
    agent = LangChainAgent(Model(messages=iter(replies)))
    chat = (ai := ail.AsyncRuntime(agent)).conversation()
    async with ai.budget(tokens=100) as budget:
        assert await chat.ask("x") == "hi"
    assert await chat.judge("x") is True
    assert (budget.tokens, roles[1]) == (4, ["system", "human", "ai", "human"])
    assert [piece async for piece in chat.stream("x")] == ["a", " ", "b"]
    with pytest.raises(ail.AgentError, match="refused"):
        ail.Runtime(agent).ask("x")


@pytest.mark.filterwarnings("ignore")
def test_pydantic_ai(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")

    async def model(messages, info):
        return pydantic_ai.ModelResponse(
            [pydantic_ai.TextPart(f"{info.instructions} {[p.content for p in messages[0].parts]}")]
        )

    ai = ail.Runtime(
        PydanticAIAgent(pydantic_ai.Agent(FunctionModel(model), system_prompt="Its own"))
    )
    chat = ai.conversation(system="Ours", user="u")
    with ai.budget(tokens=1000) as budget:
        assert chat.ask("one") == "Ours ['Its own', 'one']"
    assert chat.ask("two").startswith("Ours ['Its own', \"user: one")
    assert budget.tokens > 0


@pytest.mark.parametrize(
    "adapter", [LangChainAgent, PydanticAIAgent, lambda c: OpenAIAgent("m", client=c)]
)
def test_the_wrong_kind_of_object(adapter):
    with pytest.raises(ail.ConfigError):
        adapter(object())


@pytest.mark.parametrize(
    ("kind", "http"),
    [(openai.AzureOpenAI, httpx2.Client), (openai.AsyncAzureOpenAI, httpx2.AsyncClient)],
)
def test_the_official_client(kind, http):
    seen = []
    replies = [
        failure(503),
        completion("hi"),
        events(delta("a"), delta("b", "stop")),
        failure(401, KEY),
        None,
    ]

    def handler(request):
        seen.append(request)
        if (reply := replies.pop(0)) is None:
            raise httpx2.ConnectError("refused")
        return httpx2.Response(
            reply.status_code, headers=dict(reply.headers), content=reply.content
        )

    client = kind(
        azure_endpoint="https://team.openai.azure.com",
        api_key=KEY,
        api_version="1",
        http_client=http(transport=httpx2.MockTransport(handler)),
    )
    with ail.Runtime(OpenAIAgent("dep", client=client, max_tokens=5, max_retries=1)) as ai:
        assert (ai.ask("x"), list(ai.stream("x"))) == ("hi", ["a", "b"])
        with pytest.raises(ail.AgentError, match=r"401: \[hidden\]"):
            ai.ask("x")
    with pytest.raises(ail.AgentError, match="connection"):
        ail.Runtime(OpenAIAgent("dep", client=client, max_retries=0)).ask("x")
    assert (
        str(seen[0].url)
        == "https://team.openai.azure.com/openai/deployments/dep/chat/completions?api-version=1"
    )
    assert (seen[0].headers["api-key"], json.loads(seen[0].content)["max_completion_tokens"]) == (
        KEY,
        5,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("reason", "is_whole"), [("STOP", True), ("OTHER", False), ("error", False)]
)
def test_an_adapter_returns_only_a_reply_that_is_known_to_be_whole(reason, is_whole):
    details = {"finish_reason": reason}

    async def model(*_):
        return pydantic_ai.ModelResponse([pydantic_ai.TextPart("hi")], provider_details=details)

    replies = iter([AIMessage("hi", response_metadata=details)])
    for agent in (
        LangChainAgent(GenericFakeChatModel(messages=replies)),
        PydanticAIAgent(pydantic_ai.Agent(FunctionModel(model))),
    ):
        if is_whole:
            assert ail.Runtime(agent).ask("x") == "hi"
        else:
            with pytest.raises(ail.AgentError, match=reason):
                ail.Runtime(agent).ask("x")
