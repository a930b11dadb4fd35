import asyncio
import socket
from pathlib import Path

import pytest

import fanwire
from fanwire import Node, Reply, Request
from support import TIMEOUT, in_thread


@pytest.mark.parametrize("reactor", ["thread", "caller"])
def test_a_request_gets_its_reply_until_the_responder_closes(peer: Node, reactor: str) -> None:
    responder = peer.responder("echo.*")
    serving = in_thread(lambda: responder.serve(lambda it: f"{it.topic} {it.source} {it.data!r}"))
    with Node(reactor=reactor) as node:
        node.wait_for_responders("echo.a", timeout=TIMEOUT)
        reply = node.request("echo.a", "x", TIMEOUT)
    assert reply == Reply(f"echo.a {node.id} b'x'".encode(), peer.id)
    responder.close()
    assert serving.result(TIMEOUT) is None


def test_nobody_listening_is_said(node: Node) -> None:
    with pytest.raises(fanwire.NoRespondersError, match="nobody is listening"):
        node.request("echo", b"x", TIMEOUT)
    with pytest.raises(fanwire.NoRespondersError):
        asyncio.run(node.request_async("echo", b"x", None))


def test_a_seed_that_never_answers_is_not_taken_for_nobody_listening() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        seed = f"127.0.0.1:{silent.getsockname()[1]}"
        with Node(peer=seed) as node, pytest.raises(fanwire.DiscoveryError, match=seed):
            node.request("echo", b"x", TIMEOUT)


def test_a_handler_that_raises_declines_its_request_and_no_other(node: Node, peer: Node) -> None:
    responder = peer.responder("invert")
    node.wait_for_responders("invert", timeout=TIMEOUT)
    first, second = (node.ask("invert", number, TIMEOUT) for number in "04")

    def invert(request: Request) -> str:
        return str(1 / int(request.data))

    with pytest.raises(ZeroDivisionError):
        responder.serve(invert)
    with pytest.raises(fanwire.NoReplyError):
        first.recv()
    in_thread(lambda: responder.serve(invert))
    assert [reply.data for reply in second] == [b"0.25"]


def test_every_responder_is_heard_until_the_time_is_up(node: Node, peer: Node) -> None:
    responders = [node.responder("roll"), peer.responder("roll")]
    node.wait_for_responders("roll", 2, TIMEOUT)
    replies = node.ask("roll", b"", TIMEOUT)
    with pytest.raises(fanwire.TimedOutError):
        replies.recv(0.01)
    for responder in responders:
        request = responder.recv(TIMEOUT)
        assert 0 < request.time_left <= TIMEOUT
        request.reply(b"here")
        with pytest.raises(fanwire.ConflictError, match="only one"):
            request.reply(b"again")
    assert {reply.source for reply in replies} == {node.id, peer.id}

    with pytest.raises(fanwire.RequestTimedOutError, match="roll"):
        list(node.ask("roll", b"", 0.02))
    with pytest.raises(TimeoutError):
        asyncio.run(node.request_async("roll", b"", 0.02))


def test_tasks_ask_and_answer_side_by_side(node: Node, peer: Node) -> None:
    async def double(request: Request) -> bytes:
        await asyncio.sleep(0)
        return request.data * 2

    async def main() -> None:
        with peer.responder("double") as responder:
            servers = [asyncio.create_task(responder.serve_async(double)) for _ in range(3)]
            await node.wait_for_responders_async("double")
            asked = (node.request_async("double", str(number), TIMEOUT) for number in range(100))
            replies = await asyncio.gather(*asked)
        await asyncio.gather(*servers)
        assert [reply.data.decode() for reply in replies] == [str(it) * 2 for it in range(100)]

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))


def test_open_requests_take_no_descriptor_each(node: Node, peer: Node) -> None:
    responder = peer.responder("hold")

    def descriptors() -> int:
        return len(list(Path("/proc/self/fd").iterdir()))

    async def main() -> None:
        await node.wait_for_responders_async("hold")
        before = descriptors()
        asking = asyncio.gather(*(node.request_async("hold", b"", TIMEOUT) for _ in range(300)))
        held = [await responder.recv_async() for _ in range(300)]
        assert descriptors() < before + 30
        for request in held:
            request.reply(b"x")
        assert [reply.data for reply in await asking] == [b"x"] * 300

    asyncio.run(asyncio.wait_for(main(), TIMEOUT))
