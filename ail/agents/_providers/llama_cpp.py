"""Two things that a llama.cpp server needs or offers beyond OpenAI's protocol."""

import json
from contextlib import suppress
from typing import Any

from ail._data.errors import AgentError
from ail._data.messages import Reply, Request, Usage
from ail.agents._http.endpoint import JSON, Endpoint
from ail.agents._providers.chat_completions import parse, tokens_of

SERVER = "llama.cpp"


async def passes_tools_on(endpoint: Endpoint) -> bool:
    """False if the model never sees tools: a chat template without them drops them silently."""
    if endpoint.server != SERVER:
        return True
    try:
        properties = await endpoint.request("../props", None, dict)
    except AgentError:  # a proxy that passes only the API on
        return True
    return (properties.get("chat_template_caps") or {}).get("supports_tools") is not False


async def score(endpoint: Endpoint, payload: JSON, request: Request) -> Reply:
    """The log-probability of each whole choice.

    A grammar forces the text, and the server reports each token's probability from before the
    grammar was applied. Its prompt cache makes every choice after the first cheap.
    """
    logprobs, used = [], Usage()
    for choice in request.choices:
        text = "".join(
            c if c.isprintable() or c == "\n" else " " for c in f"{request.prefill}{choice}"
        )
        forced: dict[str, Any] = {
            "grammar": f"root ::= {await _spelling(endpoint, text)}",
            "logprobs": True,
            "top_logprobs": 1,
            "temperature": 0,
            "max_tokens": len(text.encode()) + 2,
        }
        body = await endpoint.request("chat/completions", payload | forced, dict)
        logprobs.append(sum(token["logprob"] for token in tokens_of(body) if token["bytes"]))
        used = used.plus(parse(body).usage or Usage())
    return Reply(logprobs=tuple(logprobs), usage=used)


async def _spelling(endpoint: Endpoint, text: str) -> str:
    """A grammar of the text's own tokens. Left to choose, a model spells unlikely text oddly."""
    asked = {"content": text, "parse_special": False, "with_pieces": True}
    with suppress(AgentError):  # a proxy that passes only the API on
        tokens = await endpoint.request("../tokenize", asked, lambda body: body["tokens"])
        # Naming a token that is only part of a character aborts the server.
        if tokens and all(isinstance(token["piece"], str) for token in tokens):
            return " ".join(f"<[{token['id']}]>" for token in tokens)
    return json.dumps(text, ensure_ascii=False)
