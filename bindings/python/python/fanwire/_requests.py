"""Request and reply."""

import inspect
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from . import _native
from ._stream import Stream
from ._types import Data, Time
from ._waiting import Waiter
from .errors import ClosedError, NoReplyError


@dataclass(frozen=True, slots=True)
class Reply:
    """What one responder answered. `source` is its node."""

    data: bytes
    source: str


class Replies(Stream[Reply]):
    """The replies to one request, from `Node.ask`. Closing it gives the request up.

    A loop over it ends when every responder has replied, declined or gone, and raises
    `RequestTimedOutError` if the request's time is up first, or `NoRespondersError`. Where a loop
    would end, `recv` raises `NoReplyError`.
    """

    _ENDINGS = (ClosedError, NoReplyError)

    def _item(self, fields: dict[str, Any]) -> Reply:
        return Reply(**fields)


async def ask_async(
    node: _native.Node, progress: Waiter, topic: str, data: Data, timeout: Time | None
) -> _native.Replies:
    """Waits for room among the open requests, within the request's own time."""
    seconds, began = _native.seconds(timeout), time.monotonic()

    def attempt() -> _native.Replies:
        left = None if seconds is None else max(0, seconds - (time.monotonic() - began))
        return _native.Replies(node, topic, data, left, 0)

    return await progress.until(node.arm, attempt, timeout)


class Request:
    """One request. It can be kept, and answered later from any thread. Dropping it declines it."""

    topic: str
    data: bytes
    source: str

    def __init__(self, node: _native.Node, progress: Waiter, fields: dict[str, Any]) -> None:
        self.topic, self.data, self.source = fields["topic"], fields["data"], fields["source"]
        self._deadline: float = fields["deadline"]
        self._reply_handle: _native.ReplyHandle = fields["reply_handle"]
        self._node, self._progress = node, progress

    @property
    def time_left(self) -> float:
        """The seconds for which the asker is sure to go on waiting."""
        return max(0, self._deadline - time.clock_gettime(time.CLOCK_BOOTTIME))

    def reply(self, data: Data, timeout: Time | None = None) -> None:
        """Sends the one reply. It waits only while earlier replies to that node are held up.

        Raises `TimedOutError`, `MessageTooLargeError`, or `ConflictError` for a second reply.
        """
        self._reply_handle.reply(data, timeout)

    async def reply_async(self, data: Data, timeout: Time | None = None) -> None:
        """As `reply`."""
        await self._progress.until(self._node.arm, lambda: self.reply(data, 0), timeout)

    def decline(self) -> None:
        """Tells the asker to expect no reply, unless it has had one."""
        self._reply_handle.decline()

    def __repr__(self) -> str:
        return f"<fanwire.Request on {self.topic} from {self.source}>"


class Responder(Stream[Request]):
    """Yields the requests on a pattern. From `Node.responder`. Closing it declines those queued."""

    def __init__(self, node: _native.Node, progress: Waiter, pattern: str) -> None:
        super().__init__(_native.Responder(node, pattern))
        self._node, self._progress = node, progress

    def _item(self, fields: dict[str, Any]) -> Request:
        return Request(self._node, self._progress, fields)

    def serve(self, handler: Callable[[Request], Data | None]) -> None:
        """Replies to each request with what `handler` returns, until the close. `None` declines
        the request, as does an exception, which comes out of this call."""
        for request in self:
            try:
                if (data := handler(request)) is not None:
                    request.reply(data)
            finally:
                request.decline()

    async def serve_async(
        self, handler: Callable[[Request], Awaitable[Data | None] | Data | None]
    ) -> None:
        """As `serve`, one request at a time. Run it in several tasks to have more in hand."""
        async for request in self:
            try:
                result = handler(request)
                data = await result if inspect.isawaitable(result) else result
                if data is not None:
                    await request.reply_async(data)
            finally:
                request.decline()
