"""One end of a stream of 32 B messages, by Fanwire or by pyzmq.

    stream.py send fanwire-each|fanwire-bulk|pyzmq-each ENDPOINT      runs until it is killed
    stream.py receive WAY ENDPOINT SECONDS                            prints JSON

Every receiver takes the length of each message, and checks the number of the last in each round.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from itertools import cycle, islice

import fanwire
import zmq
import zmq.asyncio

SIZE = 32
ROUND = 10_000
# A prime number of them, so that a lost or repeated round shows too.
MESSAGES = [number.to_bytes(8, sys.byteorder).ljust(SIZE, b"\0") for number in range(10_007)]
HIGH_WATER_MARK = 100_000
TOPIC = "stream"

Round = Callable[[], tuple[int, bytes]]
"""Receives ROUND messages, and returns their bytes in all and the last of them."""


def send(way: str, endpoint: str) -> None:
    publish: Callable[[bytes], object]
    if way == "pyzmq-each":
        socket = zmq.Context().socket(zmq.PUSH)
        socket.sndhwm = HIGH_WATER_MARK
        socket.bind(endpoint)
        publish = socket.send
    else:
        publisher = fanwire.Node().publisher(TOPIC)
        publisher.wait_for_subscribers()
        publish = publisher.publish
        if way == "fanwire-bulk":
            publisher.publish_many(cycle(MESSAGES))
    for message in cycle(MESSAGES):
        publish(message)


def fanwire_round(way: str) -> Round:
    subscriber = fanwire.Node().subscribe(TOPIC)

    def loop() -> tuple[int, bytes]:
        total = 0
        for message in islice(subscriber, ROUND):
            total += len(message.data)
        return total, message.data

    def batch() -> tuple[int, bytes]:
        total, left = 0, ROUND
        while left:
            messages = subscriber.recv_batch(min(left, 1024))
            left -= len(messages)
            for message in messages:
                total += len(message.data)
        return total, message.data

    async def awaited() -> tuple[int, bytes]:
        total, receive = 0, subscriber.recv_async
        for _ in range(ROUND):
            message = await receive()
            total += len(message.data)
        return total, message.data

    runner = asyncio.Runner()
    return {"loop": loop, "batch": batch, "asyncio": lambda: runner.run(awaited())}[way]


def pyzmq_round(way: str, endpoint: str) -> Round:
    socket = zmq.Context().socket(zmq.PULL)
    socket.rcvhwm = HIGH_WATER_MARK
    socket.connect(endpoint)

    def loop() -> tuple[int, bytes]:
        total, receive = 0, socket.recv
        for _ in range(ROUND):
            data = receive()
            total += len(data)
        return total, data

    def into() -> tuple[int, bytes]:
        total, receive, buffer = 0, socket.recv_into, bytearray(SIZE)
        for _ in range(ROUND):
            total += receive(buffer)
        return total, bytes(buffer)

    async def awaited() -> tuple[int, bytes]:
        total, receive = 0, shadow.recv
        for _ in range(ROUND):
            data = await receive()
            total += len(data)
        return total, data

    runner, shadow = asyncio.Runner(), zmq.asyncio.Socket.from_socket(socket)
    return {"loop": loop, "into": into, "asyncio": lambda: runner.run(awaited())}[way]


def measure(receive_round: Round, seconds: float) -> float:
    """Messages a second. The warm-up also drains what queued up before the receiver began."""
    received = 0

    def run(duration: float) -> float:
        nonlocal received
        before, began = received, time.perf_counter()
        while True:
            total, last = receive_round()
            received += ROUND
            if total != ROUND * SIZE or last != MESSAGES[(received - 1) % len(MESSAGES)]:
                sys.exit(f"the stream was not whole after {received} messages")
            if (elapsed := time.perf_counter() - began) >= duration:
                return (received - before) / elapsed

    run(0)
    run(seconds / 3)
    return run(seconds)


def main() -> None:
    match sys.argv[1:]:
        case ["send", way, endpoint]:
            send(way, endpoint)
        case ["receive", way, endpoint, seconds]:
            library, way = way.split("-")
            one = fanwire_round(way) if library == "fanwire" else pyzmq_round(way, endpoint)
            print(json.dumps({"per_second": measure(one, float(seconds))}), flush=True)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
