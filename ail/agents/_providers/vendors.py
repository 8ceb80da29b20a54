"""How OpenAI-compatible servers differ."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from ail._data.errors import ConfigError
from ail.agents._providers.dialect import Dialect

JSONMode = Literal["json_schema", "json_object", "text"]


class Vendor(NamedTuple):
    name: str
    hosts: tuple[str, ...] = ()
    key_variable: str = ""  # if set, the service needs a key
    dialect: Dialect = Dialect()
    json_mode: JSONMode = "json_schema"
    logprobs: bool = True
    # Fields that a tool-calling turn must have when it is sent back, even if they came empty.
    echoed_fields: tuple[str, ...] = ()
    # Models that call tools only through the Responses API.
    responses_models: str = "(?!)"
    no_chat: str = "(?!)"  # models that only the Responses API serves
    hosts_tools_in_responses: bool = False  # its own tools, such as web search, are only there
    # Models that can still call tools while their answer is held to a schema.
    schema_with_tools: str = "(?!)"
    # Fields that a call which it did not make must have.
    foreign_call: Mapping[str, Any] = {}
    decision_models: str = "(?!)"  # those that `/decisions` serves too
    system_one_models: str = "(?!)"  # those that only `/systemone` serves
    embedding_batch: int = 64  # the texts that one request may have


_OPENAI_NO_CHAT = (
    r"computer-use|gpt-daybreak|(?:gpt-[\d.]+|o\d)(?:-mini|-astra|-sol|-terra|-luna)?"
    r"-(?:pro|codex|deep-research|cyber|rosalind|law|healthcare)\b|gpt-rosalind"
)
# Models that reason unless told not to, whoever serves them. Others are known by their replies.
THINKING_MODELS = (
    r"(?i)(?:.*/)?(?:o\d|gpt-(?:oss|[6-9]|5(?!\.[1-4]|-chat)|5\.\d-(?:pro|chat)|5\.1-codex)"
    r"|deepseek-(?:r1|reasoner)|qwq|qwen.*-thinking)"
)

GENERIC = Vendor("openai-compatible")
VENDORS = (
    Vendor(
        "openai",
        ("api.openai.com",),
        "OPENAI_API_KEY",
        Dialect("max_completion_tokens"),
        no_chat=_OPENAI_NO_CHAT,
        responses_models=r"gpt-(?:5\.(?:[4-9]|\d\d)|[6-9])",
        hosts_tools_in_responses=True,
        schema_with_tools="",
        decision_models=r"gpt-6-luna$",
    ),
    Vendor(
        "azure",
        ("openai.azure.com", "services.ai.azure.com", "cognitiveservices.azure.com"),
        "AZURE_OPENAI_API_KEY",
        Dialect("max_completion_tokens"),
        hosts_tools_in_responses=True,
        schema_with_tools=r"gpt-|o\d",  # it serves other makers' models too
    ),
    Vendor(
        "deepseek",
        ("api.deepseek.com",),
        "DEEPSEEK_API_KEY",
        Dialect(
            efforts=("none", "low", "medium", "high", "xhigh", "max"),
            thinking_off={"thinking": {"type": "disabled"}},
            thinking_on={"thinking": {"type": "enabled"}},
            thinking_models=r"deepseek-(?:reasoner|flash|v4)",
        ),
        json_mode="json_object",
        logprobs=False,
        echoed_fields=("reasoning_content",),
    ),
    Vendor(
        "dashscope",
        ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"),
        "DASHSCOPE_API_KEY",
        Dialect(
            effort_models=r"qwen(?:3\.[89]|[4-9])",  # earlier ones have only a budget of tokens
            thinking_off={"enable_thinking": False},
            thinking_on={"enable_thinking": True},
        ),
        json_mode="json_object",
        logprobs=False,
        embedding_batch=10,
    ),
    Vendor(
        "gemini",
        ("generativelanguage.googleapis.com",),
        "GEMINI_API_KEY",
        logprobs=False,
        schema_with_tools=r"(?:models/)?gemini-[3-9]",
        foreign_call={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    Vendor(
        "openrouter",
        ("openrouter.ai",),
        "OPENROUTER_API_KEY",
        Dialect(effort_object="reasoning"),
        system_one_models=r".*[/-]deci(?:sion|der)|(?:~?typesafe/)?jev-(?:\d|latest)|liquid/d\d"
        r"|cloudflare/clef|levanto/sage|morph/prism|nace-ai/drex",
    ),
    Vendor("typesafe", ("api.typesafe.ai",), "TYPESAFE_API_KEY", system_one_models=""),
    Vendor("systemone", system_one_models=""),
    Vendor("ollama", ("localhost:11434", "127.0.0.1:11434")),
    Vendor("vllm"),
    GENERIC,
)


def vendor_for(base_url: str, name: str | None) -> Vendor:
    """The vendor of that name or, without one, the vendor at that address."""
    host = "." + urlsplit(base_url).netloc.lower().removesuffix(":443")
    for vendor in VENDORS:
        if vendor.name == name or (
            not name and host.endswith(tuple(f".{h}" for h in vendor.hosts))
        ):
            return vendor
    if name:
        raise ConfigError(
            f"Unknown vendor {name!r}. Use one of: {', '.join(v.name for v in VENDORS)}."
        )
    return GENERIC
