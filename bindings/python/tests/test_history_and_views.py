import asyncio
from itertools import islice

import pytest

import fanwire
from fanwire import Node
from support import TIMEOUT


def test_a_late_subscriber_gets_history_and_then_the_live_stream(node: Node) -> None:
    with Node(retain=100, linger=0) as source, Node(history=2) as by_setting:
        publisher = source.publisher("a")
        publisher.publish_many(str(number) for number in range(1, 11))
        source.drain(TIMEOUT)
        late, live = node.subscribe("a", history=3), by_setting.subscribe("a", history=0)
        default = by_setting.subscribe("a")
        publisher.wait_for_subscribers(3, TIMEOUT)
        publisher.publish("11")
        assert [int(it.data) for it in islice(late, 4)] == [8, 9, 10, 11]
        assert [int(it.data) for it in islice(default, 3)] == [9, 10, 11]
        assert live.recv(TIMEOUT).data == b"11"


def test_every_history_that_is_cut_short_is_named_or_counted(node: Node) -> None:
    with Node(retain=1, linger=0) as source:
        for number in range(1000):
            source.publisher(f"prices.{number}").publish_many(["old", "new"])
        source.drain(TIMEOUT)
        subscriber = node.subscribe("prices.**", history=10)
        assert [subscriber.recv(TIMEOUT).data for _ in range(1000)] == [b"new"] * 1000
        *named, rest = (it for it in node.notices() if it.kind.endswith("cut_short"))
        assert [it.kind for it in named] == ["history_cut_short"] * 16
        assert f"984 more topics of publisher {source.id};" in rest.text


def test_views_follow_the_members_until_the_node_closes(node: Node, peer: Node) -> None:
    views = node.watch("orders.new")
    first = views.recv(TIMEOUT)
    assert (first.publishers, first.subscribers, views.try_recv()) == ((), (), None)
    node.publisher("orders.new")
    with peer.subscribe("orders.*"):
        both = next(view for view in views if view.subscribers and view.publishers)
    assert (both.publishers, both.subscribers) == ((node.id,), (peer.id,))
    assert next(view for view in views if not view.subscribers).number > both.number > first.number
    node.close()
    list(views)
    with pytest.raises(fanwire.ClosedError):
        views.recv()


def test_a_task_is_woken_by_a_view_and_by_the_close(node: Node, peer: Node) -> None:
    async def main() -> None:
        loop, views = asyncio.get_running_loop(), node.watch("a")
        await views.recv_async()
        loop.call_soon(peer.publisher, "a")
        assert (await views.recv_async()).publishers == (peer.id,)
        loop.call_soon(views.close)
        assert [view async for view in views] == []

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))
