"""Whether a reply is whole, and is about the whole prompt, whoever the provider is."""

from ail._data.errors import AgentError, ContextOverflowError
from ail._data.messages import Finish, Reply, Request, estimate_tokens
from ail._data.patterns import regex
from ail._data.secrets import redact

_REASONS: dict[Finish, str] = {
    "stop": "stop stop_sequence end end_turn eos eos_token complete completed finish finished "
    "normal tool_call tool_calls tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length token_limit incomplete",
    "refusal": "refusal content_filter content_filtered guardrail_intervened sensitive safety "
    "prohibited_content recitation blocklist spii",
}
_FINISHES = {reason: finish for finish, names in _REASONS.items() for reason in names.split()}
# Failures that another try may not meet.
_PASSING = "error abort network_error insufficient_system_resource schema_enforcement_failed"

SMALLEST_CUT = 1_000
WINDOW_STEP = 1_024
WINDOW_SLACK = 8
# What is at least one token to any tokenizer: two ideographs, a word, three digits, a full stop.
_TOKEN = regex(r"[\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\W\d_]{1,12}|\d{1,3}|[.,;:!?](?=\s)")


class ProviderError(AgentError):
    """A provider's failure, with what is known about trying again."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        retryable: bool = False,
        wait: float | None = None,
    ) -> None:
        super().__init__(redact(message), status)
        self.retryable = retryable
        self.wait = wait
        self.is_midstream = False  # text has been passed on, so the request must not be made again
        self.rejected_call: str | None = None  # what the model wrote, if the server refused that


def is_whole(reason: str | None) -> bool:
    return not reason or _FINISHES.get(reason.lower()) == "stop"


def finish_of(reason: str | None) -> Finish:
    """What a provider's reason for ending means. One that is not known is an error."""
    name = (reason or "stop").lower()
    if finish := _FINISHES.get(name):
        return finish
    if name == "model_context_window_exceeded":
        raise ContextOverflowError("The reply ran into the end of the model's context window.")
    raise ProviderError(
        f"The provider ended the reply with {str(reason)[:80]!r}, so it may not be whole.",
        retryable=name in _PASSING.split(),
    )


def uncut(request: Request, reply: Reply, is_ollama: bool = False) -> Reply:
    """The reply, unless its token count shows that the server read only part of the prompt.

    A low count alone shows nothing, as some servers leave out what they had cached. So the count
    must also be the size of a window or, from Ollama, which is known to cut, unlike a cache hit.
    """
    if reply.usage is None or (read := reply.usage.input_tokens) < SMALLEST_CUT:
        return reply
    fills_window = (read + WINDOW_SLACK) % WINDOW_STEP <= 2 * WINDOW_SLACK
    if not (fills_window or is_ollama):
        return reply
    texts = [message.content for message in request.messages]
    least = [_TOKEN.subn("", text)[1] for text in texts]
    cached = reply.usage.cached_tokens
    if fills_window and cached <= read:
        is_cut = sum(least) > 1.05 * read  # a gateway may only estimate its count
    else:
        is_only_the_news = least[-1] <= read <= 1.5 * sum(map(estimate_tokens, texts[-2:]))
        is_cut = sum(least) > 1.25 * (read + cached) and not is_only_the_news
    if is_cut:
        raise ContextOverflowError(
            f"The server read {read} tokens of a prompt that has at least {sum(least)}, and cut "
            "the rest. Send less, or give it a larger window (Ollama: OLLAMA_CONTEXT_LENGTH)."
        )
    return reply
