"""What is compared with what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .build import Peer
from .command import choose

Workload = Literal["ping", "stream", "paced"]


@dataclass(frozen=True)
class Case:
    """One program under one workload."""

    workload: Workload
    size: int
    peer: Peer
    # Fanwire: spin or thread. UDP: see peers/c/udp.c. Aeron: files of peers/tuning, joined by +.
    variant: str
    rate: int = 0
    loss_percent: int = 0

    @property
    def words(self) -> list[str]:
        """The words that select this case."""
        loss = [f"{self.loss_percent}%"] if self.rate else []
        return [self.workload, str(self.size), *loss, self.peer, self.variant]

    def same_work(self, other: "Case") -> bool:
        """Whether a ratio between the two means anything."""
        return all(
            getattr(self, field) == getattr(other, field)
            for field in ("workload", "size", "rate", "loss_percent")
        )


@dataclass(frozen=True)
class Timing:
    """Seconds of warm-up and of measurement."""

    warmup: float
    measure: float


CASES = [
    Case("ping", 256, "fanwire", "spin"),
    Case("ping", 256, "udp", "spin"),
    Case("ping", 256, "aeron", "best"),
    Case("stream", 32, "fanwire", "spin"),
    Case("stream", 32, "fanwire", "thread"),
    Case("stream", 32, "udp", "gso"),
    Case("stream", 32, "aeron", "best"),
    Case("stream", 1000, "fanwire", "spin"),
    Case("stream", 1000, "udp", "gso"),
    Case("stream", 1000, "aeron", "best"),
    *(
        case
        for loss in (0, 1, 5)
        for case in (
            Case("paced", 256, "fanwire", "spin", 50_000, loss),
            Case("paced", 256, "aeron", "best+fast-nak", 50_000, loss),
        )
    ),
]


def select(words: Sequence[str]) -> list[Case]:
    """The cases that have these words, such as `ping fanwire udp`."""
    kinds: list[set[str]] = [
        {case.workload for case in CASES},
        {str(case.size) for case in CASES},
        {f"{case.loss_percent}%" for case in CASES},
        {case.peer for case in CASES},
        {case.variant for case in CASES},
    ]
    return choose(CASES, kinds, words)


def timing(case: Case, quick: bool) -> Timing:
    """Every peer is measured for the same time. Java warms up for longer, to be fully compiled."""
    if quick:
        return Timing(0.5, 0.5)
    paced = case.workload == "paced"
    java_warmup = 6 if paced else 3
    return Timing(java_warmup if case.peer == "aeron" else 1, 5 if paced else 2)
