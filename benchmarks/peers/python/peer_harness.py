"""Round trips and streams for any link, with the arguments and the report of ../c/harness.c.

The suite ends these programs, so their waits have no timeout: a lost message fails the trial.
"""

import json
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from typing import NoReturn

WARMUP, MEASURED, END = range(3)
# The sequence number, the phase and the stream. The other harnesses have a time between them.
HEADER = struct.Struct("=Q8xII")
FILLER = b"\7"
CACHE_LINE = 64
DRAIN_S = 4

Send = Callable[[bytes | bytearray], object]
Receive = Callable[[], bytes]


@dataclass(frozen=True)
class Options:
    role: str
    transport: str
    size: int
    warmup: float
    measure: float
    local: str
    peer: str
    # The words that were joined by +.
    variant: list[str]

    @staticmethod
    def from_arguments(*roles: str) -> "Options":
        match sys.argv[1:]:
            case [role, transport, size, "0", warmup, measure, local, peer, variant] if (
                role in roles and int(size) >= HEADER.size
            ):
                times = float(warmup), float(measure)
                return Options(role, transport, int(size), *times, local, peer, variant.split("+"))
        sys.exit(f"usage: {'|'.join(roles)} TRANSPORT SIZE 0 WARMUP_S MEASURE_S LOCAL PEER VARIANT")

    @property
    def threads(self) -> int:
        return 4 if "x4" in self.variant else 1

    @property
    def topics(self) -> tuple[str, str]:
        """The topics of a round trip to send on and to receive from."""
        return ("there", "back") if self.role == "ping" else ("back", "there")

    def new_message(self) -> bytearray:
        return bytearray(FILLER * self.size)

    def checked_bytes(self) -> bytes:
        """The first byte of each cache line after the header's."""
        return bytes(self.new_message()[CACHE_LINE::CACHE_LINE])


def report(count: int, seconds: float, times: list[float] | None = None, **faults: int) -> None:
    ordered = sorted(times or [0])
    shares = {"p50_us": 0.5, "p99_us": 0.99, "p999_us": 0.999}
    figures = {name: ordered[int(len(ordered) * share)] * 1e6 for name, share in shares.items()}
    figures |= {"count": count, "per_s": count / seconds, "complete": True}
    print(json.dumps(figures | {"lost": 0, "disordered": 0, "damaged": 0} | faults), flush=True)


def ping(options: Options, send: Send, receive: Receive) -> None:
    message, checked = options.new_message(), options.checked_bytes()
    sequence = disordered = damaged = 0
    for phase, seconds in (("warming", options.warmup), ("measuring", options.measure)):
        print(phase, flush=True)
        times: list[float] = []
        began = now = perf_counter()
        while now - began < seconds:
            sequence += 1
            HEADER.pack_into(message, 0, sequence, 0, 0)
            sent = perf_counter()
            send(message)
            echo = receive()
            disordered += HEADER.unpack_from(echo)[0] != sequence
            damaged += len(echo) != len(message) or echo[CACHE_LINE::CACHE_LINE] != checked
            now = perf_counter()
            times.append(now - sent)
    report(len(times), now - began, times, disordered=disordered, damaged=damaged)


def round_trips(options: Options, send: Send, receive: Receive) -> None:
    """Runs either half."""
    while options.role == "pong":
        send(receive())
    ping(options, send, receive)


class Sender:
    """One thread's stream."""

    def __init__(self, options: Options, stream: int, send: Send) -> None:
        self.stream, self.send, self.message = stream, send, options.new_message()
        self.burst = min(max((256 << 10) // options.size, 1), 256)
        self.sequence = 0

    def drive(self, phase: int, end: float) -> int:
        """Sends at least one message, and returns how many."""
        stream, send, message, stamp = self.stream, self.send, self.message, HEADER.pack_into
        first = self.sequence
        while self.sequence == first or perf_counter() < end:
            for sequence in range(self.sequence, self.sequence + self.burst):
                stamp(message, 0, sequence, phase, stream)
                send(message)
            self.sequence += self.burst
        return self.sequence - first


def send_streams(options: Options, sends: list[Send]) -> None:
    """Runs the first stream on this thread, and each other on its own."""
    first, *others = (Sender(options, stream, send) for stream, send in enumerate(sends))
    pool = ThreadPoolExecutor(len(sends))

    def drive(phase: int, seconds: float) -> int:
        end = perf_counter() + seconds
        running = [pool.submit(sender.drive, phase, end) for sender in others]
        return first.drive(phase, end) + sum(thread.result() for thread in running)

    print("warming", flush=True)
    drive(WARMUP, options.warmup)
    report(drive(MEASURED, options.measure), options.measure)
    drive(END, DRAIN_S)


def receive_streams(options: Options, receive: Receive) -> NoReturn:
    size, checked, read = options.size, options.checked_bytes(), HEADER.unpack_from
    expected, phases = [0] * options.threads, [WARMUP] * options.threads
    began: dict[int, float] = {}
    count = lost = disordered = damaged = 0
    while True:
        message = receive()
        sequence, phase, stream = read(message)
        if len(message) != size or message[CACHE_LINE::CACHE_LINE] != checked:
            damaged += 1
        if sequence != expected[stream]:
            lost += max(sequence - expected[stream], 0)
            disordered += sequence < expected[stream]
        expected[stream] = sequence + 1
        count += phase == MEASURED
        if phase > phases[stream]:
            phases[stream] = phase
            began.setdefault(phase, perf_counter())
            if min(phases) == END:
                seconds = began[END] - began[MEASURED]
                report(count, seconds, lost=lost, disordered=disordered, damaged=damaged)
