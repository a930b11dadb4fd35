"""What the handles that yield things one by one have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from . import _native
from ._types import Time
from ._waiting import Waiter
from .errors import ClosedError, RequestTimedOutError, TimedOutError

T = TypeVar("T", covariant=True)


class NativeStream(Protocol):
    def recv(self, timeout: Time | None) -> dict[str, Any]: ...
    def arm(self, doorbell: _native.Doorbell) -> bool: ...
    def close(self) -> None: ...


class Stream(ABC, Generic[T]):
    """Loop over it with `for` or `async for`; the loop ends when it or its node is closed."""

    _ENDINGS: ClassVar[tuple[type[Exception], ...]] = (ClosedError,)

    def __init__(self, source: NativeStream, waiter: Waiter | None = None) -> None:
        self._source = source
        self._waiter = waiter or Waiter()

    @abstractmethod
    def _item(self, fields: dict[str, Any]) -> T: ...

    def recv(self, timeout: Time | None = None) -> T:
        """Waits for the next. Raises `TimedOutError` after `timeout`."""
        return self._item(self._source.recv(timeout))

    def try_recv(self) -> T | None:
        """The next, if one is waiting, and otherwise `None`."""
        try:
            return self.recv(0)
        except RequestTimedOutError:
            raise
        except TimedOutError:
            return None

    async def recv_async(self, timeout: Time | None = None) -> T:
        """As `recv`. Cancelling it loses nothing."""
        return await self._waiter.until(self._source.arm, lambda: self.recv(0), timeout)

    def close(self) -> None:
        """Ends it. A loop over it in another thread or task ends too."""
        self._source.close()
        self._waiter.wake_all()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return self.recv()
        except self._ENDINGS:
            raise StopIteration from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.recv_async()
        except self._ENDINGS:
            raise StopAsyncIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
