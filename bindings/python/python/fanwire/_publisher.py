"""Publishing, in asyncio too. The calls for one message are inherited, so they run no Python."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import Self

from . import _native
from ._types import Data, Time
from ._waiting import Waiter

# A loop in C hears no signal and lets no other thread run, so it pauses after this many messages.
_MESSAGES_PER_CHUNK = 4096


class Publisher(_native.Publisher):
    """Publishes to one topic. From `Node.publisher`. Its stream lasts until the node closes."""

    _node: _native.Node
    _progress: Waiter
    _is_async = False

    def __new__(
        cls, node: _native.Node, progress: Waiter, topic: str, policy: list[tuple[str, str]]
    ) -> Self:
        self = super().__new__(cls, node, topic, policy)
        self._node, self._progress = node, progress
        return self

    def publish_many(self, messages: Iterable[Data]) -> int:
        """Publishes each message in shared packets, flushes, and returns how many there were. If
        it raises, those before the one that failed have been published.

        Raises `MessageTooLargeError`.
        """
        if isinstance(messages, str | bytes | bytearray):
            raise TypeError("that is one message; give it to `publish`")
        steps, count = map(self._publish_more, messages), 0
        try:
            while (some := sum(islice(steps, _MESSAGES_PER_CHUNK))) == _MESSAGES_PER_CHUNK:
                count += some
        finally:
            self.flush()
        return count + some

    def claim(
        self, size: int, *, more: bool = False, timeout: Time | None = None
    ) -> AbstractContextManager[memoryview]:
        """Lends `size` zeroed bytes to write a message in. Leaving the `with` block publishes them,
        as `publish` does; an exception publishes nothing.

        A large message for this host is written in shared memory. It is copied only if an array or
        a slice of the view still exists when the block ends.

        Raises `TimedOutError` or `MessageTooLargeError`, and then nothing was published.
        """
        return self._write_in_place(size, True, more, timeout)

    def loan(
        self, size: int, *, more: bool = False, timeout: Time | None = None
    ) -> AbstractContextManager[memoryview]:
        """As `claim`, but shared memory is not cleared, and may hold parts of this node's earlier
        messages. So on one host, a loan takes no longer for being large.
        """
        return self._write_in_place(size, False, more, timeout)

    @contextmanager
    def _write_in_place(
        self, size: int, zeroed: bool, more: bool, timeout: Time | None
    ) -> Iterator[memoryview]:
        seconds = _native.seconds(timeout)
        loan, view = self._lend(size, zeroed)
        try:
            try:
                yield view
            finally:
                # A view that is still exported keeps the memory, and the commit then copies it.
                with suppress(BufferError):
                    view.release()
            self._commit(loan, more, seconds)
        finally:
            loan.close()

    async def publish_async(
        self, data: Data, *, more: bool = False, timeout: Time | None = None
    ) -> None:
        """As `publish`. If it is cancelled, nothing has been published."""
        if self._is_async:
            if self._progress.should_yield():
                await self._progress.yield_now()
            if self.try_publish(data, more=more):
                return
        await self._progress.until(
            self._node.arm, lambda: self.publish(data, more=more, timeout=0), timeout
        )
        # The first call comes this way, so that a caller-driven node refuses it.
        self._is_async = True

    async def wait_for_subscribers_async(self, count: int = 1, timeout: Time | None = None) -> None:
        """As `wait_for_subscribers`."""
        await self._progress.until(
            self._node.arm, lambda: self.wait_for_subscribers(count, 0), timeout
        )

    def __repr__(self) -> str:
        return f"<fanwire.Publisher {self.topic}>"
