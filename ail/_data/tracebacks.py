"""Tracebacks that show the user's code, without the SDK's and the event loop's in between."""

import os
from collections.abc import Awaitable
from types import TracebackType
from typing import TypeVar

T = TypeVar("T")

_OWN = frozenset({"ail", "ail_sync"})
# Hidden where the SDK called them, and shown where the user's code did.
_PLUMBING = frozenset(
    "aiohappyeyeballs aiohttp anyio asyncio concurrent contextlib h11 http httpcore httpcore2 "
    "httpx httpx2 json outcome psycopg pydantic selectors socket sqlalchemy ssl tenacity "
    "threading trio".split()
)
FRAMES_OF_A_BUG = 6
_DEBUG_KEY = "AIL_DEBUG" if os.name == "nt" else b"AIL_DEBUG"


def is_debugging() -> bool:
    # Every call asks. os.environ finds a name missing by two exceptions; its own dict needs none.
    if _DEBUG_KEY not in getattr(os.environ, "_data", (_DEBUG_KEY,)):
        return False
    return os.environ.get("AIL_DEBUG", "0").lower() not in ("", "0", "false", "no")


def shorten(error: BaseException) -> None:
    """Take the SDK's frames out of an error that is leaving it, and out of its causes.

    Follow it with a bare `raise`, which does not put the current frame back. An error that the SDK
    did not mean to raise keeps its innermost frames, and under AIL_DEBUG=1 all are kept.
    """
    if is_debugging():
        return
    waiting, seen = [(error, True)], set()
    for each, is_inside in waiting:
        if id(each) not in seen:
            seen.add(id(each))
            is_inside = _shorten_one(each, is_inside, is_cause=each is not error)
            members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            linked = (each.__cause__, each.__context__, *members)
            waiting += [(other, is_inside) for other in linked if other is not None]


def _shorten_one(error: BaseException, is_inside: bool, is_cause: bool) -> bool:
    """`is_inside` says whether the SDK caught it. Returns whether the SDK's call raised it."""
    kept: list[TracebackType] = []
    hidden: list[TracebackType] = []  # since the user's last frame
    entry, package = error.__traceback__, ""
    while entry is not None:
        package = _package(entry.tb_frame.f_globals.get("__name__"))
        is_inside = package in _OWN or (is_inside and package in _PLUMBING)
        if is_inside:
            hidden.append(entry)
        else:
            kept.append(entry)
            hidden.clear()
        entry = entry.tb_next
    # A library's error that the SDK has put in its own words, as of a refused connection, is meant.
    is_meant = _package(type(error).__module__) in _OWN or (is_cause and package not in _OWN)
    if isinstance(error, Exception) and not is_meant:
        kept += hidden[-FRAMES_OF_A_BUG:]
    for old in reversed(kept):  # new entries, since another thread may be raising the same error
        entry = TracebackType(entry, old.tb_frame, old.tb_lasti, old.tb_lineno)
    BaseException.with_traceback(error, entry)
    return is_inside


def _package(module: object) -> str:
    return str(module).partition(".")[0]


async def shortened(work: Awaitable[T]) -> T:
    """Await the SDK's work for a user, and `shorten` what it raises."""
    try:
        return await work
    except Exception as error:
        shorten(error)
        raise
