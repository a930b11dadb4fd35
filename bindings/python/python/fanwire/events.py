"""What a subscription with `events=True` yields beside messages."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ._native import Message


@dataclass(frozen=True, slots=True)
class Start:
    """A publisher's stream on a topic begins. `seq` is the first message that is owed."""

    topic: str
    source: str
    seq: int


@dataclass(frozen=True, slots=True)
class Loss:
    """The messages numbered `first` to `last` will never be delivered."""

    topic: str
    source: str
    first: int
    last: int

    @property
    def count(self) -> int:
        """How many messages were lost."""
        return self.last - self.first + 1


@dataclass(frozen=True, slots=True)
class End:
    """The publisher closed, or else it aborted or vanished, and the stream was cut short."""

    topic: str
    source: str
    reason: Literal["closed", "aborted", "timeout"]


Event: TypeAlias = Start | Message | Loss | End
