"""The figures of each section, and how the runs of a case become one value."""

from dataclasses import dataclass
from statistics import median

from ..build import Peer
from .cases import Case, Section
from .result import Results, Trials

NAMES: dict[Peer, str] = {
    "fanwire": "Fanwire",
    "fanwire-c": "Fanwire from C",
    "fanwire-java": "Fanwire from Java",
    "udp": "raw UDP",
    "shm": "bare ring",
    "aeron": "Aeron",
    "zmq": "ZeroMQ",
}
VARIANTS = {
    "thread": "own thread",
    "best+big-term": "64 MiB term",
    "multicast": "multicast",
    "unicast": "unicast",
    "shm": "shared memory",
}


@dataclass(frozen=True)
class Column:
    title: str
    key: str
    higher_is_better: bool = False
    # For figures that a slow spell of the machine would decide, the best runs are compared.
    best: bool = False

    def values(self, trials: Trials) -> list[float]:
        return [r.figures[self.key] for r in trials if r and self.key in r.figures]

    def better(self, values: list[float]) -> float:
        return max(values) if self.higher_is_better else min(values)

    def value(self, trials: Trials) -> float | None:
        values = self.values(trials)
        if not values:
            return None
        return self.better(values) if self.best else median(values)

    def ratio(self, case: Case, peer: Peer, results: Results) -> float | None:
        """The case's value over that of the peer's better variant at the same work."""
        rivals = [results[c] for c in results if c.peer == peer and c.work == case.work]
        ours, theirs = self.value(results[case]), list(filter(None, map(self.value, rivals)))
        return ours / self.better(theirs) if ours and theirs else None


P50 = Column("p50 µs", "p50_us")
P99 = Column("p99 µs", "p99_us")
P999 = Column("p99.9 µs", "p999_us")
RATE = Column("Messages a second", "per_second", higher_is_better=True)
BEST_P50 = Column("Best p50 µs", "p50_us", best=True)
BEST_RATE = Column("Best messages a second", "per_second", higher_is_better=True, best=True)
RESIDENT = Column("Publisher's resident MiB", "publisher_mib")
FIRST = Column("First message, ms from launch", "first_ms")

# The first column is the headline: it has a range, ratios and the plot.
COLUMNS: dict[Section, list[Column]] = {
    "ping": [P50, P99, P999],
    "stream": [RATE],
    "offload": [RATE],
    "shm-ping": [BEST_P50, Column("Median p50 µs", "p50_us"), P99],
    "shm-stream": [BEST_RATE, Column("Median", "per_second")],
    "paced": [Column("Best p99 µs", "p99_us", best=True), Column("Median p99 µs", "p99_us"), P50],
    "idle": [RESIDENT, FIRST, Column("% of a core", "cpu_percent")],
    "fanout": [Column("Publisher's CPU µs a message", "cpu_us"), RATE],
    "memory": [RESIDENT, Column("Subscriber's", "subscriber_mib")],
}
TITLES: dict[Section, str] = {
    "ping": "Multicast round trip",
    "stream": "Multicast stream, flat out",
    "offload": "Multicast stream, with offload across the virtual links",
    "shm-ping": "Shared-memory round trip",
    "shm-stream": "Shared-memory stream, flat out",
    "paced": "One way at 50,000 a second, under loss",
    "idle": "An idle publisher with 100 topics",
    "fanout": "The publisher's cost as subscribers are added",
    "memory": "Memory after a short and a long run",
}


def program(case: Case) -> str:
    return ", ".join(filter(None, [NAMES[case.peer], VARIANTS.get(case.variant)]))


def conditions(case: Case) -> dict[str, str]:
    """What sets the case's work apart from the rest of its section."""
    match case.section:
        case "paced":
            return {"Loss": f"{case.loss_percent}%"}
        case "fanout":
            load = f"{case.rate:,} a second" if case.rate else "flat out"
            return {"Load": load, "Subscribers": str(case.subscribers)}
        case "memory":
            return {"Run": f"{case.seconds:g} s"}
        case "idle":
            return {}
        case _:
            return {"Size": f"{case.size} B"}
