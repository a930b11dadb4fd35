"""Turns trials into Markdown tables of medians, ranges and ratios."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .build import Peer
from .cases import Case, Workload
from .trial import Result

Trials = Sequence[Result | None]


@dataclass(frozen=True)
class Column:
    title: str
    read: Callable[[Result], float | None]
    # A headline figure also shows its range, and its ratio to each peer's.
    headline: bool = False

    def values(self, trials: Trials) -> list[float]:
        found = (self.read(result) for result in trials if result)
        return [value for value in found if value is not None]


P50 = Column("p50 µs", lambda result: result.p50_us, headline=True)
P99 = Column("p99 µs", lambda result: result.p99_us)
P999 = Column("p99.9 µs", lambda result: result.p999_us)
RATE = Column("msgs/s", lambda result: result.per_second)
TABLES: dict[Workload, tuple[str, list[Column]]] = {
    "ping": ("Round trip (lower is better)", [P50, P99, P999]),
    "stream": ("Stream, flat out (higher is better)", [Column(RATE.title, RATE.read, True)]),
    "paced": (
        "One way at a fixed rate, from the intended send time (lower is better)",
        [P50, Column(P99.title, P99.read, True), P999, RATE],
    ),
}
NAMES: dict[Peer, str] = {"fanwire": "Fanwire", "udp": "raw UDP", "aeron": "Aeron"}


def show(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g} M"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(values: Sequence[float], with_range: bool) -> str:
    if not values:
        return ""
    spread = f" ({show(min(values))}–{show(max(values))})"
    return show(median(values)) + (spread if with_range and len(values) > 1 else "")


def ratio(column: Column, case: Case, peer: Peer, results: Mapping[Case, Trials]) -> str:
    """The case's median over that of the peer that did the same work."""
    rival = next((c for c in results if c.peer == peer and c.same_work(case)), None)
    if rival is None or rival == case:
        return ""
    ours, theirs = column.values(results[case]), column.values(results[rival])
    return f"{median(ours) / median(theirs):.2f}" if ours and theirs and median(theirs) else ""


def notes(trials: Trials) -> str:
    problems = sorted({problem for result in trials if result for problem in result.problems})
    if failed := trials.count(None):
        problems.append(f"{failed} of {len(trials)} runs failed")
    return ", ".join(problems)


def row(case: Case, results: Mapping[Case, Trials]) -> dict[str, str]:
    trials, (_, columns) = results[case], TABLES[case.workload]
    cells = {"size": f"{case.size} B"}
    if case.rate:
        cells |= {"rate": show(case.rate), "loss": f"{case.loss_percent}%"}
    cells["program"] = f"{NAMES[case.peer]}, {case.variant}"
    for column in columns:
        cells[column.title] = summary(column.values(trials), column.headline)
        for peer in NAMES:
            if column.headline and peer != "fanwire" and any(c.peer == peer for c in results):
                title = f"{column.title.removesuffix(' µs')} ÷ {NAMES[peer]}"
                cells[title] = ratio(column, case, peer, results)
    # A sum, because a median would hide the one run that lost something.
    missing = [result.missing for result in trials if result]
    cells["missing, all runs"] = f"{sum(missing):,}" if missing else ""
    cells["notes"] = notes(trials)
    return cells


def markdown(title: str, rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(cells.values()) for cells in rows)]
    return "\n".join([f"### {title}", "", *(f"| {' | '.join(line)} |" for line in lines)])


def table(workload: Workload, results: Mapping[Case, Trials]) -> str:
    title, _ = TABLES[workload]
    return markdown(title, [row(case, results) for case in results])
