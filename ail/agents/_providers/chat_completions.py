"""The wire format of OpenAI's Chat Completions."""

import json
import math
from contextlib import suppress
from typing import Any

from ail._data.messages import Message, Reply, ToolCall, ToolSpec, Usage, estimate_tokens
from ail._data.openai_messages import call_to_openai, message_to_openai
from ail._data.wording import say
from ail.agents._endings import ProviderError, finish_of, is_whole
from ail.agents._http.endpoint import JSON
from ail.agents._providers.vendors import Vendor

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_ECHOED_FIELDS = (*_REASONING_FIELDS, "extra_content")
_BESIDE_TEXT = frozenset({*_ECHOED_FIELDS, "refusal", "tool_calls"})


def wire_message(message: Message, vendor: Vendor, has_tools: bool) -> JSON:
    """One of the messages that `fitted` returns."""
    sent = message_to_openai(message)
    if native := message.tool_calls and message.native:
        calls = zip(native["tool_calls"], sent["tool_calls"], strict=False)
        sent = {name: value for name, value in native.items() if name != "origin"}
        sent["tool_calls"] = [own | call for own, call in calls]
    elif message.tool_calls:
        sent["tool_calls"] = [call | vendor.foreign_call for call in sent["tool_calls"]]
    elif message.role == "assistant" and not message.content.strip():  # Kimi refuses that
        sent["content"] = say("empty_turn")
    if message.tool_calls or (has_tools and message.role == "assistant"):
        return dict.fromkeys(vendor.echoed_fields, "") | sent
    return sent


def wire_tool(tool: ToolSpec) -> JSON:
    return {"type": "function", "function": tool._asdict()}


def tool_call(call_id: str | None, name: str, arguments: object, taken: list[ToolCall]) -> ToolCall:
    """A call with an id of its own and arguments as text, however the server left them."""
    if not call_id or any(call_id == other.id for other in taken):
        import secrets

        call_id = f"call_{secrets.token_hex(8)}"
    if arguments in (None, "", "null"):
        arguments = "{}"
    return ToolCall(
        call_id,
        name,
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False),
    )


def parse(body: JSON, choices: tuple[str, ...] = ()) -> Reply:
    choice = body["choices"][0]
    message, reason = choice["message"], choice.get("finish_reason")
    if error := choice.get("error"):
        raise ProviderError(f"The provider gave up on the reply: {error}", retryable=True)
    content, refusal = message.get("content"), message.get("refusal")
    if isinstance(content, list):
        content = _text_of(content)
    reply = Reply(refusal or content or "", "refusal" if refusal else finish_of(reason))
    if listed := message.get("tool_calls"):
        _add_calls(reply, message, listed)
    elif reason in ("tool_calls", "function_call"):
        raise ProviderError(
            "The provider's reply announces a tool call, and has none.", retryable=True
        )
    elif not isinstance(content, str) and reply.finish == "stop":
        raise ProviderError("The provider's reply has no content.", retryable=True)
    reply.usage = usage_of(body.get("usage"))
    reply.model = body.get("model") or ""
    if choices and (tokens := tokens_of(body)) and not has_reasoning(body):
        reply.logprobs = _choice_logprobs(tokens[0], choices)
    return reply


def rejected(written: str) -> Reply:
    """The reply that a server would not pass on. `act` checks the call, and says what is wrong."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        call = json.loads(written)
        calls = (tool_call(None, str(call["name"]), call["arguments"], []),)
        return Reply(tool_calls=calls, usage=Usage())
    return Reply(usage=Usage())


def usage_of(usage: JSON | None, sent: str = "prompt", got: str = "completion") -> Usage | None:
    """`sent` and `got` are what the API calls input and output."""
    if not usage:
        return None
    read, written = usage.get(f"{sent}_tokens") or 0, usage.get(f"{got}_tokens") or 0
    cache = usage.get(f"{sent}_tokens_details") or {}
    cached = cache.get("cached_tokens") or 0
    thinking = (usage.get(f"{got}_tokens_details") or {}).get("reasoning_tokens") or 0
    # Gemini counts thinking only in the total. So do some servers what they had cached.
    if 0 < (rest := (usage.get("total_tokens") or 0) - read - written) != cached:
        written, thinking = written + rest, thinking or rest
    return Usage(read, written, cached, cache.get("cache_write_tokens") or 0, thinking)


def usage_so_far(written: list[str], thought: list[str]) -> Usage | None:
    """An estimate of the output of a stream that ended before the provider's count."""
    thinking = estimate_tokens("".join(thought))
    output = estimate_tokens("".join(written)) + thinking
    return Usage(0, output, thinking_tokens=thinking) if output else None


def _text_of(parts: list[JSON]) -> str:
    return "".join(part["text"] for part in parts if part.get("type") == "text")


def _add_calls(reply: Reply, message: JSON, listed: list[JSON]) -> None:
    calls: list[ToolCall] = []
    for each in listed:
        function = each["function"]
        calls.append(tool_call(each.get("id"), function["name"], function.get("arguments"), calls))
    reply.tool_calls = tuple(calls)
    # Reasoning and signatures must go back as they came, or some providers refuse the next request.
    reply.native = {
        "role": "assistant",
        "content": message.get("content") or None,
        **{name: message[name] for name in _ECHOED_FIELDS if message.get(name) is not None},
        "tool_calls": [
            {k: v for k, v in each.items() if k != "index"} | call_to_openai(call)
            for each, call in zip(listed, calls, strict=True)
        ],
    }


