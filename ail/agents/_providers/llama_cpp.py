"""Two things that a llama.cpp server needs or offers beyond OpenAI's protocol."""

import json
from contextlib import suppress

from ail._data.errors import AgentError
from ail._data.messages import Reply, Request, Usage
from ail.agents._http.endpoint import JSON, Endpoint
from ail.agents._providers.chat_completions import parse, tokens_of

SERVER = "llama.cpp"
# A token that is not among this many of the likeliest counts as the last of them.
LISTED_TOKENS = 2_000
LISTED_FIRST_TOKENS = 100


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
    """The log-probability of each choice after the prefill.

    A grammar forces the text, and the server reports probabilities from before it was applied. One
    request serves all choices of one token, and its prompt cache makes each other choice cheap.
    """
    used = Usage()

    async def forced(spelling: list[int | str], listed: int) -> list[JSON]:
        nonlocal used
        parts = (
            f"<[{p}]>" if type(p) is int else json.dumps(p, ensure_ascii=False) for p in spelling
        )
        length = sum(len(part.encode()) if isinstance(part, str) else 1 for part in spelling)
        options = {"grammar": f"root ::= {' '.join(parts)}", "max_tokens": length, "temperature": 0}
        options |= {"logprobs": True, "top_logprobs": listed}
        body = await endpoint.request("chat/completions", payload | options, dict)
        used = used.plus(parse(body).usage or Usage())
        return [token for token in tokens_of(body) if token["bytes"]]

    start = await _spelling(endpoint, request.prefill) if request.prefill else []
    endings = [(await _spelling(endpoint, c or " "))[: request.max_tokens] for c in request.choices]
    scores: dict[tuple[int | str, ...], float] = {}
    if single := [each for each in endings if len(each) == 1 and type(each[0]) is int]:
        tokens = await forced(start + single[0], LISTED_TOKENS if start else LISTED_FIRST_TOKENS)
        top = {each["id"]: each["logprob"] for each in tokens[-1]["top_logprobs"]}
        before = sum(token["logprob"] for token in tokens[:-1])
        scores = {(id,): before + top.get(id, min(top.values())) for (id,) in single}
    for ending in endings:
        if tuple(ending) not in scores:
            scores[tuple(ending)] = sum(each["logprob"] for each in await forced(start + ending, 1))
    return Reply(logprobs=tuple(scores[tuple(ending)] for ending in endings), usage=used)


async def _spelling(endpoint: Endpoint, text: str) -> list[int | str]:
    """The text's own tokens or, failing that, itself. Left to choose, a model spells it oddly."""
    text = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    asked = {"content": text, "parse_special": False, "with_pieces": True}
    with suppress(AgentError):  # a proxy that passes only the API on
        tokens = await endpoint.request("../tokenize", asked, lambda body: body["tokens"])
        # Naming a token that is only part of a character aborts the server.
        if tokens and all(isinstance(token["piece"], str) for token in tokens):
            return [token["id"] for token in tokens]
    return [text]
