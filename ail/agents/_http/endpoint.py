"""A provider's HTTP API: its address and key, what its errors mean, and when to try again."""

import json
import os
import re
import string
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from urllib.parse import parse_qsl, quote, urljoin, urlsplit, urlunsplit

from ail._concurrency.deadline import DEADLINE
from ail._concurrency.execution import sleep
from ail._data.errors import AgentError, ConfigError
from ail._data.messages import Usage
from ail._data.patterns import regex
from ail._data.secrets import protect, redact
from ail._scope import scope
from ail.agents._base import Emit
from ail.agents._endings import ProviderError
from ail.agents._failures import failure_of
from ail.agents._http.transport import LONGEST_TIMEOUT, Call, NetworkError, Transport

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")
JSON = dict[str, Any]
Headers = dict[str, str]

LONGEST_WAIT = 120.0
MAX_REDIRECTS = 5
_SECRET_NAME = regex("auth|key|token|secret", re.IGNORECASE)


class StreamReader(Protocol):
    """Collects the events of one streamed reply into the body that a plain call would return."""

    def feed(self, event: JSON) -> str:
        """Take in one event, and return the text that it adds."""

    def usage(self) -> Usage | None:
        """What the provider has reported so far."""

    def body(self) -> JSON | None:
        """None if the stream was cut before its end."""


def report_unfinished(usage: Usage | None) -> None:
    """Tell the meter what a provider has counted for a call that will give no reply."""
    if usage is not None and (reports := scope().unfinished_usage) is not None:
        reports.append(usage)


