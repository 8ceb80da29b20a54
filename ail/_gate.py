"""A fair lock that threads and event loops can share."""

import threading
from collections import deque
from concurrent.futures import Future

from ail._execution import wait


class Gate:
    """Admits one holder at a time, in order of arrival. Any thread may release it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._line: deque[Future[None]] = deque()  # the first is the holder

    async def acquire(self) -> None:
        turn: Future[None] = Future()
        try:
            with self._guard:
                self._line.append(turn)
                if len(self._line) == 1:
                    return
            await wait(turn)
        except BaseException:
            self._leave(turn)
            raise

    def release(self) -> None:
        self._leave(self._line[0])

    def _leave(self, turn: Future[None]) -> None:
        with self._guard:
            held = self._line[0] is turn
            self._line.remove(turn)
            if held and self._line:
                self._line[0].set_result(None)

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *exception: object) -> None:
        self.release()
