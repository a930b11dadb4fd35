import array
import pickle
import sys
from itertools import islice

import pytest

import fanwire
from fanwire import End, Message, Node, Start
from support import TIMEOUT, eventually, fill_until_held_back, in_thread, publisher_with


@pytest.mark.parametrize("reactor", ["thread", "caller"])
@pytest.mark.parametrize("transport", ["multicast", "unicast", "tcp", "shm"])
def test_a_loop_gets_every_message_in_order(transport: str, reactor: str) -> None:
    sent = [b"", bytes(range(256)) * 4000, *(b"%d" % number for number in range(2000))]

    def publish() -> str:
        with Node(transport=transport, reactor=reactor) as source:
            assert publisher_with(1, source, "prices.AAPL").publish_many(sent) == len(sent)
            assert source.close().complete
            return source.id

    with Node(transport=transport, reactor=reactor) as node:
        subscriber = node.subscribe("prices.**")
        publishing = in_thread(publish)
        received = list(islice(subscriber, len(sent)))
        eventually(lambda: subscriber.try_recv() is None and publishing.done())
        source = publishing.result()
        assert received == [Message("prices.AAPL", it, source, n) for n, it in enumerate(sent, 1)]
        assert node.counters()[f"delivered_{transport}"] == len(sent)


@pytest.mark.parametrize("keep_every", [1, 3, 50])
def test_what_is_kept_of_a_message_never_changes(node: Node, peer: Node, keep_every: int) -> None:
    subscriber = node.subscribe("*")
    publishers = [publisher_with(1, peer, topic) for topic in "ab"]
    for number in range(200):
        publishers[number % 2].publish(b"%d" % number)
    assert peer.close().complete
    kept, payloads = [], []
    for count, message in enumerate(islice(subscriber, 200)):
        payloads.append(message.data)
        if count % keep_every == 0:
            kept.append(message)
    assert sorted(map(int, payloads)) == list(range(200))
    for message, data in zip(kept, payloads[::keep_every], strict=True):
        assert message == Message("ab"[int(data) % 2], data, peer.id, int(data) // 2 + 1)


def test_a_large_payload_is_freed_with_its_message(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a")
    publisher_with(1, peer, "a").publish_many([b"first", bytes(100_000)])
    assert peer.close().complete
    subscriber.recv()
    data, alone = subscriber.recv().data, bytes(100_000)
    assert sys.getrefcount(data) == sys.getrefcount(alone)


def test_events_frame_a_stream(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a", events=True)
    publisher_with(1, peer, "a").publish(b"x")
    assert peer.close().complete
    assert list(islice(subscriber, 3)) == [
        Start("a", peer.id, 1),
        Message("a", b"x", peer.id, 1),
        End("a", peer.id, "closed"),
    ]


def test_several_patterns_give_each_message_once_with_its_topic(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a.*", "*.é", "a.é")
    publishers = [publisher_with(1, peer, topic) for topic in ("a.b", "a.é", "c.é")]
    peer.publisher("c.d").publish(b"unwanted")
    for publisher in publishers * 2:
        publisher.publish(publisher.topic)
    peer.close()
    node.close()
    received = sorted((message.topic, message.data.decode()) for message in subscriber)
    assert received == sorted((it.topic, it.topic) for it in publishers * 2)


def test_text_and_any_buffer_can_be_published(node: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
    numbers = array.array("H", [1, 2])
    publisher.publish_many(["é", bytearray(b"ab"), memoryview(b"abcd")[::2], numbers])
    received = [message.data for message in islice(subscriber, 4)]
    assert received == ["é".encode(), b"ab", b"ac", numbers.tobytes()]


def test_a_batch_has_what_is_waiting_up_to_its_limit(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a")
    publisher_with(1, peer, "a").publish_many(bytes([number]) for number in range(10))
    eventually(lambda: node.counters()["messages_delivered"] == 10)
    assert [message.seq for message in subscriber.recv_batch(4)] == [1, 2, 3, 4]
    assert subscriber.recv().seq == 5
    assert [message.seq for message in subscriber.recv_batch()] == [6, 7, 8, 9, 10]
    assert subscriber.try_recv() is None
    with pytest.raises(TimeoutError):
        subscriber.recv_batch(timeout=0.01)


def test_a_handler_that_raises_costs_no_other_message(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a")
    publisher_with(1, peer, "a").publish_many([b"1", b"bad", b"3", b"4"])
    eventually(lambda: node.counters()["messages_delivered"] == 4)
    numbers: list[int] = []
    with pytest.raises(ValueError, match="bad"):
        subscriber.poll(lambda message: numbers.append(int(message.data)))
    assert subscriber.poll(lambda message: numbers.append(int(message.data))) == 2
    assert numbers == [1, 3, 4]


def test_a_handler_may_use_and_close_its_subscriber(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a")
    publisher_with(1, peer, "a").publish_many([b"1", b"2", b"3"])
    eventually(lambda: node.counters()["messages_delivered"] == 3)
    seen = []

    def handle(message: Message) -> None:
        seen.extend([message.data, subscriber.recv().data])
        subscriber.close()

    assert subscriber.poll(handle) == 1
    assert seen == [b"1", b"2"]


def test_a_held_back_publisher_says_so_and_loses_nothing(node: Node, peer: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, peer, "a")
    count = fill_until_held_back(publisher)
    while publisher.try_publish(bytes(10_000)):
        count += 1
    last = in_thread(lambda: publisher.publish(b"last"))
    assert [len(it.data) for it in islice(subscriber, count + 1)] == [10_000] * count + [4]
    last.result(TIMEOUT)


def test_more_is_sent_by_a_flush() -> None:
    with Node(min_batch="64KiB", max_batch_delay="10s", transport="unicast") as node:
        subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
        publisher.publish(b"x", more=True)
        with pytest.raises(fanwire.TimedOutError):
            subscriber.recv(0.05)
        publisher.flush()
        assert subscriber.recv(5).data == b"x"


def test_a_feed_sends_only_its_newest_value(node: Node, peer: Node) -> None:
    feed = peer.feed("position")
    for step in range(100):
        feed.set(str(step))
    assert node.subscribe("position").recv(TIMEOUT) == Message("position", b"99", peer.id, 1)


def test_a_message_can_be_kept_matched_and_pickled(node: Node) -> None:
    subscriber = node.subscribe("a")
    publisher_with(1, node, "a").publish(b"x")
    message = subscriber.recv(TIMEOUT)
    node.close()
    subscriber.close()
    assert {pickle.loads(pickle.dumps(message))} == {message}
    assert repr(message) == f"Message(topic='a', data=b'x', source='{node.id}', seq=1)"
    match message:
        case Message("a", data):
            assert data == b"x"
        case _:
            pytest.fail("it did not match")


def test_closing_a_subscriber_unsubscribes(node: Node, peer: Node) -> None:
    with node.subscribe("a") as subscriber:
        publisher = publisher_with(1, peer, "a")
        assert publisher.subscribers == 1
    assert subscriber.closed
    eventually(lambda: publisher.subscribers == 0)


def test_a_node_reports_on_itself_and_others(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("prices.*")
    publisher_with(1, peer, "prices.AAPL").publish(b"x")
    peer.drain(TIMEOUT)
    subscriber.recv(TIMEOUT)
    assert node.interface == fanwire.InterfaceInfo("lo", "127.0.0.1", host_only=True)
    assert node.redundant_interface is None
    assert peer.counters()["messages_published"] == 1
    assert [(it.id, it.reception) for it in peer.subscriber_stats()] == [(node.id, "shm")]
    [other] = node.survey()
    assert (other.id, [(it.name, it.published) for it in other.topics]) == (
        peer.id,
        [("prices.AAPL", 1)],
    )
    assert [(it.shared_memory, it.members) for it in other.regions] == [(True, (node.id,))]
    eventually(lambda: "prices.AAPL" in " ".join(node.explain_silence("prices.APPL")))
