"""Messages that are written in place."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import fanwire
from fanwire import ClosedError, MessageTooLargeError, Node, TimedOutError
from support import TIMEOUT, in_thread, publisher_with, run_script

FRAME = 1 << 20
SIZES = pytest.mark.parametrize("size", [8, FRAME])


def sharing(node: Node) -> tuple[fanwire.Publisher, fanwire.Subscriber[fanwire.Message]]:
    """A publisher whose ring has grown to take a frame in a buffer, and its subscriber."""
    subscriber = node.subscribe("t", zero_copy=True)
    publisher = publisher_with(1, node, "t")
    while True:
        publisher.publish(bytes(FRAME))
        if not isinstance(subscriber.recv(TIMEOUT).view.obj, bytes):
            return publisher, subscriber


def is_in_shared_memory(address: int) -> bool:
    maps = Path("/proc/self/maps").read_text().splitlines()
    ranges = [line.split()[0].split("-") for line in maps if "memfd:fanwire" in line]
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


def test_a_loan_is_the_memory_that_the_subscriber_reads(node: Node) -> None:
    publisher, subscriber = sharing(node)
    # A commit that finds the node busy copies, so it may take several attempts.
    for _ in range(100):
        with publisher.loan(FRAME) as view:
            np.frombuffer(view, np.uint8)[:] = 1
            address = np.frombuffer(view, np.uint8).ctypes.data
        message = subscriber.recv(TIMEOUT)
        if is_in_shared_memory(address):
            # Each side has its own mapping, so only a write to the bare address can show it.
            ctypes.memset(address, 2, 1)
            if bytes(message.view[:2]) == b"\2\1":
                return
    pytest.fail("every loan was copied")


@pytest.mark.parametrize("size", [0, 8, FRAME])
def test_a_claim_is_zeroed_and_its_view_ends_with_it(node: Node, size: int) -> None:
    publisher, subscriber = sharing(node)
    for _ in range(10):
        with publisher.loan(size, more=True) as view:
            view[:] = b"x" * size
        with publisher.claim(size) as view:
            assert len(view) == size
        assert [subscriber.recv(TIMEOUT).data for _ in range(2)] == [b"x" * size, bytes(size)]
    with pytest.raises(ValueError, match="released"):
        view[:0] = b""


@SIZES
def test_an_exception_publishes_nothing(node: Node, size: int) -> None:
    publisher, subscriber = sharing(node)
    with pytest.raises(KeyError), publisher.loan(size):
        raise KeyError
    publisher.publish(b"next")
    assert subscriber.recv(TIMEOUT).data == b"next"


@SIZES
@pytest.mark.parametrize("way", ["frombuffer", "ndarray", "slice", "ctypes"])
def test_a_kept_array_reaches_no_message(node: Node, size: int, way: str) -> None:
    publisher, subscriber = sharing(node)
    kept, messages = [], []
    for _ in range(70):
        with publisher.claim(size) as view:
            if way == "ndarray":
                kept.append(np.ndarray(size, np.uint8, view).data)
            elif way == "frombuffer":
                kept.append(np.frombuffer(view, np.uint8).data)
            elif way == "ctypes":
                kept.append(memoryview(ctypes.c_uint8.from_buffer(view)).cast("B"))
            else:
                kept.append(view[:1])
            kept[-1][0] = 1
        messages.append(subscriber.recv(TIMEOUT))
        for array in kept:
            array[0] = 2
    node.close()
    for array in kept:
        array[0] = 3
    assert {message.view[0] for message in messages} == {1}


@SIZES
def test_an_open_loan_holds_nobody_up_and_outlives_its_node(node: Node, size: int) -> None:
    publisher, subscriber = sharing(node)
    with pytest.raises(ClosedError), publisher.loan(size) as view:
        publisher.publish(b"meanwhile")
        assert subscriber.recv(TIMEOUT).data == b"meanwhile"
        in_thread(node.close).result(TIMEOUT)
        view[:] = bytes(size)
    with pytest.raises(ClosedError), publisher.loan(size):
        pytest.fail("a closed node lent memory")


def test_a_loan_refuses_a_bad_size_or_time_before_it_is_written(node: Node) -> None:
    publisher = node.publisher("t")
    with pytest.raises(MessageTooLargeError), publisher.loan(1 << 40):
        pytest.fail("it was lent")
    with pytest.raises(ValueError, match="-1 bytes"), publisher.claim(-1):
        pytest.fail("it was lent")
    with pytest.raises(ValueError, match="0 or more"), publisher.claim(1, timeout=-1):
        pytest.fail("it was lent")


def test_it_is_the_commit_that_waits_for_the_pace(node: Node, peer: Node) -> None:
    _unread = peer.subscribe("t")
    publisher = publisher_with(1, node, "t")
    steps = []
    with pytest.raises(TimedOutError):
        for _ in range(1000):
            with publisher.loan(FRAME, timeout=0):
                steps.append("written")
            steps.append("published")
    assert steps[-1] == "written"


def test_a_forked_child_cannot_commit_its_parents_loan() -> None:
    output, _ = run_script("""
        import os
        node = fanwire.Node()
        subscriber, publisher = node.subscribe("t"), node.publisher("t")
        publisher.wait_for_subscribers()
        try:
            with publisher.claim(100_000) as view:
                if os.fork() != 0:
                    os.wait()
                    view[0] = 7
        except fanwire.ForkedError:
            print("refused")
            os._exit(0)
        print(subscriber.recv().data[0])
    """)
    assert output.split() == ["refused", "7"]
