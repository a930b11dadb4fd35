"""Turns the calls that never wait into coroutines. The node's thread wakes the event loop."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TypeVar
from weakref import WeakKeyDictionary

from . import _native
from ._types import Time
from .errors import RequestTimedOutError, TimedOutError

T = TypeVar("T")

# A task whose calls always succeed at once gives the others a turn after this many calls, or after
# this many seconds, since its work between the calls may be slow.
_CALLS_A_TURN = 256
_SECONDS_A_TURN = 0.001
# Where there is no wake-up to be had, a task looks again after this many seconds.
_NAP = 0.001


class _Sleepers:
    """The tasks of one loop that wait for one bell."""

    def __init__(self) -> None:
        self.bell = _native.Bell()
        self._futures: set[asyncio.Future[None]] = set()

    def _wake(self) -> None:
        self.bell.clear()
        for future in self._futures:
            if not future.done():
                future.set_result(None)

    async def sleep(self, loop: asyncio.AbstractEventLoop, deadline: float | None) -> None:
        future = loop.create_future()
        if not self._futures:
            loop.add_reader(self.bell.fileno(), self._wake)
        self._futures.add(future)
        timer = None if deadline is None else loop.call_at(deadline, self._wake)
        try:
            await future
        finally:
            if timer:
                timer.cancel()
            self._futures.discard(future)
            if not self._futures:
                loop.remove_reader(self.bell.fileno())


class Waiter:
    """Waits for one kind of wake-up, in any number of tasks and loops."""

    def __init__(self) -> None:
        self._sleepers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Sleepers]
        self._sleepers = WeakKeyDictionary()
        self._calls_left = 0
        self._turn_ends = 0.0

    def is_turn_over(self) -> bool:
        """Counts a call, and says whether to await `next_turn` before it."""
        self._calls_left -= 1
        return self._calls_left < 0 or monotonic() >= self._turn_ends

    async def next_turn(self) -> None:
        await asyncio.sleep(0)
        self._begin_turn()

    def _begin_turn(self) -> None:
        self._calls_left, self._turn_ends = _CALLS_A_TURN, monotonic() + _SECONDS_A_TURN

    async def until(
        self,
        arm: Callable[[_native.Bell], bool],
        attempt: Callable[[], T],
        timeout: Time | None,
        longest_nap: float = _NAP,
    ) -> T:
        """Repeats `attempt` while it times out. Nothing is awaited after it has succeeded, so
        cancelling loses nothing. `arm` asks for the wake-up, and says whether one will come.
        If not, the naps between attempts double up to `longest_nap`."""
        loop = asyncio.get_running_loop()
        seconds = _native.seconds(timeout)
        deadline = None if seconds is None else loop.time() + seconds
        sleepers = self._sleepers.get(loop) or self._sleepers.setdefault(loop, _Sleepers())
        if self.is_turn_over():
            await self.next_turn()
        nap = _NAP
        while True:
            is_armed = arm(sleepers.bell)
            try:
                return attempt()
            except RequestTimedOutError:
                raise
            except TimedOutError:
                if deadline is not None and loop.time() >= deadline:
                    raise
            if is_armed:
                await sleepers.sleep(loop, deadline)
            else:
                await asyncio.sleep(nap if deadline is None else min(nap, deadline - loop.time()))
                nap = min(2 * nap, longest_nap)
            self._begin_turn()

    def wake_all(self) -> None:
        """Has every task try again. Any thread may call it."""
        for reference in self._sleepers.keyrefs():
            if (loop := reference()) and (sleepers := self._sleepers.get(loop)):
                sleepers.bell.ring()
