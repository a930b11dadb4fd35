"""The node, from which every other handle is opened."""

import asyncio
import atexit
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

from . import _native
from ._map import Map, Watcher
from ._native import Feed, Message
from ._publisher import Publisher
from ._requests import Replies, Reply, Responder, ask_async
from ._settings import SettingValue, as_texts, policy_texts
from ._stream import Stream
from ._subscriber import Subscriber
from ._types import Data, Time
from ._views import Views
from ._waiting import Waiter
from ._wildcards import warn_of_foreign_wildcard
from .errors import LimitError, TimedOutError
from .events import Event
from .reports import (
    InterfaceInfo,
    NodeInfo,
    Notice,
    Outcome,
    RegionInfo,
    SubscriberStats,
    TopicInfo,
)

# The seconds for which a program that is on its way out waits for its subscribers.
_EXIT_TIMEOUT = 0.5
# The most seconds between two polls of a condition that has no wake-up.
_MAX_POLL_INTERVAL = 0.02

_Waitable = TypeVar("_Waitable", bound=Subscriber[Any] | Responder | Replies | Watcher)


class _Options(TypedDict, total=False):
    passive: bool
    latest: bool
    order: Literal["sequence", "arrival"]
    max_delay: Time | None
    history: int | None
    zero_copy: bool


