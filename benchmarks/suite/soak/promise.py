"""Holds the events of `fanwire sub --json` to the delivery promise. It does no I/O."""

from dataclasses import dataclass, field
from typing import Any

from .payload import life_of, payload

Event = dict[str, Any]


class Violation(Exception):
    """The product did what it must not."""


def demand(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


@dataclass
class Life:
    """What one publishing process was given, from its start to its end."""

    number: int
    topic: str
    published: int = 0
    is_closed: bool = False
    # Its node's id, known from the first message that anybody gets.
    source: str | None = None


@dataclass
class Ledger:
    lives: dict[int, Life] = field(default_factory=dict)
    by_source: dict[str, Life] = field(default_factory=dict)

    def begin(self, topic: str) -> Life:
        life = Life(len(self.lives) + 1, topic)
        self.lives[life.number] = life
        return life

    def author(self, source: str, topic: str, data: str) -> Life:
        life = self.lives.get(life_of(data) or 0)
        if life is None:
            raise Violation("a message that nobody published")
        demand(life.topic == topic, "a message of another topic")
        life.source = life.source or source
        is_its_own = life.source == source and self.by_source.setdefault(source, life) is life
        demand(is_its_own, "a message of another publisher")
        return life

    def candidates(self, source: str, topic: str) -> list[Life]:
        """Who a source may be. It is in doubt only while none of its messages has arrived."""
        if life := self.by_source.get(source):
            return [life]
        return [life for life in self.lives.values() if life.topic == topic and not life.source]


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
        demand(len(numbers) > 0, "an empty range")
        demand(first >= self.next and self.ahead.isdisjoint(numbers), "a number came twice")
        demand(first == self.next or not in_order, f"{self.next} was skipped")
        self.ahead.update(numbers)
        while self.next in self.ahead:
            self.ahead.remove(self.next)
            self.next += 1
        self.end = None


class Account:
    """All that one subscriber was told."""

    def __init__(self, ledger: Ledger, in_order: bool = True) -> None:
        self.ledger, self.in_order = ledger, in_order
        self.streams: dict[tuple[str, str], Stream] = {}
        self.delivered = self.lost = self.closed_ends = 0

    def stream_of(self, life: Life) -> Stream | None:
        return self.streams.get((life.source or "", life.topic))

    def take(self, event: Event) -> None:
        key = (event["source"], event["topic"])
        stream = self.streams.get(key)
        if event["event"] == "start":
            demand(stream is None, "a second start")
            demand(event["seq"] >= 1, "a start below 1")
            self.demand_published(event, event["seq"] - 1)
            self.streams[key] = Stream(event["seq"])
            return
        if stream is None:
            raise Violation("an event before the start")
        demand(stream.end != "closed", "an event after the close")
        match event["event"]:
            case "message":
                self.take_message(stream, event)
            case "loss":
                self.take_loss(stream, event)
            case "end":
                self.take_end(stream, event)
            case _:
                raise Violation("an unknown event")

    def demand_published(self, event: Event, seq: int) -> None:
        lives = self.ledger.candidates(event["source"], event["topic"])
        demand(any(seq <= life.published for life in lives), f"{seq} has not been published")

    def take_message(self, stream: Stream, event: Event) -> None:
        seq, data = event["seq"], event.get("data", "")
        life = self.ledger.author(event["source"], event["topic"], data)
        demand(data == payload(life.number, seq), "the wrong bytes")
        self.demand_published(event, seq)
        stream.account_for(seq, seq, self.in_order)
        stream.newest_delivered = max(stream.newest_delivered, seq)
        self.delivered += 1

    def take_loss(self, stream: Stream, event: Event) -> None:
        first, last = event["first"], event["last"]
        self.demand_published(event, last)
        stream.account_for(first, last, self.in_order)
        stream.newest_lost = max(stream.newest_lost, last)
        self.lost += last - first + 1

    def take_end(self, stream: Stream, event: Event) -> None:
        demand(not stream.ahead, f"an end with {stream.next} neither delivered nor lost")
        demand(stream.end != event["reason"], "the same end twice")
        stream.end = event["reason"]
        if stream.end == "closed":
            lives = self.ledger.candidates(event["source"], event["topic"])
            counts = [life.published for life in lives if life.is_closed]
            demand(bool(counts), "a close by a publisher that did not close")
            demand(stream.next - 1 in counts, f"a close after {stream.next - 1} of {counts[0]}")
            self.closed_ends += 1
