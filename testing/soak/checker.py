"""Holds the events of `fanwire sub --json` to the delivery promise. It does no I/O."""

from dataclasses import dataclass, field
from typing import Any

from .payload import incarnation_of, payload

Event = dict[str, Any]


class Violation(Exception):
    """The product did what it must not."""


def check(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


@dataclass
class Incarnation:
    """What one publishing process was given, from its start to its end."""

    number: int
    topic: str
    published: int = 0
    is_closed: bool = False
    # Its node's id, known from the first message that any subscriber gets.
    source: str | None = None


@dataclass
class Oracle:
    """The record of what every publisher was given."""

    incarnations: dict[int, Incarnation] = field(default_factory=dict)
    by_source: dict[str, Incarnation] = field(default_factory=dict)

    def begin(self, topic: str) -> Incarnation:
        incarnation = Incarnation(len(self.incarnations) + 1, topic)
        self.incarnations[incarnation.number] = incarnation
        return incarnation

    def identify(self, source: str, topic: str, data: str) -> Incarnation:
        incarnation = self.incarnations.get(incarnation_of(data) or 0)
        if incarnation is None:
            raise Violation("a message that nobody published")
        check(incarnation.topic == topic, "a message of another topic")
        incarnation.source = incarnation.source or source
        is_its_own = (
            incarnation.source == source
            and self.by_source.setdefault(source, incarnation) is incarnation
        )
        check(is_its_own, "a message of another publisher")
        return incarnation

    def candidates(self, source: str, topic: str) -> list[Incarnation]:
        """The publishers that a node id may belong to: one, once a message of it has arrived."""
        if incarnation := self.by_source.get(source):
            return [incarnation]
        return [
            incarnation
            for incarnation in self.incarnations.values()
            if incarnation.topic == topic and not incarnation.source
        ]


@dataclass
class Stream:
    # Every number below `next` is accounted for, and so are those in `ahead`.
    next: int
    ahead: set[int] = field(default_factory=set)
    newest_delivered: int = 0
    newest_lost: int = 0
    end: str | None = None

    def account_for(self, first: int, last: int, in_order: bool) -> None:
        numbers = range(first, last + 1)
        check(len(numbers) > 0, "an empty range")
        check(first >= self.next and self.ahead.isdisjoint(numbers), "a number came twice")
        check(first == self.next or not in_order, f"{self.next} was skipped")
        self.ahead.update(numbers)
        while self.next in self.ahead:
            self.ahead.remove(self.next)
            self.next += 1
        self.end = None


class SubscriberChecker:
    """Checks each event of one subscriber against what was published."""

    def __init__(self, oracle: Oracle, in_order: bool = True) -> None:
        self.oracle, self.in_order = oracle, in_order
        self.streams: dict[tuple[str, str], Stream] = {}
        self.delivered = self.lost = self.closed_ends = 0

    def stream_of(self, incarnation: Incarnation) -> Stream | None:
        return self.streams.get((incarnation.source or "", incarnation.topic))

    def on_event(self, event: Event) -> None:
        key = (event["source"], event["topic"])
        stream = self.streams.get(key)
        if event["event"] == "start":
            check(stream is None, "a second start")
            check(event["seq"] >= 1, "a start below 1")
            self.check_published(event, event["seq"] - 1)
            self.streams[key] = Stream(event["seq"])
            return
        if stream is None:
            raise Violation("an event before the start")
        check(stream.end != "closed", "an event after the close")
        match event["event"]:
            case "message":
                self.on_message(stream, event)
            case "loss":
                self.on_loss(stream, event)
            case "end":
                self.on_end(stream, event)
            case _:
                raise Violation("an unknown event")

    def check_published(self, event: Event, seq: int) -> None:
        incarnations = self.oracle.candidates(event["source"], event["topic"])
        check(
            any(seq <= incarnation.published for incarnation in incarnations),
            f"{seq} has not been published",
        )

    def on_message(self, stream: Stream, event: Event) -> None:
        seq, data = event["seq"], event.get("data", "")
        incarnation = self.oracle.identify(event["source"], event["topic"], data)
        check(data == payload(incarnation.number, seq), "the wrong bytes")
        self.check_published(event, seq)
        stream.account_for(seq, seq, self.in_order)
        stream.newest_delivered = max(stream.newest_delivered, seq)
        self.delivered += 1

    def on_loss(self, stream: Stream, event: Event) -> None:
        first, last = event["first"], event["last"]
        self.check_published(event, last)
        stream.account_for(first, last, self.in_order)
        stream.newest_lost = max(stream.newest_lost, last)
        self.lost += last - first + 1

    def on_end(self, stream: Stream, event: Event) -> None:
        check(not stream.ahead, f"an end with {stream.next} neither delivered nor lost")
        check(stream.end != event["reason"], "the same end twice")
        stream.end = event["reason"]
        if stream.end == "closed":
            incarnations = self.oracle.candidates(event["source"], event["topic"])
            counts = [
                incarnation.published for incarnation in incarnations if incarnation.is_closed
            ]
            check(bool(counts), "a close by a publisher that did not close")
            check(stream.next - 1 in counts, f"a close after {stream.next - 1} of {counts[0]}")
            self.closed_ends += 1
