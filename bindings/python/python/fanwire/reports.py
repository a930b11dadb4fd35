"""What a node tells of itself and of others. Times are in seconds, and node ids are hex."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a closed node's messages fared. Passive subscribers are not counted."""

    left_behind: int
    """The times that a subscriber was left behind."""
    unconfirmed: tuple[str, ...]
    """The subscribing nodes that had not confirmed everything."""
    discarded: int
    """Messages that were accepted, but still queued when the time ran out."""

    @property
    def complete(self) -> bool:
        """Whether every subscriber has everything that it was owed."""
        return not (self.left_behind or self.unconfirmed or self.discarded)


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that a person should be told, such as `left_behind`, with its remedy."""

    kind: str
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class InterfaceInfo:
    """The network interface that a node uses."""

    name: str
    address: str
    host_only: bool


@dataclass(frozen=True, slots=True)
class SubscriberStats:
    """How one subscribing node is faring, as its publisher sees it."""

    id: str
    address: str
    reception: str
    lag_packets: int
    naks: int
    naks_refused: int
    requested_packets: int
    repair_packets: int
    round_trip: float
    held_back: float
    left_behind: int


@dataclass(frozen=True, slots=True)
class TopicInfo:
    """A topic, as its publisher describes it. `subscribers` names the first two dozen."""

    name: str
    published: int
    subscribers: tuple[str, ...]
    subscriber_count: int
    group: str | None


@dataclass(frozen=True, slots=True)
class RegionInfo:
    """One of a publisher's lanes: the subscribing nodes that are sent the same packets."""

    lane: int
    group: str | None
    shared_memory: bool
    members: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """Another node. Its texts come from the network, so escape them before showing them."""

    id: str
    address: str
    domain: int
    name: str
    pid: int
    transport: str
    topics: tuple[TopicInfo, ...]
    patterns: tuple[str, ...]
    regions: tuple[RegionInfo, ...]
    complete: bool
    """Whether the lists were fetched whole. A node of another domain is never asked."""
