"""The replicated map."""

from collections.abc import ItemsView, Iterator, KeysView, MutableMapping, ValuesView
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

from . import _native
from ._stream import Stream
from ._types import Data, Time
from ._waiting import Waiter

Status: TypeAlias = Literal["importing", "current", "stale"]


@dataclass(frozen=True, slots=True)
class KeySet:
    """A key has this value, from the node `writer`."""

    key: str
    value: bytes
    writer: str


@dataclass(frozen=True, slots=True)
class KeyRemoved:
    """A key that had a value has none."""

    key: str
    writer: str


@dataclass(frozen=True, slots=True)
class StatusChanged:
    """The map's status has changed, or all of its entries have now been listed."""

    status: Status


@dataclass(frozen=True, slots=True)
class Reset:
    """The watch fell too far behind. Empty its copy, as the entries are listed again."""


Change: TypeAlias = KeySet | KeyRemoved | StatusChanged | Reset


# Other languages may write keys that are not UTF-8. Surrogate escapes preserve such keys, as they
# do file names.
def _encode(key: str) -> bytes:
    if not isinstance(key, str):
        raise TypeError(f"a key must be str, not {type(key).__name__}")
    return key.encode(errors="surrogateescape")


def _decode(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


class Watcher(Stream[Change]):
    """A map's entries, its status, and then each change. From `Map.watch`."""

    def _item(self, fields: dict[str, Any]) -> Change:
        match fields["kind"]:
            case "set":
                return KeySet(_decode(fields["key"]), fields["value"], fields["writer"])
            case "removed":
                return KeyRemoved(_decode(fields["key"]), fields["writer"])
            case "status":
                return StatusChanged(fields["status"])
        return Reset()


class Map(MutableMapping[str, bytes]):
    """A copy of a map that every member can write to, from `Node.map`.

    Reads are local. A write takes effect here at once and is multicast, and of the writes to one
    key the last wins. Nothing is atomic across members. `keys`, `values`, `items` and loops see
    the map at one moment. The node is a member until its handles and watches are closed or dropped.

    If this node has had to leave the map, its calls raise a plain `Error` with the cause.
    """

    name: str

    def __init__(self, node: _native.Node, progress: Waiter, name: str, map: _native.Map) -> None:
        self.name = name
        self._map, self._node, self._progress, self._changes = map, node, progress, Waiter()

    @property
    def status(self) -> Status:
        """`stale` while this copy lacks updates, has lost most members or cannot look for them."""
        return self._map.status()

    @property
    def members(self) -> int:
        """How many members get this one's writes, itself included."""
        return self._map.members()

    def __getitem__(self, key: str) -> bytes:
        if (value := self._map.get(_encode(key))) is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: Data) -> None:
        self.set(key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self.remove(key)

    def __len__(self) -> int:
        return self._map.len()

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def copy(self) -> dict[str, bytes]:
        """Every entry at one moment, in order of key."""
        return {_decode(key): value for key, value in self._map.entries()}

    def keys(self) -> KeysView[str]:
        """The keys at one moment."""
        return self.copy().keys()

    def values(self) -> ValuesView[bytes]:
        """The values at one moment."""
        return self.copy().values()

    def items(self) -> ItemsView[str, bytes]:
        """The entries at one moment."""
        return self.copy().items()

    def clear(self) -> None:
        """Removes each key of this copy in turn, as `remove` does."""
        for key in self:
            self.remove(key)

    def set(self, key: str, value: Data, timeout: Time | None = None) -> None:
        """Gives a key a value, waiting while the pace holds the node back.

        Raises `TimedOutError`, `MessageTooLargeError`, or `LimitError` if the map has 512 MiB.
        """
        self._map.set(_encode(key), value, timeout)

    async def set_async(self, key: str, value: Data, timeout: Time | None = None) -> None:
        """As `set`."""
        await self._progress.until(self._node.arm, lambda: self.set(key, value, 0), timeout)

    def remove(self, key: str, timeout: Time | None = None) -> None:
        """Removes a key, whether or not this copy has it. It waits as `set` does.

        Raises `TimedOutError`, `MessageTooLargeError`, or `LimitError` if the map has 512 MiB.
        """
        self._map.remove(_encode(key), timeout)

    async def remove_async(self, key: str, timeout: Time | None = None) -> None:
        """As `remove`."""
        await self._progress.until(self._node.arm, lambda: self.remove(key, 0), timeout)

    def watch(self) -> Watcher:
        """Follows the map, this node's own writes included."""
        return Watcher(self._map.watch())

    def wait_until_current(self, timeout: Time | None = None) -> None:
        """Waits until the status is `current`.

        Raises `TimedOutError`.
        """
        self._map.wait_until_current(timeout)

    async def wait_until_current_async(self, timeout: Time | None = None) -> None:
        """As `wait_until_current`."""
        await self._changes.until(self._map.arm, lambda: self.wait_until_current(0), timeout)

    def wait_for_members(self, count: int, timeout: Time | None = None) -> None:
        """Waits until there are `count` members.

        Raises `TimedOutError`.
        """
        self._map.wait_for_members(count, timeout)

    async def wait_for_members_async(self, count: int, timeout: Time | None = None) -> None:
        """As `wait_for_members`."""
        await self._changes.until(self._map.arm, lambda: self.wait_for_members(count, 0), timeout)

    def close(self) -> None:
        """Gives up this handle."""
        self._map.close()
        self._changes.wake_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<fanwire.Map {self.name}>"
