"""Keeps a forked child away from its parent's locks and connections."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_renewals: WeakKeyDictionary[Any, Callable[[Any], object]] = WeakKeyDictionary()


def in_child(owner: T, renew: Callable[[T], object]) -> None:
    """Call `renew(owner)` in each forked child, while `owner` lives. `renew` must not hold it."""
    _renewals[owner] = renew


def _renew_all() -> None:
    for owner, renew in list(_renewals.items()):
        renew(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)


def abandon(inherited: object) -> None:
    """Never finalise this, even at exit: that would end what the parent is still using."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


class ProcessLock:
    """A thread lock that a forked child finds free, since its holder was not copied."""

    def __init__(self) -> None:
        self._renew()
        in_child(self, ProcessLock._renew)

    def _renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        if self._lock.locked():  # not if its holder is the one that forked
            self._lock.release()
