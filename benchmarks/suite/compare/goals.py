"""What Fanwire sets out to reach, and whether a run did. A miss is reported and is no error."""

from dataclasses import dataclass

from ..build import Peer
from ..table import show
from .cases import Section
from .columns import COLUMNS, FIRST, NAMES, RESIDENT, Column
from .result import Results
from .table import show_ratio


@dataclass(frozen=True)
class Goal:
    work: str
    section: Section
    size: int
    bound: float
    # With no peer, the bound is on the figure itself, times `scale`.
    peer: Peer | None = "aeron"
    variant: str = "spin"
    column: Column | None = None
    unit: str = ""
    scale: float = 1
    subject: Peer = "fanwire"


GOALS = [
    Goal("Multicast round trip, 256 B", "ping", 256, 1.1, "udp"),
    Goal("Multicast round trip, 256 B", "ping", 256, 1),
    Goal("Multicast stream, 32 B", "stream", 32, 3),
    Goal("Multicast stream, 32 B, own thread, no spinning", "stream", 32, 1.5, variant="thread"),
    Goal("Multicast round trip, 256 B, from Java", "ping", 256, 1, subject="fanwire-java"),
    Goal("Multicast stream, 32 B, from Java", "stream", 32, 2.5, subject="fanwire-java"),
    Goal("Multicast stream, 1000 B", "stream", 1000, 1.7),
    *(Goal(f"Multicast stream, {n} B, with offload", "offload", n, 10) for n in (32, 1000)),
    *(Goal(f"Shared-memory round trip, {n} B", "shm-ping", n, 1) for n in (32, 256)),
    Goal(
        "Shared memory, half a round trip, 256 B", "shm-ping", 256, 1.68, None, unit="µs", scale=0.5
    ),
    *(Goal(f"Shared-memory stream, {n} B", "shm-stream", n, 1.5) for n in (32, 1000)),
    Goal("Idle publisher, 100 topics, resident", "idle", 32, 16, None, "default", RESIDENT, "MiB"),
    Goal("First message after launch", "idle", 32, 50, None, "default", FIRST, "ms"),
]


def judge(goal: Goal, results: Results) -> dict[str, str] | None:
    """The goal's row, if these results bear on it."""
    column = goal.column or COLUMNS[goal.section][0]
    wanted = (goal.section, goal.size, goal.subject, goal.variant)
    case = next((c for c in results if (c.section, c.size, c.peer, c.variant) == wanted), None)
    if case is None:
        return None
    found = column.ratio(case, goal.peer, results) if goal.peer else column.value(results[case])
    if found is None:
        return None
    found *= goal.scale
    unit = f"× {NAMES[goal.peer]}" if goal.peer else goal.unit
    met = found >= goal.bound if column.higher_is_better else found <= goal.bound
    return {
        "Work": goal.work,
        "Goal": f"at {'least' if column.higher_is_better else 'most'} {goal.bound:g} {unit}",
        "Measured": f"{show_ratio(found) if goal.peer else show(found)} {unit}",
        "Met": "yes" if met else "**no**",
    }


def verdicts(results: Results) -> list[dict[str, str]]:
    return [row for goal in GOALS if (row := judge(goal, results))]