def has_reasoning(body: JSON) -> bool:
    message = body["choices"][0]["message"]
    return any(map(message.get, _REASONING_FIELDS)) or str(message.get("content")).startswith(
        "<think"
    )


def tokens_of(body: JSON) -> list[JSON]:
    return (body["choices"][0].get("logprobs") or {}).get("content") or []


def _choice_logprobs(first: JSON, choices: tuple[str, ...]) -> tuple[float, ...]:
    listed = first.get("top_logprobs") or [first]
    mass: dict[str, float] = {}
    for entry in listed:
        word = entry["token"].strip().casefold()
        mass[word] = mass.get(word, 0.0) + math.exp(entry["logprob"])
    # A choice that is not listed is no likelier than the least of those that are, or than the rest.
    unlisted = min(min(mass.values()), (1 - sum(mass.values())) / len(choices))
    return tuple(math.log(max(mass.get(choice.casefold(), unlisted), 1e-12)) for choice in choices)


class Chunks:
    """Collects a stream of chunks."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._half = ""
        self._message: JSON = {}
        self._calls: list[JSON] = []
        self._reason: str | None = None
        self._last: JSON = {}
        self._usage: Any = None

    def feed(self, event: JSON) -> str:
        self._last = event
        self._usage = event.get("usage") or self._usage
        if not (choices := event.get("choices")):
            return ""
        reason = "error" if choices[0].get("error") else choices[0].get("finish_reason")
        # Some servers write "null" until the end, or add a last "stop" whatever came before.
        if reason and reason != "null" and is_whole(self._reason):
            self._reason = reason
        delta = choices[0].get("delta") or {}
        content: Any = delta.get("content") or ""
        text: str = content if type(content) is str else _text_of(content)
        if self._half or (text and "\ud800" <= text[-1] <= "\udbff"):
            text = self._whole_characters(self._half + text)
        self._pieces.append(text)
        if len(delta) > 1 or not text:
            for name in delta:
                if name in _BESIDE_TEXT and delta[name] is not None:
                    self._add(name, delta[name])
        return text

    def _add(self, name: str, value: Any) -> None:
        if name == "tool_calls":
            for part in value:
                _add_to_call(self._call_for(part), part)
        elif name == "reasoning_details":
            for part in value:
                _add_detail(self._message.setdefault(name, []), part)
        elif isinstance(value, str):
            self._message[name] = self._message.get(name, "") + value
        else:
            self._message[name] = value

    def _call_for(self, part: JSON) -> JSON:
        """The call that a part continues, or a new one. Its index or id may be absent or reused."""
        index, call_id = part.get("index"), part.get("id")
        calls = [call for call in self._calls if index in (None, call.get("index"))]
        for call in reversed(calls):
            if call_id and call.get("id") == call_id:
                return call
        if calls and not _starts_another(part, calls[-1]):
            return calls[-1]
        self._calls.append({"function": {"name": "", "arguments": ""}})
        return self._calls[-1]

    def _whole_characters(self, text: str) -> str:
        """A server that counts in UTF-16 may split an emoji between two chunks."""
        self._half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
        units = text.removesuffix(self._half).encode("utf-16", "surrogatepass")
        return units.decode("utf-16", "replace")

    def usage(self) -> Usage | None:
        arguments = [call["function"]["arguments"] for call in self._calls]
        thought = self._message.get("reasoning_content") or self._message.get("reasoning") or ""
        return usage_of(self._usage) or usage_so_far(self._pieces + arguments, [thought])

    def body(self) -> JSON | None:
        if self._reason is None:
            return None
        message = self._message | {"content": "".join(self._pieces), "tool_calls": self._calls}
        choice = {"message": message, "finish_reason": self._reason}
        return {"choices": [choice], "usage": self._usage, "model": self._last.get("model")}


def _starts_another(part: JSON, call: JSON) -> bool:
    if not ((part.get("function") or {}).get("name") and call["function"]["name"]):
        return False
    if call.get("id"):
        return bool(part.get("id"))
    with suppress(ValueError):  # with no id to go by, a call ends where its arguments do
        return isinstance(json.loads(call["function"]["arguments"]), dict)
    return False


def _add_to_call(call: JSON, part: JSON) -> None:
    for name, value in part.items():
        if value is not None and not call.get(name):
            call[name] = value
    function, more = call["function"], part.get("function") or {}
    if more.get("name") != function["name"]:  # some servers repeat it
        function["name"] += more.get("name") or ""
    if (arguments := more.get("arguments")) is not None:
        is_text = isinstance(arguments, str)
        function["arguments"] += arguments if is_text else json.dumps(arguments, ensure_ascii=False)


def _add_detail(details: list[JSON], part: JSON) -> None:
    """Join the pieces of one of OpenRouter's reasoning blocks, as its signature covers them all."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part.get("type", ""))
    is_same = all(last.get(name) == part.get(name) for name in ("type", "index"))
    if field and is_same and not last.get("signature"):
        text = (last.get(field) or "") + (part.get(field) or "")
        last.update({name: value for name, value in part.items() if value}, **{field: text})
    else:
        details.append(part)