class Node:
    """One participant, with its sockets and its thread. A program needs only one.

    Each keyword is a setting, as in `Node(interface="eth0", max_stall="2s")`; `SETTINGS` lists
    them. They win over the `FANWIRE_*` variables, which win over the TOML file `config`. `None`
    leaves a setting as it is. Until a setting names a network, nothing leaves this host.

    Any thread may use a node and its handles. Close it with `with` or `async with`.

    Raises `SettingError`, or `SystemFailureError` if a port is taken.
    """

    def __init__(
        self, *, config: str | os.PathLike[str] | None = None, **settings: SettingValue
    ) -> None:
        self._node = _native.Node(config, as_texts(settings))
        _drain_nodes_at_worker_exit(os.getpid())
        self._progress = Waiter()
        # A waiter takes a descriptor, so all the node's requests share one.
        self._replied = Waiter()

    @property
    def id(self) -> str:
        """What subscribers see as the `source` of this node's messages."""
        return self._node.id()

    @property
    def interface(self) -> InterfaceInfo:
        """The network interface in use."""
        return InterfaceInfo(*self._node.interface())

    @property
    def redundant_interface(self) -> InterfaceInfo | None:
        """The second network's, if there is one."""
        fields = self._node.redundant_interface()
        return InterfaceInfo(*fields) if fields else None

    @property
    def metrics_address(self) -> str | None:
        """Where the setting `metrics` is served, with the port that was taken if it gave 0."""
        return self._node.metrics_address()

    @property
    def closed(self) -> bool:
        """Whether the node has closed, or was inherited through a fork."""
        return self._node.is_closed()

    def setting(self, name: str) -> str | None:
        """The value that a setting has, as text, or `None` if it has none.

        Raises `SettingError` for an unknown name.
        """
        return self._node.setting(name)

    def publisher(self, topic: str, **policy: SettingValue) -> Publisher:
        """A handle for publishing to a topic. Keep it, rather than ask for one each time.

        The keywords are the topic's policy: `pace`, `max_stall`, `retain`, `data_limit`,
        `traffic_class` and `paced_by`. They win over the settings file and the node's settings. A
        topic keeps the policy that it got from its first publisher or feed.

        Raises `InvalidNameError`, `LimitError`, or `SettingError` for a policy that contradicts
        itself, the node's or the topic's.
        """
        return Publisher(self._node, self._progress, topic, policy_texts(policy))

    def feed(self, topic: str, **policy: SettingValue) -> Feed:
        """A handle that publishes only its newest value, and so never waits or queues. Keep it:
        dropping it stops the feed, and a value that has not left is dropped.

        Its keywords and its errors are those of `publisher`.
        """
        return Feed(self._node, topic, policy_texts(policy))

    @overload
    def subscribe(
        self, *patterns: str, events: Literal[False] = False, **options: Unpack[_Options]
    ) -> Subscriber[Message]: ...

    @overload
    def subscribe(
        self, *patterns: str, events: bool, **options: Unpack[_Options]
    ) -> Subscriber[Event]: ...

    def subscribe(
        self,
        *patterns: str,
        events: bool = False,
        passive: bool = False,
        latest: bool = False,
        order: Literal["sequence", "arrival"] = "sequence",
        max_delay: Time | None = None,
        history: int | None = None,
        zero_copy: bool = False,
    ) -> Subscriber[Event]:
        """Subscribes to topics. In a pattern, `*` is one part of a name and a final `**` the rest.
        There may be none, until `Subscriber.add_patterns`.

        events: yield `Start`, `Loss` and `End` beside each `Message`, and raise for no loss.
        passive: never hold a publisher back, and take loss instead.
        latest: when behind, skip to each topic's newest message. That is passive too.
        order: with "arrival", a message does not wait behind one that is being repaired.
        max_delay: give up on a gap after this long, in place of the node's setting.
        history: begin each topic with up to this many retained messages, in place of the setting.
        zero_copy: leave large messages from this host in shared memory, for `Message.view`.

        Raises `InvalidNameError`, `LimitError`, or `ConflictError` for `latest` with the order
        "arrival".
        """
        subscriber: Subscriber[Event] = Subscriber(
            self._node,
            patterns,
            events=events,
            passive=passive,
            latest=latest,
            order=order,
            max_delay=max_delay,
            history=history,
            zero_copy=zero_copy,
        )
        for pattern in patterns:
            warn_of_foreign_wildcard(pattern)
        return subscriber

    def watch(self, topic: str) -> Views:
        """Watches who publishes a topic and who subscribes to it, and is neither.

        Raises `InvalidNameError` or `LimitError`.
        """
        return Views(_native.Views(self._node, topic))

    def request(self, topic: str, data: Data, timeout: Time | None = 5) -> Reply:
        """Sends a request to every responder of a topic, and returns the first reply.

        Raises `NoRespondersError`, `NoReplyError` if all of them decline, `TimedOutError`,
        `InvalidNameError`, `MessageTooLargeError` or `LimitError`.
        """
        with Replies(_native.Replies(self._node, topic, data, timeout, timeout)) as replies:
            return replies.recv()

    async def request_async(self, topic: str, data: Data, timeout: Time | None = 5) -> Reply:
        """As `request`. Cancelling it gives the request up."""
        asked = await ask_async(self._node, self._progress, topic, data, timeout)
        with Replies(asked, self._replied) as replies:
            return await replies.recv_async()

    def ask(self, topic: str, data: Data, timeout: Time | None = 5) -> Replies:
        """Starts a request without waiting. The result yields every responder's reply.

        Raises `InvalidNameError`, `MessageTooLargeError`, or `LimitError` if too many requests are
        open.
        """
        try:
            return Replies(_native.Replies(self._node, topic, data, timeout, 0), self._replied)
        except TimedOutError:
            raise LimitError("too many requests are open; let some of them end first") from None

    def responder(self, pattern: str) -> Responder:
        """Takes the requests on a topic or a pattern. They are apart from published messages.

        Raises `InvalidNameError` or `LimitError`.
        """
        responder = Responder(self._node, self._progress, pattern)
        warn_of_foreign_wildcard(pattern)
        return responder

    def wait_for_responders(self, topic: str, count: int = 1, timeout: Time | None = None) -> None:
        """Waits until the next request on a topic is sure to reach `count` responders.

        Raises `TimedOutError`, `InvalidNameError` or `LimitError`.
        """
        self._node.wait_for_responders(topic, count, timeout)

    async def wait_for_responders_async(
        self, topic: str, count: int = 1, timeout: Time | None = None
    ) -> None:
        """As `wait_for_responders`."""
        await self._poll_until(lambda: self.wait_for_responders(topic, count, 0), timeout)

    def map(
        self,
        name: str,
        *,
        create: bool = True,
        tombstones: Time | None = None,
        timeout: Time | None = None,
    ) -> Map:
        """Joins a replicated map, and waits until its entries have been imported from a member.

        create: if it has no member, it begins here; otherwise that raises `NoMembersError`.
        tombstones: the least time for which a removed key is remembered, in place of an hour.

        Raises `TimedOutError`, `InvalidNameError`, `LimitError`, or `ConflictError` if this node
        has the map with another time for tombstones.
        """
        joined = _native.Map(self._node, name, create, tombstones)
        with _closed_on_failure(joined):
            joined.wait_for_import(timeout)
        return Map(self._node, self._progress, name, joined)

    async def map_async(
        self,
        name: str,
        *,
        create: bool = True,
        tombstones: Time | None = None,
        timeout: Time | None = None,
    ) -> Map:
        """As `map`."""
        joined = _native.Map(self._node, name, create, tombstones)
        with _closed_on_failure(joined):
            await Waiter().until(joined.arm, lambda: joined.wait_for_import(0), timeout)
        return Map(self._node, self._progress, name, joined)

    def counters(self) -> dict[str, int]:
        """What the node has done so far. It still works after the close."""
        return self._node.counters()

    def subscriber_stats(self) -> list[SubscriberStats]:
        """How each node that subscribes to this one's topics is faring."""
        return [SubscriberStats(**fields) for fields in self._node.subscriber_stats()]

    def notices(self) -> list[Notice]:
        """What a person should be told, since the last call."""
        return [Notice(**fields) for fields in self._node.notices()]

    def survey(self, listen: Time = 0.2) -> list[NodeInfo]:
        """Listens for the other nodes, and fetches what each publishes and subscribes to."""
        nodes = self._node.survey(listen)
        for fields in nodes:
            fields["topics"] = tuple(TopicInfo(**topic) for topic in fields["topics"])
            fields["regions"] = tuple(RegionInfo(**region) for region in fields["regions"])
        return [NodeInfo(**fields) for fields in nodes]

    def explain_silence(self, *patterns: str) -> list[str]:
        """Why nothing arrives for these patterns, the likeliest cause first.

        Raises `InvalidNameError`.
        """
        return self._node.explain_silence(patterns)

    def wait_any(self, *sources: _Waitable, timeout: Time | None = None) -> _Waitable:
        """Waits until one of this node's subscribers, responders, replies or map watchers has
        something to receive, and returns that one. Those that stay ready are returned in turn.

        Raises `TimedOutError`, or `ConflictError` for a source of another node.
        """
        for source in sources:
            if not isinstance(source, Subscriber | Responder | Replies | Watcher):
                raise TypeError(
                    f"a {type(source).__name__} cannot be waited on; give subscribers, responders, "
                    "replies or map watchers, each as an argument of its own"
                )
        if len({id(source) for source in sources}) < len(sources):
            raise ValueError("a source is given twice; give each once")
        natives = [it._source if isinstance(it, Stream) else it for it in sources]
        return sources[self._node.wait_any(natives, timeout)]

    def drive(self) -> None:
        """Gives a node with `reactor="caller"` a duty cycle, as receiving and publishing do."""
        self._node.drive()

    def drain(self, timeout: Time | None = None) -> None:
        """Waits until everything published so far has been sent once.

        Raises `TimedOutError`, after which the node goes on sending.
        """
        self._node.drain(timeout)

    async def drain_async(self, timeout: Time | None = None) -> None:
        """As `drain`."""
        await self._poll_until(lambda: self.drain(0), timeout)

    async def _poll_until(self, attempt: Callable[[], None], timeout: Time | None) -> None:
        """Polls an attempt that wakes the node, and so would ring the doorbell at once."""

        def arm_without_sleeping(doorbell: _native.Doorbell) -> bool:
            self._node.arm(doorbell)
            return False

        await self._progress.until(arm_without_sleeping, attempt, timeout, _MAX_POLL_INTERVAL)

    def close(self, timeout: Time | None = None) -> Outcome:
        """Sends what is left, and waits for the subscribers to confirm it or for the setting
        `linger`. After `timeout`, or at Ctrl-C, it stops where it is. It may be called again."""
        return self._end(timeout, aborted=False)

    async def close_async(self, timeout: Time | None = None) -> Outcome:
        """As `close`. Cancelling it stops the node where it is."""
        return await self._end_async(timeout, aborted=False)

    def abort(self, timeout: Time | None = None) -> Outcome:
        """As `close`, for a program that stops before its input is done. What has been published
        is still delivered, and the streams then end as `aborted`. An exception that leaves the
        `with` block does this. Of a close and an abort, the first decides how the streams end."""
        return self._end(timeout, aborted=True)

    async def abort_async(self, timeout: Time | None = None) -> Outcome:
        """As `abort`. Cancelling it stops the node where it is."""
        return await self._end_async(timeout, aborted=True)

    def _end(self, timeout: Time | None, *, aborted: bool) -> Outcome:
        return Outcome(**self._node.close(timeout, aborted))

    async def _end_async(self, timeout: Time | None, *, aborted: bool) -> Outcome:
        try:
            return await asyncio.to_thread(self._end, timeout, aborted=aborted)
        except asyncio.CancelledError:
            self._end(0, aborted=aborted)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None = None, *_: object
    ) -> None:
        was_open = not self.closed
        closed = self._end(_close_timeout(kind), aborted=_is_failure(error))
        if was_open:
            _warn_if_incomplete(closed)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None = None, *_: object
    ) -> None:
        was_open = not self.closed
        closed = await self._end_async(_close_timeout(kind), aborted=_is_failure(error))
        if was_open:
            _warn_if_incomplete(closed)

    def __repr__(self) -> str:
        return f"<fanwire.Node {self.id} on {self.interface.name}{', closed' * self.closed}>"


