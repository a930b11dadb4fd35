from pathlib import Path

import pytest

import fanwire
from fanwire import Node
from support import TIMEOUT, publisher_with


def test_only_nodes_with_the_key_receive(node: Node, tmp_path: Path) -> None:
    key = tmp_path / "key"
    assert fanwire.generate_key(key) != 0
    with pytest.raises(fanwire.SystemFailureError, match="never overwritten"):
        fanwire.generate_key(key)
    outsider = node.subscribe("a", events=True)
    with Node(key_file=key) as reader, Node(key_file=key) as writer:
        subscriber = reader.subscribe("a")
        publisher_with(1, writer, "a").publish(b"secret")
        assert subscriber.recv(TIMEOUT).data == b"secret"
    assert outsider.try_recv() is None
