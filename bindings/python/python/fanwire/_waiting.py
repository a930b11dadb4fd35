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

# A task whose calls always succeed at once yields to other tasks after this many calls, or after
# this many seconds, since its work between the calls may be slow.
_CALLS_PER_SLICE = 256
_SECONDS_PER_SLICE = 0.001
# Where there is no wake-up to be had, a task polls again after this many seconds.
_POLL_INTERVAL = 0.001


class _LoopWaiters:
    """The tasks of one loop that wait for one doorbell."""

    def __init__(self) -> None:
        self.doorbell = _native.Doorbell()
        self._futures: set[asyncio.Future[None]] = set()

    def _wake(self) -> None:
        self.doorbell.clear()
        for future in self._futures:
            if not future.done():
                future.set_result(None)

    async def sleep(self, loop: asyncio.AbstractEventLoop, deadline: float | None) -> None:
        future = loop.create_future()
        if not self._futures:
            loop.add_reader(self.doorbell.fileno(), self._wake)
        self._futures.add(future)
        timer = None if deadline is None else loop.call_at(deadline, self._wake)
        try:
            await future
        finally:
            if timer:
                timer.cancel()
            self._futures.discard(future)
            if not self._futures:
                loop.remove_reader(self.doorbell.fileno())


class Waiter:
    """Waits for one kind of wake-up, in any number of tasks and loops."""

    def __init__(self) -> None:
        self._by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWaiters]
        self._by_loop = WeakKeyDictionary()
        self._calls_left = 0
        self._slice_ends = 0.0

    def should_yield(self) -> bool:
        """Counts a call, and says whether to await `yield_now` before it."""
        self._calls_left -= 1
        return self._calls_left < 0 or monotonic() >= self._slice_ends

    async def yield_now(self) -> None:
        await asyncio.sleep(0)
        self._begin_slice()

    def _begin_slice(self) -> None:
        self._calls_left, self._slice_ends = _CALLS_PER_SLICE, monotonic() + _SECONDS_PER_SLICE

    async def until(
        self,
        arm: Callable[[_native.Doorbell], bool],
        attempt: Callable[[], T],
        timeout: Time | None,
        max_interval: float = _POLL_INTERVAL,
    ) -> T:
        """Repeats `attempt` while it times out. Nothing is awaited after it has succeeded, so
        cancelling loses nothing. `arm` asks for the wake-up, and says whether one will come.
        If not, the intervals between attempts double up to `max_interval`."""
        loop = asyncio.get_running_loop()
        seconds = _native.seconds(timeout)
        deadline = None if seconds is None else loop.time() + seconds
        waiters = self._by_loop.get(loop) or self._by_loop.setdefault(loop, _LoopWaiters())
        if self.should_yield():
            await self.yield_now()
        interval = _POLL_INTERVAL
        while True:
            is_armed = arm(waiters.doorbell)
            try:
                return attempt()
            except RequestTimedOutError:
                raise
            except TimedOutError:
                if deadline is not None and loop.time() >= deadline:
                    raise
            if is_armed:
                await waiters.sleep(loop, deadline)
            else:
                await asyncio.sleep(
                    interval if deadline is None else min(interval, deadline - loop.time())
                )
                interval = min(2 * interval, max_interval)
            self._begin_slice()

    def wake_all(self) -> None:
        """Has every task try again. Any thread may call it."""
        for reference in self._by_loop.keyrefs():
            if (loop := reference()) and (waiters := self._by_loop.get(loop)):
                waiters.doorbell.ring()
