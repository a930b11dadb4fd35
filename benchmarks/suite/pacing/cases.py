"""The scenarios, and the variants of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..command import choose

Scenario = Literal["crybaby", "repair-limit", "stopped", "bottleneck"]
# One trial's figures by name. `faults` counts the breaches of the delivery promise.
Figures = dict[str, float]

MESSAGE_SIZE = 256
PACED_RATE = 20_000
REPAIR_LIMIT_MBIT = 2
LINK_MBIT = 100
# How tc-tbf is told the length of the bottleneck's queue.
QUEUES = {"short": "limit 30kb", "medium": "latency 5ms", "long": "latency 50ms"}


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    pace: str
    loss_percent: int = 0
    # A key of QUEUES, if there is a bottleneck.
    queue: str | None = None

    @property
    def condition(self) -> str:
        return self.queue or f"{self.loss_percent}%"

    @property
    def words(self) -> list[str]:
        """The words that select this case."""
        return [self.scenario, self.pace, self.condition]


CASES = [
    *(Case("crybaby", "source", loss) for loss in (0, 30)),
    Case("repair-limit", "source", 40),
    *(Case("stopped", pace) for pace in ("slowest", "fastest", "source")),
    *(Case("bottleneck", pace, queue=queue) for queue in QUEUES for pace in ("slowest", "fastest")),
    *(Case("bottleneck", pace, loss) for loss in (0, 1, 10) for pace in ("slowest", "fastest")),
]


def select(words: Sequence[str]) -> list[Case]:
    kinds = [set(kind) for kind in zip(*(case.words for case in CASES), strict=True)]
    return choose(CASES, kinds, words)
