"""Publish/subscribe with no broker, over reliable multicast, shared memory, unicast or TCP.

    with fanwire.Node() as node:
        for message in node.subscribe("prices.**"):
            print(message.topic, message.data)

For each publishing node and topic, every message is delivered once, whole and in order, or the
subscriber is told exactly which ones it lost.

Each call names what it raises, but for what any can: `ClosedError`, `ForkedError`,
`SystemFailureError`, and `TypeError` or `ValueError` for a bad argument. A call that is "as"
another raises what that does, and one that ends in `_async` also raises `ConflictError` on a node
with `reactor="caller"`.
"""

from ._map import Change, KeyRemoved, KeySet, Map, Reset, StatusChanged, Watcher
from ._native import MAX_MESSAGE, Feed, Message, generate_key
from ._native import VERSION as _VERSION
from ._node import Node
from ._publisher import Publisher
from ._requests import Replies, Reply, Request, Responder
from ._settings import SETTINGS, SettingInfo
from ._subscriber import Subscriber
from ._views import View, Views
from .errors import (
    ClosedError,
    ConflictError,
    DeliveryError,
    DiscoveryError,
    Error,
    ForkedError,
    InvalidNameError,
    LimitError,
    LossError,
    MessageTooLargeError,
    NoMembersError,
    NoReplyError,
    NoRespondersError,
    PublisherAbortedError,
    PublisherVanishedError,
    RequestTimedOutError,
    SettingError,
    SystemFailureError,
    TimedOutError,
)
from .events import End, Event, Loss, Start
from .reports import (
    InterfaceInfo,
    NodeInfo,
    Notice,
    Outcome,
    RegionInfo,
    SubscriberStats,
    TopicInfo,
)

__version__ = _VERSION

__all__ = [
    "MAX_MESSAGE",
    "SETTINGS",
    "Change",
    "ClosedError",
    "ConflictError",
    "DeliveryError",
    "DiscoveryError",
    "End",
    "Error",
    "Event",
    "Feed",
    "ForkedError",
    "InterfaceInfo",
    "InvalidNameError",
    "KeyRemoved",
    "KeySet",
    "LimitError",
    "Loss",
    "LossError",
    "Map",
    "Message",
    "MessageTooLargeError",
    "NoMembersError",
    "NoReplyError",
    "NoRespondersError",
    "Node",
    "NodeInfo",
    "Notice",
    "Outcome",
    "Publisher",
    "PublisherAbortedError",
    "PublisherVanishedError",
    "RegionInfo",
    "Replies",
    "Reply",
    "Request",
    "RequestTimedOutError",
    "Reset",
    "Responder",
    "SettingError",
    "SettingInfo",
    "Start",
    "StatusChanged",
    "Subscriber",
    "SubscriberStats",
    "SystemFailureError",
    "TimedOutError",
    "TopicInfo",
    "View",
    "Views",
    "Watcher",
    "generate_key",
]
