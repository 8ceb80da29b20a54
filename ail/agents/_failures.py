"""What a provider's error means. Gateways pass errors on, so no wording is tied to an address."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ail._data.errors import AgentError, ContextOverflowError
from ail._data.patterns import regex
from ail._data.secrets import redact
from ail.agents._endings import ProviderError

_SPENT = regex(
    r"(?i)insufficient_quota|credit_balance|spend_limit|billing_hard_limit|insufficient balance"
    r"|arrearage"
)
# DashScope words its limit for a minute as a spent quota. Only the link in it differs.
_THROTTLED = regex("error-code#token-limit")
_OVERFLOW = regex(
    r"(?i)context[_ ](?:length|size|window)|prompt is too long|maximum context"
    r"|input is too (?:long|large)|exceeds the maximum number of tokens|prompt exceeds max length"
    r"|range of input length|exceeded model token limit"
)
_PASSING = regex(r"overloaded|rate_limit|server_error|api_error|timeout|unavailable")
# Gemini sends no Retry-After. Its message has the exact wait, and its details a rounded one.
_WAIT = regex(r"(?:retry in |retryDelay\W+)(\d+(?:\.\d+)?)s")
# How servers refuse each part of a request.
_REFUSALS = {
    "format": regex(
        r"(?i)response_format|output_config|output format|json_object|json mode|schema|grammar"
        r"|text\.format|mime type"
    ),
    "tools": regex(
        r"(?i)support(?:s|ing)? (?:tool|function)"
        r"|(?:tool|function)[\w\" ]{0,24}(?:not supported|unsupported|requires)"
    ),
    "loose turns": regex(
        r"(?i)role 'user' after role 'tool'|roles must alternate|tool call id.*length (?:of )?9"
    ),
    "chat": regex(r"(?is)answered \d+: (?!.*tool).*v1/responses"),
    "tools in chat": regex("v1/responses"),
    "stream_options": regex("stream_options"),
    "unstreamed": regex(r"(?i)for non-stream|only supports? stream|stream=false"),
    "cache_control": regex("cache_control"),
}
_ADVICE = {
    401: " Check the API key.",
    403: " Check the API key.",
    404: " Check base_url and the model.",
}


def refuses(error: ProviderError, part: str) -> bool:
    """Whether the error says that the server does not take that part of a request."""
    return (
        error.status in (400, 404, 422, 500, 501)
        and not error.is_midstream
        and bool(_REFUSALS[part].search(str(error)))
    )


def failure_of(host: str, status: int, body: str, headers: Mapping[str, str]) -> AgentError:
    """The exception for a response that is an error."""
    detail, fields = _error_in(body)
    message = f"{host} answered {status}: {redact(detail)[:500]}{_ADVICE.get(status, '')}"
    if fields.get("code") == "tool_use_failed":  # Groq's. It quotes the model, who may say anything
        error = ProviderError(message, status)
        error.rejected_call = str(fields.get("failed_generation") or "")
        return error
    if status == 402 or (_SPENT.search(body) and not _THROTTLED.search(body)):
        return ProviderError(f"{message} The account's quota or credit is spent.", status)
    if status != 429 and _OVERFLOW.search(body):
        return ContextOverflowError(redact(message), status)
    retryable = (
        status in (408, 409, 429)
        or status >= 500
        or (status == 200 and bool(_PASSING.search(body)))
    )
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry") or "", retryable)
    return ProviderError(message, status, retryable, _requested_wait(headers, body))


def _error_in(body: str) -> tuple[str, dict[str, Any]]:
    """What a body says went wrong, and the fields of its error object if it has one."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        data = json.loads(body)
        fields = (data[0] if isinstance(data, list) else data)["error"]
        detail = str(fields["message"])
        if (param := fields.get("param")) and str(param) not in detail:
            detail += f" ({param})"
        with suppress(LookupError, TypeError):  # OpenRouter's own message names no cause
            detail += ": " + _error_in(fields["metadata"]["raw"])[0]
        return detail, fields
    return body, {}


def _requested_wait(headers: Mapping[str, str], body: str) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            return max(0.0, float(headers.get(name) or "") * scale)
    with suppress(ValueError):
        return max(
            0.0, parsedate_to_datetime(headers.get("retry-after") or "").timestamp() - time.time()
        )
    return max((float(found[1]) for found in _WAIT.finditer(body)), default=None)
