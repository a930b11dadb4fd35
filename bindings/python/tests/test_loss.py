import pickle

import pytest

import fanwire
from fanwire import End, Loss, Message, Node
from support import TIMEOUT, eventually, next_line, publisher_with, script

# Of 10 kB each, far more than is kept for a subscriber that does not read.
COUNT = 4000


@pytest.mark.parametrize("limit", [1, 7, 100_000])
def test_a_loss_raises_in_its_place_and_the_rest_follow(node: Node, limit: int) -> None:
    subscriber = node.subscribe("a", passive=True)
    with Node(pace="source", memory="4MiB") as source:
        publisher_with(1, source, "a").publish_many(bytes(10_000) for _ in range(COUNT))
        numbers: list[int] = []
        lost = 0
        while len(numbers) < COUNT:
            try:
                numbers += [message.seq for message in subscriber.recv_batch(limit, TIMEOUT)]
            except fanwire.LossError as loss:
                assert (loss.topic, loss.source) == ("a", source.id)
                numbers += range(loss.first, loss.last + 1)
                lost += loss.count
    assert numbers == list(range(1, COUNT + 1))
    assert 0 < lost == node.counters()["messages_lost"]


def test_a_loss_breaks_a_plain_loop(node: Node) -> None:
    subscriber = node.subscribe("a", passive=True)
    with Node(pace="source", memory="4MiB") as source:
        publisher_with(1, source, "a").publish_many(bytes(10_000) for _ in range(COUNT))
        with pytest.raises(fanwire.LossError, match=r"lost \d+ .* on a .* events=True") as raised:
            for message in subscriber:
                assert message.seq < COUNT, "nothing was lost"
        subscriber.close()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_with_events_a_loss_is_yielded(node: Node) -> None:
    subscriber = node.subscribe("a", passive=True, events=True)
    with Node(pace="source", memory="4MiB") as source:
        publisher_with(1, source, "a").publish_many(bytes(10_000) for _ in range(COUNT))
        delivered = lost = 0
        while delivered + lost < COUNT:
            match subscriber.recv(TIMEOUT):
                case Message():
                    delivered += 1
                case Loss() as loss:
                    lost += loss.count
    assert delivered + lost == COUNT and lost > 0


def test_conflation_raises_for_nothing_that_it_replaced(node: Node, peer: Node) -> None:
    plain = node.subscribe("a.*", latest=True)
    eventful = node.subscribe("a.x", latest=True, events=True)
    publisher_with(2, peer, "a.x").publish_many(str(number) for number in range(100))
    publisher_with(1, peer, "a.y").publish_many(str(number) for number in range(50))
    eventually(lambda: node.counters()["delivered_shm"] == 250)
    newest = {(it.topic, it.data) for it in [plain.recv(0), *plain.recv_batch(timeout=0)]}
    assert newest == {("a.x", b"99"), ("a.y", b"49")}
    expected = [Loss("a.x", peer.id, 1, 99), Message("a.x", b"99", peer.id, 100)]
    assert eventful.recv_batch()[1:] == expected


def test_a_publisher_that_vanishes_raises(node: Node) -> None:
    plain, eventful = node.subscribe("a"), node.subscribe("a", events=True)
    with script("""
        node = fanwire.Node()
        publisher = node.publisher("a")
        publisher.wait_for_subscribers(2)
        publisher.publish(b"x")
        print(node.id)
        input()
    """) as process:
        source = next_line(process)
        assert plain.recv(TIMEOUT).data == b"x"
    with pytest.raises(fanwire.PublisherVanishedError, match=source):
        plain.recv(TIMEOUT)
    assert [eventful.recv(TIMEOUT) for _ in range(3)][-1] == End("a", source, "timeout")


def test_a_publisher_says_whom_it_left_behind(caplog: pytest.LogCaptureFixture) -> None:
    with (
        Node(backlog=0) as node,
        node.subscribe("a"),
        Node(max_stall="50ms", backlog=0, linger=0) as source,
    ):
        publisher_with(1, source, "a").publish_many(bytes(10_000) for _ in range(COUNT))
    assert source.close().left_behind > 0
    assert any(it.kind == "left_behind" and node.id in str(it) for it in source.notices())
    assert "before its subscribers had confirmed everything" in caplog.text
