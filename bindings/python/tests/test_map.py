import asyncio
from itertools import islice

import pytest

import fanwire
from fanwire import KeyRemoved, KeySet, Node, StatusChanged
from support import TIMEOUT, eventually, in_thread


def test_a_map_behaves_as_a_dict(node: Node) -> None:
    shared = node.map("m")
    not_utf8 = b"\xff".decode(errors="surrogateescape")
    shared.update({"b": b"", "é": b"1", not_utf8: b"2"})
    shared["a"] = "text"
    assert list(shared.items()) == [("a", b"text"), ("b", b""), ("é", b"1"), (not_utf8, b"2")]
    assert (shared.pop("b"), shared.get("b"), "a" in shared, len(shared)) == (b"", None, True, 3)
    with pytest.raises(KeyError):
        del shared["b"]
    with pytest.raises(TypeError, match="must be str"):
        shared[1] = b""  # type: ignore[index]
    with pytest.raises(TypeError, match="not NoneType"):
        shared["a"] = None  # type: ignore[assignment]
    shared.clear()
    assert shared.copy() == {}


def test_a_member_imports_the_entries_and_follows_the_changes(node: Node, peer: Node) -> None:
    first = peer.map("m")
    first["a"] = b"1"
    second = node.map("m", timeout=TIMEOUT)
    first.wait_for_members(2, TIMEOUT)
    eventually(lambda: second.copy() == {"a": b"1"} and second.status == "current")
    changes = second.watch()
    assert list(islice(changes, 2)) == [KeySet("a", b"1", peer.id), StatusChanged("current")]
    del first["a"]
    assert changes.recv(TIMEOUT) == KeyRemoved("a", peer.id)
    second["b"] = b"2"
    eventually(lambda: first == {"b": b"2"})
    assert first.members == 2


def test_a_map_without_members_is_not_created_unless_asked(node: Node) -> None:
    with pytest.raises(fanwire.NoMembersError):
        node.map("m", create=False)
    assert node.map("m").status == "current"


@pytest.mark.parametrize("closing", ["node", "map"])
def test_a_close_fails_a_wait_and_later_calls(node: Node, closing: str) -> None:
    shared = node.map("m")
    waiting = in_thread(lambda: shared.wait_for_members(2))
    shared["a"] = b"1"
    (node if closing == "node" else shared).close()
    assert isinstance(waiting.exception(TIMEOUT), fanwire.ClosedError)
    for call in shared.copy, shared.watch, lambda: shared["a"], lambda: shared.set("a", b""):
        with pytest.raises(fanwire.ClosedError):
            call()


def test_tasks_share_a_map(node: Node, peer: Node) -> None:
    async def main() -> None:
        first = await node.map_async("m")
        joining = asyncio.create_task(peer.map_async("m"))
        await first.wait_for_members_async(2)
        second = await joining
        await second.wait_until_current_async()
        changes = (it async for it in second.watch() if not isinstance(it, StatusChanged))
        await first.set_async("a", b"1")
        assert await anext(changes) == KeySet("a", b"1", node.id)
        await first.remove_async("a")
        assert await anext(changes) == KeyRemoved("a", node.id)

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))
