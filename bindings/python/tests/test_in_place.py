"""Views of messages, messages in parts, and waiting on several sources."""

import ctypes
import pickle

import pytest

from fanwire import ClosedError, ConflictError, Node, TimedOutError
from support import TIMEOUT, in_thread, publisher_with, run_script

FRAME = 1 << 20


def test_a_view_outlives_its_message_and_its_node(node: Node, peer: Node) -> None:
    subscriber = peer.subscribe("t", zero_copy=True)
    publisher = publisher_with(1, node, "t")
    views = []
    for mark in range(40):
        publisher.publish_parts(bytes([mark]), bytes(FRAME - 2), bytearray([mark]))
        message = subscriber.recv(TIMEOUT)
        assert type(message.data) is bytes
        assert pickle.loads(pickle.dumps(message)) == message
        views.append(message.view)
    assert not isinstance(views[0].obj, bytes)
    peer.close()
    node.close()
    assert [(len(it), it[0], it[-1]) for it in views] == [(FRAME, n, n) for n in range(40)]
    with pytest.raises(TypeError, match="not writable"):
        ctypes.c_char.from_buffer(views[0])


def test_without_zero_copy_a_view_is_of_the_messages_own_bytes(node: Node) -> None:
    subscriber = node.subscribe("t")
    publisher_with(1, node, "t").publish(bytes(FRAME))
    message = subscriber.recv(TIMEOUT)
    assert message.view.obj is message.data


def test_a_forked_child_is_refused_a_view_and_does_not_release_its_parents() -> None:
    output, _ = run_script("""
        import os
        node = fanwire.Node()
        subscriber, publisher = node.subscribe("t", zero_copy=True), node.publisher("t")
        publisher.wait_for_subscribers()
        publisher.publish(b"a" * 100_000)
        message = subscriber.recv()
        if os.fork() == 0:
            try:
                message.view
            except fanwire.ForkedError:
                print("refused")
            del message
            os._exit(0)
        os.wait()
        for _ in range(10):
            publisher.publish(b"b" * 100_000)
            subscriber.recv()
        print(set(message.data) == set(b"a"))
    """)
    assert output.split() == ["refused", "True"]


def test_a_wait_returns_the_source_that_has_something(node: Node, peer: Node) -> None:
    quiet, busy, responder = node.subscribe("a"), node.subscribe("b"), node.responder("q")
    _unused, publisher = publisher_with(1, peer, "a"), publisher_with(1, peer, "b")
    # The streams have started, which is nothing that these subscribers yield.
    with pytest.raises(TimedOutError):
        node.wait_any(quiet, busy, timeout=0.05)
    waiting = in_thread(lambda: node.wait_any(quiet, busy, timeout=TIMEOUT))
    publisher.publish(b"x")
    assert waiting.result(TIMEOUT) is busy
    assert node.wait_any(quiet, busy, timeout=0) is busy
    assert busy.recv(0).data == b"x"
    replies = peer.ask("q", b"?", TIMEOUT)
    assert node.wait_any(quiet, busy, responder, timeout=TIMEOUT) is responder
    responder.recv(0).reply(b"!")
    assert peer.wait_any(replies, timeout=TIMEOUT).recv(0).data == b"!"


def test_a_source_that_is_not_read_starves_no_other(node: Node) -> None:
    sources = [node.subscribe("t") for _ in range(3)]
    node.publisher("t").publish(b"x")
    node.close()
    named = [node.wait_any(*sources, timeout=0) for _ in range(4)]
    assert {sources.index(source) for source in named} == {0, 1, 2}


def test_a_wait_refuses_a_source_that_is_foreign_repeated_or_closed(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("t")
    with pytest.raises(ConflictError, match="another node"):
        peer.wait_any(subscriber)
    with pytest.raises(ValueError, match="twice"):
        node.wait_any(subscriber, subscriber)
    with pytest.raises(TypeError, match="a list cannot be waited on"):
        node.wait_any([subscriber])  # type: ignore[type-var]
    waiting = in_thread(lambda: node.wait_any(subscriber))
    subscriber.close()
    with pytest.raises(ClosedError):
        waiting.result(TIMEOUT)
