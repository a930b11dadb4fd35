"""Receiving, in asyncio too. The blocking calls are inherited, so they run no Python."""

from collections.abc import Callable
from typing import Self, TypeVar

from . import _native
from ._types import Time
from ._waiting import Waiter
from ._wildcards import warn_of_foreign_wildcard
from .errors import ClosedError

E = TypeVar("E", covariant=True)


class Subscriber(_native.Subscriber[E]):
    """The messages of one subscription, from `Node.subscribe`. Dropping it unsubscribes.

    Loop over it with `for` or `async for`; the loop ends when it or its node is closed. Unless it
    was made with `events=True`, a loss raises `LossError` and a publisher that vanishes raises
    `PublisherVanishedError`. It can be read on after either.
    """

    def __init__(self, *_: object, **__: object) -> None:
        self._waiter = Waiter()
        self._is_async = False

    def add_patterns(self, *patterns: str) -> None:
        """Adds the patterns that the subscription lacks. Any thread or task may, at any time.

        Raises `InvalidNameError` or `LimitError`, and has then added none.
        """
        self._add_patterns(patterns)
        for pattern in patterns:
            warn_of_foreign_wildcard(pattern)

    def remove_patterns(self, *patterns: str) -> int:
        """Removes patterns, and returns how many of them the subscription had. The streams that no
        other pattern matches stop with no `End`, after what is already queued.

        Raises `InvalidNameError`, and has then removed none.
        """
        return self._remove_patterns(patterns)

    def poll(self, handler: Callable[[E], object], limit: int = 1024) -> int:
        """Calls `handler` with each that is waiting, up to `limit`, and returns how many. It never
        waits. What the handler raises comes out of this call, and the rest stay queued."""
        if limit < 1:
            raise ValueError(f"limit must be at least 1, not {limit}")
        if not callable(handler):
            raise TypeError("the handler must be callable")
        for count in range(limit):
            try:
                event = self.try_recv()
            except ClosedError:
                if count == 0:
                    raise
                return count
            if event is None:
                return count
            handler(event)
        return limit

    async def recv_async(self, timeout: Time | None = None) -> E:
        """As `recv`. Cancelling it loses nothing."""
        if self._is_async:
            if self._waiter.should_yield():
                await self._waiter.yield_now()
            if (event := self.try_recv()) is not None:
                return event
        return await self._waiter.until(self._arm_async, lambda: self.recv(0), timeout)

    async def recv_batch_async(self, limit: int = 1024, timeout: Time | None = None) -> list[E]:
        """As `recv_batch`. Cancelling it loses nothing."""
        await self._waiter.yield_now()
        return await self._waiter.until(self._arm, lambda: self.recv_batch(limit, 0), timeout)

    def _arm_async(self, doorbell: _native.Doorbell) -> bool:
        # The first call comes this way, so that a caller-driven node refuses it.
        is_armed = self._arm(doorbell)
        self._is_async = True
        return is_armed

    def __aiter__(self) -> Self:
        return self.__iter__()

    async def __anext__(self) -> E:
        try:
            return await self.recv_async()
        except ClosedError:
            raise StopAsyncIteration from None

    def close(self) -> None:
        """Unsubscribes, and drops what is queued. A loop over it in another thread or task ends."""
        super().close()
        self._waiter.wake_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
