"""The default ui: standard input and output, one question at a time."""

import os
import sys
import threading
from contextvars import copy_context

from ail._concurrency.execution import blocking, can_block, wait
from ail._concurrency.fair_lock import FairLock
from ail._concurrency.future import Future
from ail._data.fencing import printable


class _Terminal:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._gate = FairLock()
        self._reading: Future[str] | None = None

    @staticmethod
    def is_interactive() -> bool:
        return sys.stdout is not None and sys.stdout.isatty()

    async def ask_user(self, prompt: str) -> str:
        return await self._line(f"{printable(prompt)} ")

    async def confirm(self, message: str) -> str:
        return await self._line(f"{printable(message)} [y/N] ")

    async def show(self, message: str) -> None:
        await blocking(lambda: print(printable(message), flush=True), owner=self)

    async def _line(self, prompt: str) -> str:
        async with self._gate:
            # A read cannot be cancelled, so one that timed out is handed on to the next question.
            # A line that came before this question was shown is no answer to it.
            if self._reading is not None and not self._reading.done():
                print(f"\n{prompt}", end="", flush=True)
            elif can_block():
                return input(prompt)
            else:
                self._reading = Future()
                arguments = (_read, prompt, self._reading, sys.stdin)
                threading.Thread(target=copy_context().run, args=arguments, daemon=True).start()
            return await wait(self._reading)


def _read(prompt: str, line: Future[str], stdin: object) -> None:
    """Holding `stdin` keeps an exiting interpreter from closing it mid-read, which would abort."""
    try:
        line.set_result(input(prompt))
    except BaseException as error:
        line.set_exception(error)


TERMINAL = _Terminal()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=TERMINAL.forget)