@contextmanager
def _closed_on_failure(joined: _native.Map) -> Iterator[None]:
    """Closes the map on an exception, as a kept traceback would keep the node a member."""
    try:
        yield
    except BaseException:
        joined.close()
        raise


def _is_failure(error: BaseException | None) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0))


def _close_timeout(leaving_by: type[BaseException] | None) -> float | None:
    is_interrupted = leaving_by and issubclass(
        leaving_by, KeyboardInterrupt | asyncio.CancelledError
    )
    return _EXIT_TIMEOUT if is_interrupted else None


def _warn_if_incomplete(closed: Outcome) -> None:
    if not closed.complete:
        logging.getLogger("fanwire").warning(
            "a node closed before its subscribers had confirmed everything: %s; "
            "Node.close() waits for them and returns this report",
            closed,
        )


@atexit.register
def _close_open_nodes() -> None:
    # Python keeps an uncaught exception in `last_value`. At a prompt, that did not end the program.
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    for fields in _native.close_all(_EXIT_TIMEOUT, has_failed):
        _warn_if_incomplete(Outcome(**fields))


@cache
def _drain_nodes_at_worker_exit(_pid: int) -> None:
    """A forked worker of `multiprocessing` runs that module's finalizers in place of `atexit`.
    A finalizer cannot tell whether the worker failed, and the worker's threads may still run, so
    the nodes are drained and not closed."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, _native.drain_all, [_EXIT_TIMEOUT], exitpriority=0)