class Endpoint:
    def __init__(
        self,
        base_url: str,
        key: str,
        headers: Mapping[str, str],
        timeout: float,
        max_retries: int,
        transport: Transport,
    ) -> None:
        self._address = urlsplit(base_url.strip())
        if self._address.scheme not in ("http", "https") or not self._address.hostname:
            raise ConfigError(
                redact(f"base_url must start with http:// or https://: {base_url!r}.")
            )
        if not (base_url.isascii() and base_url.strip().isprintable()):
            raise ConfigError(
                redact(f"base_url must be plain ASCII, with no full-width marks: {base_url!r}.")
            )
        if self._address.username or self._address.password:
            raise ConfigError("base_url must not hold credentials. Use api_key= or headers=.")
        if type(max_retries) is not int or max_retries < 0:
            raise ConfigError(f"max_retries must be a whole number, not {max_retries!r}.")
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise ConfigError(f"timeout must be a number of seconds, not {timeout!r}.")
        for name, value in parse_qsl(self._address.query):
            if _SECRET_NAME.search(name):
                protect(value)
        headers = {name.lower(): value for name, value in headers.items()}
        if key:
            headers.setdefault("authorization", f"Bearer {key}")
        for name, value in headers.items():
            if not (f"{name}{value}".isascii() and f"{name}{value}".isprintable()):
                raise ConfigError(
                    f"The {name!r} header, or the key in it, has a character that cannot be sent."
                )
            if _SECRET_NAME.search(name):
                protect(value.removeprefix("Bearer "))
        self.host, self.path = self._address.netloc, self._address.path.rstrip("/")
        self.server = ""
        self.is_ollama = self.host.endswith(":11434")
        self._headers = {"content-type": "application/json", "user-agent": "ail-sdk", **headers}
        self._timeout = min(timeout, LONGEST_TIMEOUT)
        self._max_retries = max_retries
        self._transport = transport
        self._urls: dict[str, str] = {}
        self._paused_until = 0.0

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def request(
        self,
        path: str,
        payload: JSON | None,
        parse: Callable[[JSON], T],
        headers: Headers | None = None,
    ) -> T:
        """POST the payload, or GET if it is None, and parse the JSON that comes back.

        `headers` take the place of the endpoint's own of those names.
        """

        async def attempt() -> T:
            return self._parse(parse, await self._exchange(path, payload, headers, None))

        return await self._persist(attempt)

    async def stream(
        self,
        path: str,
        payload: JSON,
        reader: Callable[[], StreamReader],
        parse: Callable[[JSON], T],
        emit: Emit,
        headers: Headers | None = None,
    ) -> T:
        """Like `request`. Once text has been emitted, a failure is final."""

        async def attempt() -> T:
            events, emitted = reader(), False

            def on_event(data: str) -> None:
                nonlocal emitted
                if (
                    data
                    and data != "[DONE]"
                    and (text := self._parse(events.feed, self._decode(data)))
                ):
                    emitted = True
                    emit(text)

            try:
                body = await self._exchange(path, payload, headers, on_event) or events.body()
                if body is None:
                    raise ProviderError(f"The stream from {self.host} was cut off.", retryable=True)
                if body.get("error"):
                    raise self.reported(body["error"])
                return self._parse(parse, body)
            except BaseException as error:
                if emitted and isinstance(error, ProviderError):
                    error.retryable, error.is_midstream = False, True
                with suppress(LookupError, TypeError, AttributeError):  # of an unknown shape
                    report_unfinished(events.usage())
                raise

        return await self._persist(attempt)

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            return await attempt()
        except ProviderError as error:
            failed = [error]
        # Only a call that has failed pays for the retry machinery.
        import tenacity

        backoff = tenacity.wait_exponential(multiplier=0.5, max=8) + tenacity.wait_random(0, 0.25)

        throttled: list[float] = []
        causes: list[ProviderError] = []

        def failure(state: "RetryCallState") -> Any:
            return state.outcome and state.outcome.exception()

        def wait(state: "RetryCallState") -> float:
            causes.append(error := failure(state))
            seconds = backoff(state) if error.wait is None else float(error.wait)
            if error.status == 429 and seconds <= LONGEST_WAIT:  # every caller holds back
                self._paused_until = max(self._paused_until, time.monotonic() + seconds)
                throttled.append(seconds)
            return seconds

        def stop(state: "RetryCallState") -> bool:
            deadline = DEADLINE.get()
            longest = min(LONGEST_WAIT, deadline.remaining) if deadline else LONGEST_WAIT
            if scope().has_standby and (failure(state).status == 429 or failure(state).wait):
                return True
            return state.attempt_number > self._max_retries or state.upcoming_sleep > longest

        async def pause(seconds: float) -> None:
            span = scope().span
            with span.http_retry(causes[-1]) if span else nullcontext():
                if throttled and (before_retry := scope().before_retry):
                    await before_retry(throttled.pop())
                await sleep(seconds)

        async def again() -> T:
            if failed:
                raise failed.pop()
            if before_retry := scope().before_retry:
                await before_retry(None)
            return await attempt()

        retryable = tenacity.retry_if_exception(
            lambda e: isinstance(e, ProviderError) and e.retryable
        )
        retrying = tenacity.AsyncRetrying(
            sleep=pause, retry=retryable, wait=wait, stop=stop, reraise=True
        )
        return await retrying(again)

    async def _exchange(
        self,
        path: str,
        payload: JSON | None,
        changed: Headers | None,
        on_event: Callable[[str], None] | None,
    ) -> JSON | None:
        while (pause := self._paused_until - time.monotonic()) > 0:
            if scope().has_standby:
                raise ProviderError(f"{self.host} has asked for a pause.", 429, True, pause)
            await sleep(pause)
        url = self._urls.get(path) or self._urls.setdefault(path, self._url(path))
        try:
            sent = self._headers | changed if changed else self._headers
            call = Call(url, sent, payload, self._timeout, on_event, self._note_server)
            status, headers, body = await self._transport.send(call)
            for _ in range(MAX_REDIRECTS):
                if not (300 < status < 400 and (location := headers.get("location"))):
                    break
                call = call._replace(url=_redirected(call.url, status, location))
                status, headers, body = await self._transport.send(call)
        except NetworkError as error:
            message = f"The connection to {self.host} failed ({error})."
            raise ProviderError(message, retryable=True) from error.__cause__
        self._note_server(headers)
        if status != 200:
            raise failure_of(self.host, status, (body or b"").decode(errors="replace"), headers)
        return None if body is None else self._decode(body)

    def _note_server(self, headers: Mapping[str, str]) -> None:
        self.server = self.server or headers.get("server") or "unknown"

    def _url(self, path: str) -> str:
        base = self._address.path.rstrip("/")
        if path.startswith("../"):
            base, path = base.removesuffix("/v1"), path.removeprefix("../")
        return urlunsplit(self._address._replace(path=f"{base}/{path}"))

    def _decode(self, text: str | bytes) -> JSON:
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict) or not body:
            message = f"{self.host} sent no JSON object: {redact(repr(text))[:200]}"
            raise ProviderError(message, retryable=True)
        if body.get("error"):
            raise self.reported(body["error"])
        return body

    def _parse(self, parse: Callable[[JSON], T], body: JSON | None) -> T:
        try:
            return parse(body or {})
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            message = f"{self.host} sent a reply of an unknown shape: {redact(str(body))[:200]}"
            raise ProviderError(message, retryable=True) from error

    def reported(self, error: object) -> AgentError:
        """The exception for an error object that came under HTTP 200."""
        code = error.get("code") if isinstance(error, dict) else None
        status = code if type(code) is int and 400 <= code < 600 else 200
        return failure_of(self.host, status, json.dumps({"error": error}, ensure_ascii=False), {})


def _redirected(url: str, status: int, location: str) -> str:
    """Where to repeat a request. Neither it nor its key ever goes to another origin."""
    with suppress(ValueError):
        target = urljoin(url, quote(location, safe=string.punctuation)).partition("#")[0]
        if status in (307, 308) and _origin(target) == _origin(url):
            return target
    host, shown = urlsplit(url).netloc, redact(location.partition("?")[0])[:200]
    advice = "If you trust that address, put it in base_url."
    raise ProviderError(f"{host} answered {status}, pointing to {shown!r}. {advice}", status)


def _origin(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, parts.username, parts.hostname, port


def transport_for(http_client: object) -> Transport:
    """The transport that the user chose. It is imported now, or a first call would block on it."""
    http_client = http_client or os.environ.get("AIL_HTTP_CLIENT") or None
    if http_client in (None, "httpx2", "aiohttp"):
        from ail.agents._http.default import DefaultTransport

        return DefaultTransport(http_client)
    from ail.agents._http.httpx2_client import GivenClient

    return GivenClient(http_client)
