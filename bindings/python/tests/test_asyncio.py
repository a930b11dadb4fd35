import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from unittest.mock import patch

import pytest

import fanwire
from fanwire import Node
from support import TIMEOUT, eventually, fill_until_held_back, in_thread, publisher_with


def test_tasks_of_one_loop_hold_each_other_back_and_lose_nothing() -> None:
    sent = [b"%10000d" % number for number in range(4000)]

    async def publish() -> None:
        async with Node() as source:
            publisher = source.publisher("a")
            await publisher.wait_for_subscribers_async(2, TIMEOUT)
            for data in sent:
                await publisher.publish_async(data, timeout=TIMEOUT)
            await source.drain_async(TIMEOUT)

    async def singly(subscriber: fanwire.Subscriber[fanwire.Message]) -> list[bytes]:
        received = []
        async for message in subscriber:
            received.append(message.data)
            if len(received) == len(sent):
                break
        return received

    async def in_batches(subscriber: fanwire.Subscriber[fanwire.Message]) -> list[bytes]:
        received: list[bytes] = []
        while len(received) < len(sent):
            received += [it.data for it in await subscriber.recv_batch_async(timeout=TIMEOUT)]
        return received

    async def main() -> None:
        async with Node() as node:
            readers = singly(node.subscribe("a")), in_batches(node.subscribe("a"))
            assert list(await asyncio.gather(*readers, publish())) == [sent, sent, None]

    asyncio.run(main())


def test_a_held_back_publish_yields_and_can_be_cancelled(node: Node, peer: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, peer, "a")
    count = fill_until_held_back(publisher)

    async def main() -> None:
        nonlocal count
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(0.1):
                    await publisher.publish_async(bytes(10_000))
                count += 1
        last = asyncio.create_task(publisher.publish_async(b"last"))
        sizes = [len((await subscriber.recv_async(TIMEOUT)).data) for _ in range(count + 1)]
        assert sizes == [10_000] * count + [4]
        await last

    asyncio.run(main())


def test_cancelled_receives_lose_nothing(node: Node, peer: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, peer, "a")

    async def main() -> list[int]:
        numbers: list[int] = []
        for round in range(300):
            task = asyncio.create_task(subscriber.recv_async())
            await asyncio.sleep(0)
            publisher.publish(b"x")
            await asyncio.sleep(round % 3 * 0.0005)
            task.cancel()
            with suppress(asyncio.CancelledError):
                numbers.append((await task).seq)
        return numbers + [
            (await subscriber.recv_async(TIMEOUT)).seq for _ in range(300 - len(numbers))
        ]

    assert asyncio.run(main()) == list(range(1, 301))


def test_a_full_queue_does_not_starve_other_tasks(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a")
    publisher_with(1, peer, "a").publish_many([b"x"] * 5000)
    eventually(lambda: node.counters()["messages_delivered"] == 5000)

    async def main() -> None:
        other = asyncio.create_task(asyncio.sleep(0))
        async for message in subscriber:
            if other.done():
                return
            assert message.seq < 5000

    asyncio.run(main())


@pytest.mark.parametrize("kind", ["messages", "requests", "publishes"])
def test_slow_work_on_a_backlog_gives_other_tasks_a_turn_each_time(node: Node, kind: str) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
    publisher.publish_many([b"x"] * 20)
    responder = node.responder("r")
    asked = [node.ask("r", b"x", TIMEOUT) for _ in range(20)]
    eventually(lambda: node.counters()["messages_delivered"] >= 20)
    steps: dict[str, Callable[[], Awaitable[object]]] = {
        "messages": subscriber.__anext__,
        "requests": responder.__anext__,
        "publishes": lambda: publisher.publish_async(b"x"),
    }

    async def main() -> None:
        for _ in asked:
            other = asyncio.get_running_loop().create_future()
            asyncio.get_running_loop().call_soon(other.set_result, None)
            time.sleep(0.002)
            await steps[kind]()
            assert other.done()

    asyncio.run(main())


@pytest.mark.parametrize("closing", ["node", "subscriber"])
def test_a_close_from_another_thread_ends_every_task(node: Node, closing: str) -> None:
    subscriber = node.subscribe("a")

    async def collect() -> list[fanwire.Message]:
        return [message async for message in subscriber]

    async def main() -> None:
        looping = asyncio.create_task(collect())
        receiving = asyncio.create_task(subscriber.recv_async())
        await asyncio.sleep(0)
        in_thread((node if closing == "node" else subscriber).close)
        assert await looping == []
        with pytest.raises(fanwire.ClosedError):
            await receiving

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))


def test_a_handle_serves_one_loop_after_another(node: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")

    async def main() -> int:
        with pytest.raises(fanwire.TimedOutError):
            await subscriber.recv_async(0.01)
        asyncio.get_running_loop().call_soon(publisher.publish, b"x")
        return (await asyncio.wait_for(subscriber.recv_async(), TIMEOUT)).seq

    assert [asyncio.run(main()) for _ in range(3)] == [1, 2, 3]


def test_a_task_that_waits_for_a_responder_does_not_spin(node: Node, peer: Node) -> None:
    with patch.object(node, "wait_for_responders", wraps=node.wait_for_responders) as attempt:
        with pytest.raises(fanwire.TimedOutError):
            asyncio.run(node.wait_for_responders_async("late", timeout=0.3))
        assert 0 < attempt.call_count < 30
    with peer.responder("late"):
        asyncio.run(node.wait_for_responders_async("late", timeout=TIMEOUT))


def test_a_caller_driven_node_refuses_asyncio() -> None:
    with Node(reactor="caller") as node:
        for call in node.subscribe("a").recv_async(), node.publisher("a").publish_async(b"x"):
            with pytest.raises(fanwire.ConflictError, match="reactor"):
                asyncio.run(call)
