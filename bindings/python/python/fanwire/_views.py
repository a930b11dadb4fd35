"""The numbered views of a topic."""

from dataclasses import dataclass
from typing import Any

from ._stream import Stream


@dataclass(frozen=True, slots=True)
class View:
    """The nodes that publish a topic and those that subscribe to it, at one point."""

    number: int
    """Higher than that of the view before. With `etcd` it names the same members everywhere."""
    publishers: tuple[str, ...]
    subscribers: tuple[str, ...]
    after_gap: bool
    """Views before this one may have been missed. This one is whole all the same."""


class Views(Stream[View]):
    """Yields a topic's present view, and then each later one. From `Node.watch`."""

    def _item(self, fields: dict[str, Any]) -> View:
        return View(**fields)
