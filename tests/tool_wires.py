"""One reply in each wire format, whole and as a stream, checked against the official types."""

import json

import httpx
import official
from wire import KEY, events, responses, responses_usage

from ail.agents import AnthropicAgent, OpenAIAgent

CALLS = (("call_a", '{"a": 2}'), ("call_b", '{"a": 3}'))


def checked(name, *bodies):
    return [official.checked(name, body) for body in bodies]


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class Wire:
    """Answers each request with the next of `replies`, a text and calls, in the form asked for."""

    def __init__(self, mock, *replies):
        self.replies, self.sent = list(replies), []
        mock.post(self.url).side_effect = self._answer

    def _answer(self, request):
        self.sent.append(json.loads(request.content))
        reply = self.replies.pop(0) if self.replies else ("Done.", ())
        if isinstance(reply, httpx.Response):
            return reply
        if self.sent[-1].get("stream"):
            return events(*self.events(*reply))
        return httpx.Response(200, json=self.whole(*reply))


class Chat(Wire):
    url, turns = "https://api.openai.com/v1/chat/completions", "messages"

    @staticmethod
    def agent(model="gpt-4o", **options):
        return OpenAIAgent(model, api_key=KEY, **options)

    @staticmethod
    def whole(text, calls):
        signed = {"google": {"thought_signature": "sealed"}}
        listed = [
            {"id": id, "type": "function", "function": {"name": "add", "arguments": arguments}}
            | {"extra_content": signed}
            for id, arguments in calls
        ]
        detail = {"type": "reasoning.text", "index": 0, "text": "sealed", "signature": "s"}
        message = {"role": "assistant", "content": text or None, "tool_calls": listed}
        message |= {"reasoning_content": "sealed", "reasoning_details": [detail]}
        reason = "tool_calls" if calls else "stop"
        body = {"id": "r", "created": 1, "model": "m", "object": "chat.completion"}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": reason}]
        body["usage"] = {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100}
        return checked("openai.types.chat ChatCompletion", body)[0]

    @classmethod
    def events(cls, text, calls):
        whole = cls.whole(text, calls)
        choice, detail = whole["choices"][0], {"type": "reasoning.text", "index": 0}
        deltas = [
            {"reasoning_content": half, "reasoning_details": [detail | {"text": half}]}
            for half in halves("sealed")
        ]
        deltas += [{"reasoning_details": [detail | {"signature": "s"}]}]
        deltas += [{"content": half} for half in halves(text)]
        deltas += [
            {"tool_calls": [call | {"index": at, "function": {"name": "add"}}]}
            for at, call in enumerate(choice["message"]["tool_calls"])
        ]
        deltas += [
            {"tool_calls": [{"index": at, "function": {"arguments": halves(arguments)[half]}}]}
            for half in (0, 1)
            for at, (_, arguments) in enumerate(calls)
        ]
        head = whole | {"object": "chat.completion.chunk", "usage": None}
        end = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        return checked(
            "openai.types.chat ChatCompletionChunk",
            *(head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
            head | {"choices": [end], "usage": whole["usage"]},
        )


class Responses(Wire):
    url, turns = "https://api.openai.com/v1/responses", "input"

    @staticmethod
    def agent(model="gpt-6", **options):
        return OpenAIAgent(model, api_key=KEY, **options)

    @staticmethod
    def whole(text, calls):
        said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        output = [
            {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"},
            said | {"content": [{"type": "output_text", "text": text, "annotations": []}]},
            *(
                {"type": "function_call", "call_id": id, "name": "add", "arguments": arguments}
                for id, arguments in calls
            ),
        ]
        return responses(*output, model="m", usage=responses_usage(70, 30)).json()

    @classmethod
    def events(cls, text, calls):
        whole = cls.whole(text, calls)
        place = {"item_id": "m", "output_index": 1, "content_index": 0, "logprobs": []}
        items = [
            *({"type": "response.output_text.delta", "delta": h, **place} for h in halves(text)),
            *(
                {"type": "response.output_item.done", "item": item, "output_index": at}
                for at, item in enumerate(whole["output"])
            ),
            {"type": "response.completed", "response": whole},
        ]
        numbered = (item | {"sequence_number": at} for at, item in enumerate(items))
        return checked("openai.types.responses ResponseStreamEvent", *numbered)


class Claude(Wire):
    url, turns = "https://api.anthropic.com/v1/messages", "messages"

    @staticmethod
    def agent(model="claude", **options):
        return AnthropicAgent(model, api_key=KEY, **options)

    @staticmethod
    def whole(text, calls, reason=None):
        cited = {"type": "web_search_result_location", "cited_text": "c", "url": "u"}
        cited |= {"encrypted_index": "sealed", "title": "t"}
        content = [
            {"type": "thinking", "thinking": "Hm, well.", "signature": "signed"},
            {"type": "redacted_thinking", "data": "signed"},
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
            {"type": "text", "text": text, "citations": [cited]},
            *(
                {"type": "tool_use", "id": id, "name": "add", "input": json.loads(arguments)}
                for id, arguments in calls
            ),
        ]
        body = {"id": "r", "type": "message", "role": "assistant", "model": "m", "content": content}
        body["stop_reason"] = reason or ("tool_use" if calls else "end_turn")
        return checked(
            "anthropic.types Message", body | {"usage": {"input_tokens": 70, "output_tokens": 30}}
        )[0]

    @classmethod
    def events(cls, *reply):
        whole = cls.whole(*reply)
        begun = {"content": [], "stop_reason": None}
        begun["usage"] = {"input_tokens": 70, "output_tokens": 1}
        items = [{"type": "message_start", "message": whole | begun}]
        for index, block in enumerate(whole["content"]):
            deltas = []
            for name in ("text", "thinking", "signature"):
                if name in block:
                    parts = [block[name]] if name == "signature" else halves(block[name])
                    deltas += [{"type": f"{name}_delta", name: part} for part in parts]
                    block[name] = ""
            if "input" in block:
                parts, block["input"] = ("", *halves(json.dumps(block["input"]))), {}
                deltas += [{"type": "input_json_delta", "partial_json": part} for part in parts]
            deltas += [
                {"type": "citations_delta", "citation": c} for c in block.pop("citations", ())
            ]
            items += [
                {"type": "content_block_start", "index": index, "content_block": block},
                *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
                {"type": "content_block_stop", "index": index},
            ]
        end = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 30}}
        items += [{"type": "message_delta", **end}, {"type": "message_stop"}]
        return checked("anthropic.types RawMessageStreamEvent", *items)
