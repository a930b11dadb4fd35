"""Handles that are shared between threads, or closed under them."""

import gc
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from itertools import islice

import pytest

import fanwire
from fanwire import Node
from support import TIMEOUT, eventually, fill_until_held_back, in_thread, publisher_with


def test_a_wait_lets_other_threads_run_and_keep_their_time_outs(node: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
    waiting = in_thread(subscriber.recv)
    for _ in range(5):
        with pytest.raises(fanwire.TimedOutError):
            subscriber.recv(0.02)
    publisher.publish(b"x")
    assert waiting.result(TIMEOUT).data == b"x"


@pytest.mark.parametrize("reactor", ["thread", "caller"])
def test_threads_that_share_handles_get_each_message_once(reactor: str) -> None:
    with Node(reactor=reactor, queue="64KiB") as node:
        subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")

        def write(writer: int) -> None:
            for number in range(2000):
                publisher.publish(b"%d %d" % (writer, number) + b" " * 2000)

        writers = [in_thread(partial(write, writer)) for writer in range(3)]
        readers = [in_thread(lambda: list(islice(subscriber, 2000))) for _ in range(3)]
        received = [message for reader in readers for message in reader.result(TIMEOUT)]
        assert [writer.result(TIMEOUT) for writer in writers] == [None] * 3
    assert sorted(message.seq for message in received) == list(range(1, 6001))
    assert len({message.data for message in received}) == 6000


def test_threads_that_let_go_of_each_message_never_see_anothers(node: Node, peer: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, peer, "a")

    def read() -> list[tuple[int, bytes]]:
        return [(message.seq, message.data) for message in islice(subscriber, 50_000)]

    readers = [in_thread(read) for _ in range(4)]
    sent = [(seq, b"%d" % seq) for seq in range(1, 200_001)]
    publisher.publish_many(data for _, data in sent)
    assert sorted(pair for reader in readers for pair in reader.result(TIMEOUT)) == sent


def test_calls_that_never_wait_do_not_fail_when_threads_make_them_at_once(node: Node) -> None:
    feed = node.feed("a")
    setters = [in_thread(lambda: len(list(map(feed.set, [b"x"] * 50_000)))) for _ in range(4)]
    assert [setter.result(TIMEOUT) for setter in setters] == [50_000] * 4


@pytest.mark.parametrize("closing", ["node", "subscriber"])
def test_a_close_ends_a_loop_and_fails_a_receive(node: Node, closing: str) -> None:
    subscriber = node.subscribe("a")
    iterator = iter(subscriber)
    looping, receiving = in_thread(lambda: next(iterator, None)), in_thread(subscriber.recv)
    assert not wait([receiving], timeout=0.1).done and not looping.done()
    (node if closing == "node" else subscriber).close()
    assert looping.result(TIMEOUT) is None
    with pytest.raises(fanwire.ClosedError, match=f"the {closing} is closed"):
        receiving.result(TIMEOUT)


@pytest.mark.parametrize("transport", ["shm", "unicast"])
def test_a_close_fails_a_publish_that_is_held_back(transport: str) -> None:
    with Node(transport=transport) as peer, peer.subscribe("a"):
        node = Node(transport=transport)
        publisher = publisher_with(1, node, "a")
        fill_until_held_back(publisher)
        publishing = in_thread(lambda: publisher.publish_many(iter(lambda: bytes(10_000), None)))
        # Only in shared memory can a subscriber read the rest after its publisher has gone.
        assert not node.close(0.05).complete or transport == "shm"
    with pytest.raises(fanwire.ClosedError):
        publishing.result(TIMEOUT)


@pytest.mark.parametrize("reactor", ["thread", "caller"])
def test_a_close_that_races_traffic_only_raises(reactor: str) -> None:
    def for_ever(call: Callable[[], object]) -> None:
        while True:
            call()

    for _ in range(10):
        node = Node(reactor=reactor)
        subscriber, publisher = node.subscribe("a", events=True), publisher_with(1, node, "a")
        calls: list[Callable[[], object]]
        calls = [partial(publisher.publish, b"x"), subscriber.recv, subscriber.recv_batch]
        threads = [in_thread(partial(for_ever, call)) for call in calls]
        eventually(partial(lambda it: it.counters()["messages_delivered"], node))
        calls = [subscriber.close, partial(node.close, 0), partial(node.close, 0)]
        closers = [in_thread(call) for call in calls]
        assert [closer.exception(TIMEOUT) for closer in closers] == [None] * 3
        assert {type(thread.exception(TIMEOUT)) for thread in threads} == {fanwire.ClosedError}


@pytest.mark.parametrize(
    "call",
    [
        "node.publisher('b')",
        "node.subscribe('b')",
        "node.feed('b')",
        "node.watch('a')",
        "node.request('a', b'x')",
        "node.responder('a')",
        "node.wait_for_responders('a')",
        "node.map('m')",
        "node.drive()",
        "node.drain()",
        "node.survey()",
        "node.explain_silence('a')",
        "publisher.publish(b'x')",
        "publisher.try_publish(b'x')",
        "publisher.publish_many([b'x'])",
        "publisher.flush()",
        "publisher.subscribers",
        "publisher.wait_for_subscribers()",
        "feed.set(b'x')",
        "subscriber.recv()",
        "subscriber.try_recv()",
        "subscriber.recv_batch()",
        "subscriber.poll(print)",
    ],
)
@pytest.mark.parametrize("reactor", ["thread", "caller"])
def test_use_after_close_raises(call: str, reactor: str) -> None:
    with Node(reactor=reactor) as node:
        handles = {"publisher": node.publisher("a"), "subscriber": node.subscribe("b")}
        feed = node.feed("f")
    assert node.closed
    with pytest.raises(fanwire.ClosedError):
        eval(call, {"node": node, "feed": feed, **handles})


def test_handles_keep_their_node_open_and_dropping_them_closes_it(node: Node) -> None:
    subscriber = node.subscribe("a", events=True)
    publisher = publisher_with(1, Node(), "a")
    gc.collect()
    count = fill_until_held_back(publisher)
    del publisher
    *_, last, end = (subscriber.recv(TIMEOUT) for _ in range(count + 2))
    assert isinstance(last, fanwire.Message) and last.seq == count
    assert end == fanwire.End("a", last.source, "closed")
