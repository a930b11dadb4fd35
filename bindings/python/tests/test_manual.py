"""The programs of docs/guide/python.md work as they are written."""

import re
from pathlib import Path

from fanwire import Node
from support import TIMEOUT, next_line, publisher_with, run_script, script

MANUAL = (Path(__file__).parents[3] / "docs" / "guide" / "python.md").read_text()


def program(containing: str) -> str:
    blocks: list[str] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    [block] = [block for block in blocks if containing in block]
    return block


def test_the_loops_print_what_arrives(node: Node) -> None:
    with script(program("for message")) as plain, script(program("for event")) as eventful:
        publisher_with(2, node, "prices.AAPL").publish(b"323.87")
        assert next_line(plain) == next_line(eventful) == "prices.AAPL b'323.87'"


def test_the_publisher_is_heard(node: Node) -> None:
    subscriber = node.subscribe("trades.**")
    run_script(program("publish_many"))
    assert [it.data for it in subscriber.recv_batch()] == [b"323.87", b"323.88", b"323.86"]


def test_the_request_is_answered(node: Node) -> None:
    with script(program(".serve(")):
        node.wait_for_responders("shout", timeout=TIMEOUT)
        output, _ = run_script(program(".request("))
    assert re.fullmatch(r"b'HELLO'\n\['\w{16}'\]\n{'AAPL': b'5000'} current 1\n", output)


def test_the_task_fills_orders(node: Node) -> None:
    fills = node.subscribe("fills", events=True)
    with script(program("async for") + "import asyncio; asyncio.run(fill_orders())"):
        fills.recv(TIMEOUT)
        publisher_with(1, node, "orders").publish(b"buy")
        assert getattr(fills.recv(TIMEOUT), "data", None) == b"buy"


def test_the_frame_is_written_in_place(node: Node) -> None:
    subscriber = node.subscribe("camera")
    run_script("import numpy\n" + program(".loan("))
    assert subscriber.recv(TIMEOUT).data == b"\xff" * (1080 * 1920 * 3)
