"""Holds what goes to and from a mock to the types of the `openai` and `anthropic` packages.

`conftest.py` checks every request of every test. It is stricter than those packages, since a key
that the type lacks is a fault at any depth, unless EXTENSIONS lists it.
"""

import functools
import importlib
import re
import types
import typing
from collections import abc

import typing_extensions

# By path: the module and the name of its type.
REQUESTS = {
    "chat/completions": "openai.types.chat.completion_create_params CompletionCreateParams",
    "responses": "openai.types.responses.response_create_params ResponseCreateParams",
    "embeddings": "openai.types.embedding_create_params EmbeddingCreateParams",
    "decisions": "openai.types.decision_create_params DecisionCreateParams",
    "messages": "anthropic.types.message_create_params MessageCreateParams",
}
# What AIL sends on purpose beyond the official types, and to whom. None may go to OpenAI itself.
EXTENSIONS = {
    "chat/completions": {
        "thinking": "DeepSeek",
        "enable_thinking": "DashScope",
        "reasoning": "OpenRouter",
        "grammar": "llama.cpp",
    },
}
# What Anthropic takes only under an older version of its API, which the request must then name.
FORMER_FIELDS = {"2023-06-01": ("temperature", "top_p", "top_k")}
# What other vendors add to a reply of Chat Completions. It goes back to whoever wrote it.
ECHOED = {
    "reasoning_content": "DeepSeek, DashScope, llama.cpp",
    "reasoning": "OpenRouter, Ollama, vLLM",
    "reasoning_details": "OpenRouter",
    "extra_content": "Gemini",
}
_ECHO = re.compile(rf"(messages|choices\.(message|delta))(\.tool_calls)?\.({'|'.join(ECHOED)})")


def request_faults(host, path, body, allowed=(), version=""):
    """What is wrong with a request. `allowed` has more places that are left unchecked."""
    if (name := REQUESTS.get(path.removeprefix("v1/"))) is None or body is None:
        return []
    own = () if host == "api.openai.com" else EXTENSIONS.get(path, ())
    own = (*own, *FORMER_FIELDS.get(version, ()))
    found = faults(named(name), body, (*own, *allowed))
    return [f"{host}/{path}: {fault}" for fault in found]


def checked(name, body, allowed=()):
    """A mock's reply, once it is known to have the type of that module and name."""
    found = faults(named(name), body, allowed)
    assert not found, f"The mock's reply is no {name}: {found}"
    return body


@functools.cache
def named(name):
    module, attribute = name.split()
    return getattr(importlib.import_module(module), attribute)


def faults(kind, value, allowed=(), place=""):
    """A place is the keys that lead to a value, with no indices: `messages.content.type`."""
    if place in allowed or _ECHO.fullmatch(place):
        return []
    origin, parts = _shape(kind)
    if origin is typing.Union:
        tries = []
        for option in parts:
            if not (found := faults(option, value, allowed, place)):
                return []
            tries.append((not _is_meant(option, value), len(found), found))
        return min(tries)[2]
    if origin is typing.Literal:
        fits = any(value == each and type(value) is type(each) for each in parts)
    elif origin is list and type(value) is list:
        return [fault for item in value for fault in faults(parts[0], item, allowed, place)]
    elif origin in (dict, "record") and type(value) is dict:
        fields, required = parts if origin == "record" else (dict.fromkeys(value, parts[1]), ())
        found = []
        for key in (*value, *(key for key in required if key not in value)):
            inner = f"{place}.{key}".lstrip(".")
            if key in value:
                found += faults(fields.get(key, "unknown"), value[key], allowed, inner)
            elif inner not in allowed:
                found.append(f"`{inner}` is missing")
        return found
    elif origin == "unknown":
        return [f"`{place}` is not a known field"]
    else:
        fits = origin in (object, typing.Any, type(value)) or (origin, type(value)) == (float, int)
    return [] if fits else [f"`{place}` cannot be {value!r:.80}"]


def _is_meant(option, value):
    """Whether this is the member of a union whose faults are worth telling."""
    origin, parts = _shape(option)
    if origin != "record" or type(value) is not dict:
        return origin in (type(value), typing.Union)
    tags = {"type", "role", "stream"} & parts[0].keys()
    return not any(
        faults(parts[0][tag], value[tag]) if tag in value else tag in parts[1] for tag in tags
    )


@functools.cache
def _shape(kind):
    """A type as its origin and parts. Those of a record are its fields and its required keys."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _shape(parts[0])
    if hasattr(kind, "__value__"):  # an alias
        return _shape(kind.__value__)
    if origin in (typing.Union, types.UnionType):
        return typing.Union, parts
    if typing_extensions.is_typeddict(kind):
        fields = typing.get_type_hints(kind, include_extras=True)
        required = [key for key in fields if typing.get_origin(fields[key]) is typing.Required]
        return "record", (fields, required)
    if hasattr(kind, "model_fields"):
        own = {field.alias or key: field for key, field in kind.model_fields.items()}
        fields = {key: field.annotation for key, field in own.items()}
        return "record", (fields, [key for key in own if own[key].is_required()])
    if getattr(origin, "__name__", "") in ("Iterable", "Sequence", "SequenceNotStr"):
        return list, parts
    return (dict if origin is abc.Mapping else origin or kind), parts
