"""How a stream ends when its publisher's program does not finish."""

import pytest

import fanwire
from fanwire import End, Node
from support import TIMEOUT, script

PUBLISH = """
        import asyncio, sys
        node = fanwire.Node()
        publisher = node.publisher("a")
        publisher.wait_for_subscribers()
        publisher.publish(b"half")

        async def fail():
            async with node:
                raise OSError
"""


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("with node: pass", "closed"),
        ("with node: sys.exit()", "closed"),
        ("with node: sys.exit(1)", "aborted"),
        ("with node: raise OSError", "aborted"),
        ("with node: raise KeyboardInterrupt", "aborted"),
        ("with node: node.abort()", "aborted"),
        ("with node: node.close(); raise OSError", "closed"),
        ("asyncio.run(fail())", "aborted"),
        ("asyncio.run(node.abort_async())", "aborted"),
        ("raise OSError", "aborted"),
        ("node.abort(); sys.exit(1)", "aborted"),
        ("pass", "closed"),
    ],
)
def test_only_a_program_that_finishes_closes_its_stream(
    node: Node, ending: str, reason: str
) -> None:
    subscriber = node.subscribe("a", events=True)
    with script(f"{PUBLISH}\n        {ending}"):
        _, message, end = (subscriber.recv(TIMEOUT) for _ in range(3))
    assert getattr(message, "data", None) == b"half"
    assert isinstance(end, End) and end.reason == reason


def test_an_abort_raises_what_a_vanished_publisher_does(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a")
    peer.publisher("a").wait_for_subscribers(timeout=TIMEOUT)
    assert peer.abort().complete
    with pytest.raises(fanwire.PublisherVanishedError, match="aborted") as raised:
        subscriber.recv(TIMEOUT)
    assert isinstance(raised.value, fanwire.PublisherAbortedError)
