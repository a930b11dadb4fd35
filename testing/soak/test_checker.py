"""The checkers pass what the promise allows, and fail each way of breaking it."""

import pytest

from .checker import Event, Oracle, SubscriberChecker, Violation
from .payload import payload
from .recovery import Route, unended

PUBLISHED = 4


def event(kind: str, **fields: object) -> Event:
    return {"event": kind, "source": "a", "topic": "t", **fields}


def start(seq: int = 1) -> Event:
    return event("start", seq=seq)


def message(seq: int, **changes: object) -> Event:
    return event("message", seq=seq, data=payload(1, seq)) | changes


def loss(first: int, last: int) -> Event:
    return event("loss", first=first, last=last)


CLOSED, TIMEOUT = event("end", reason="closed"), event("end", reason="timeout")


def check_events(
    events: list[Event], in_order: bool = True, is_closed: bool = True
) -> SubscriberChecker:
    """The events are of the first publisher. A second has its topic, and a third another."""
    oracle = Oracle()
    first, *_ = (oracle.begin(topic) for topic in "ttu")
    first.published, first.is_closed = PUBLISHED, is_closed
    checker = SubscriberChecker(oracle, in_order)
    for each in events:
        checker.on_event(each)
    return checker


@pytest.mark.parametrize(
    ("events", "delivered", "lost"),
    [
        ([start(), message(1), loss(2, 3), message(4), CLOSED], 2, 2),
        ([start(3), message(3), TIMEOUT, loss(4, 4), CLOSED], 1, 1),
        ([start(), loss(1, 4), CLOSED], 0, 4),
        ([start(), message(1), TIMEOUT], 1, 0),
    ],
)
def test_a_kept_promise_passes(events: list[Event], delivered: int, lost: int) -> None:
    checker = check_events(events)
    assert (checker.delivered, checker.lost) == (delivered, lost)


@pytest.mark.parametrize(
    ("events", "complaint"),
    [
        ([message(1)], "before the start"),
        ([start(), TIMEOUT, start(3)], "a second start"),
        ([start(6)], "5 has not been published"),
        ([start(), message(2)], "1 was skipped"),
        ([start(), loss(2, 3)], "1 was skipped"),
        ([start(), message(1), message(1)], "came twice"),
        ([start(), loss(1, 2), message(2)], "came twice"),
        ([start(), message(1), loss(1, 2)], "came twice"),
        ([start(), loss(1, 0)], "an empty range"),
        ([start(), loss(1, 5)], "5 has not been published"),
        ([start(5), message(5)], "5 has not been published"),
        ([start(), message(1, data=payload(1, 2))], "the wrong bytes"),
        ([start(), message(1, data=payload(1, 1) + "\r")], "the wrong bytes"),
        ([start(), message(1, data="noise")], "nobody published"),
        ([start(), message(1), message(2, data=payload(2, 2))], "another publisher"),
        ([start(), message(1, data=payload(3, 1))], "another topic"),
        ([start(), message(1), CLOSED], "a close after 1 of 4"),
        ([start(), loss(1, 3), CLOSED], "a close after 3 of 4"),
        ([start(), loss(1, 4), CLOSED, TIMEOUT], "after the close"),
        ([start(), TIMEOUT, TIMEOUT], "the same end twice"),
    ],
)
def test_a_broken_promise_fails(events: list[Event], complaint: str) -> None:
    with pytest.raises(Violation, match=complaint):
        check_events(events)


def test_a_killed_publisher_cannot_have_closed() -> None:
    with pytest.raises(Violation, match="did not close"):
        check_events([start(), loss(1, 4), CLOSED], is_closed=False)


def test_arrival_order_allows_overtaking_but_no_duplicate_or_hole() -> None:
    early = [start(), message(3), message(1)]
    assert check_events([*early, loss(2, 2), message(4), CLOSED], in_order=False).closed_ends == 1
    with pytest.raises(Violation, match="came twice"):
        check_events([*early, loss(2, 3)], in_order=False)
    with pytest.raises(Violation, match="2 neither delivered nor lost"):
        check_events([*early, TIMEOUT], in_order=False)


@pytest.mark.parametrize(
    ("events", "flows", "has_lost"),
    [
        ([], False, False),
        ([start(), message(1), message(2)], False, False),
        ([start(), message(1), loss(2, 4)], False, True),
        ([start(), message(3)], False, False),
        ([start(), loss(1, 2), message(3)], True, False),
    ],
)
def test_only_a_newer_message_shows_flow(events: list[Event], flows: bool, has_lost: bool) -> None:
    checker = check_events(events, in_order=False)
    route = Route("", checker.oracle.incarnations[1], checker, baseline=2)
    assert (route.flows(), route.has_lost()) == (flows, has_lost)


def test_the_stream_of_a_publisher_that_is_gone_must_end() -> None:
    checker = check_events([start(), message(1)])
    assert list(unended(checker, [checker.oracle.incarnations[1]])) == []
    assert list(unended(checker, [])) == ["t from a"]
    checker.on_event(TIMEOUT)
    assert list(unended(checker, [])) == []
