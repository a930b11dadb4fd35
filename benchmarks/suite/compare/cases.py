"""What is compared with what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..build import ON_THE_JVM, Peer
from ..command import choose

Section = Literal[
    "ping", "stream", "offload", "shm-ping", "shm-stream", "paced", "idle", "fanout", "memory"
]


@dataclass(frozen=True)
class Case:
    """One program under one workload."""

    section: Section
    size: int
    peer: Peer
    # Fanwire: spin, thread or a transport. Aeron: files of peers/tuning, joined by +.
    # The others: see their files in peers/c.
    variant: str
    rate: int = 0
    loss_percent: int = 0
    subscribers: int = 1
    seconds: float = 2

    @property
    def words(self) -> list[str]:
        """The words that select this case."""
        particular = {
            "paced": [f"{self.loss_percent}%"],
            "fanout": [f"x{self.subscribers}"],
            "memory": [f"{self.seconds:g}s"],
        }
        words = [self.section, str(self.size), *particular.get(self.section, [])]
        return [*words, self.peer, self.variant]

    @property
    def is_round_trip(self) -> bool:
        return self.section in ("ping", "shm-ping")

    @property
    def is_local(self) -> bool:
        return self.section.startswith("shm") or self.variant == "shm"

    @property
    def work(self) -> tuple[object, ...]:
        """A ratio means something only between cases that agree in this."""
        return self.size, self.rate, self.loss_percent, self.subscribers, self.seconds


@dataclass(frozen=True)
class Timing:
    """Seconds of warm-up and of measurement."""

    warmup: float
    measure: float


Programs = list[tuple[Peer, str]]
FANWIRE: Programs = [("fanwire", "spin")]
BINDINGS: Programs = [("fanwire-c", "spin"), ("fanwire-java", "spin")]
THREADED: Programs = [("fanwire", "thread")]
PEERS: Programs = [("aeron", "best"), ("zmq", "2000")]
LOCAL_PEERS: Programs = [("aeron", "best"), ("zmq", "pair")]
STREAMERS: Programs = [*FANWIRE, ("udp", "gso"), *PEERS]


def each(section: Section, sizes: list[int], programs: Programs, seconds: float = 2) -> list[Case]:
    return [Case(section, n, *program, seconds=seconds) for n in sizes for program in programs]


CASES = [
    *each("ping", [256], [*FANWIRE, *BINDINGS, ("udp", "spin"), *PEERS], seconds=1),
    *each("stream", [32], [*FANWIRE, *THREADED, *BINDINGS, *STREAMERS[1:]]),
    *each("stream", [1000], STREAMERS),
    *each("offload", [32, 1000], STREAMERS),
    *each("shm-ping", [32, 256], [*FANWIRE, *BINDINGS, ("shm", "line"), *LOCAL_PEERS], seconds=0.5),
    *each(
        "shm-stream",
        [32, 1000],
        [*FANWIRE, *BINDINGS, ("shm", "batch"), ("aeron", "best+big-term"), *LOCAL_PEERS],
        seconds=0.5,
    ),
    *(
        case
        for loss in (0, 1, 5)
        for case in (
            Case("paced", 256, "fanwire", "spin", 50_000, loss, seconds=3),
            Case("paced", 256, "aeron", "best+fast-nak", 50_000, loss, seconds=3),
        )
    ),
    *each("idle", [32], [("fanwire", "default"), ("aeron", "default")], seconds=3),
    *(
        Case("fanout", 256, "fanwire", transport, rate, subscribers=subscribers)
        for rate in (2000, 0)
        for transport in ("multicast", "unicast")
        for subscribers in (1, 4, 16)
    ),
    *(
        Case("memory", 32, "fanwire", transport, seconds=seconds)
        for transport in ("multicast", "shm")
        for seconds in (2, 20)
    ),
]

# Times --repeat. Close ratios and best-of figures need more runs; sizes in memory hardly vary.
ROUNDS: dict[Section, float] = {
    "ping": 3,
    "shm-ping": 2,
    "shm-stream": 2,
    "fanout": 0.6,
    "memory": 0.2,
}


def select(words: Sequence[str]) -> list[Case]:
    """The cases that have these words, such as `ping fanwire udp`."""
    kinds: list[set[str]] = [
        {case.section for case in CASES},
        {str(case.size) for case in CASES},
        {word for case in CASES for word in case.words[2:-2]},
        {case.peer for case in CASES},
        {case.variant for case in CASES} - {case.peer for case in CASES},
    ]
    return choose(CASES, kinds, words)


def rounds(section: Section, repeat: int) -> int:
    return max(1, round(repeat * ROUNDS.get(section, 1)))


def timing(case: Case, quick: bool) -> Timing:
    """Every peer is measured for the same time. Java warms up for longer, to be fully compiled."""
    if quick:
        return Timing(0.5, 0.5)
    java_warmup, warmup = (6, 1) if case.section == "paced" else (3, 0.5)
    return Timing(java_warmup if case.peer in ON_THE_JVM else warmup, case.seconds)
