"""Turns the trials of a scenario into a Markdown table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import median

from ..table import markdown, summary
from .cases import (
    LINK_MBIT,
    MESSAGE_SIZE,
    PACED_RATE,
    QUEUES,
    REPAIR_LIMIT_MBIT,
    Case,
    Figures,
    Scenario,
)

Results = Mapping[Case, Sequence[Figures | None]]


class Row:
    """The cells that can be made of one case's trials."""

    def __init__(self, case: Case, results: Results) -> None:
        self.case, self.results = case, results

    def values(self, name: str) -> list[float]:
        trials = self.results.get(self.case, [])
        return [figures[name] for figures in trials if figures and name in figures]

    def median(self, name: str) -> str:
        return summary(self.values(name), with_range=False)

    def ranged(self, name: str) -> str:
        return summary(self.values(name), with_range=True)

    def total(self, name: str) -> str:
        """For counts of which a median would hide the one bad run."""
        return f"{sum(values):,.0f}" if (values := self.values(name)) else ""

    def against(self, name: str, base: Sequence[float], show: Callable[[float], str]) -> str:
        values = self.values(name)
        return show(median(values) / median(base)) if values and base else ""

    def against_no_loss(self, name: str) -> str:
        no_loss = Row(replace(self.case, loss_percent=0), self.results)
        return self.against(name, no_loss.values(name), times) if self.case.loss_percent else ""

    def notes(self) -> str:
        trials = self.results[self.case]
        counts = {
            "failed": trials.count(None),
            "misdelivered": sum(map(bool, self.values("faults"))),
        }
        return ", ".join(f"{n} of {len(trials)} runs {what}" for what, n in counts.items() if n)


def times(ratio: float) -> str:
    return f"{ratio:.2f}"


def excess(ratio: float) -> str:
    return f"{ratio - 1:+.2%}"


def crybaby(row: Row) -> dict[str, str]:
    return {
        "loss at the other": row.case.condition,
        "msgs/s": row.median("rate"),
        "p50 µs": row.ranged("p50_us"),
        "p50 ÷ no loss": row.against_no_loss("p50_us"),
        "p99 µs": row.ranged("p99_us"),
        "p99 ÷ no loss": row.against_no_loss("p99_us"),
        "packets per 100 msgs": row.median("packets_percent"),
        "of those, not new data": row.ranged("other_packets_percent"),
        "lost, all runs": row.total("lost"),
        "the other got, %": row.median("crybaby_percent"),
        "its p99 µs": row.median("crybaby_p99_us"),
    }


def repair_limit(row: Row) -> dict[str, str]:
    cap = [REPAIR_LIMIT_MBIT]
    return {
        "loss": row.case.condition,
        "repair Mbit/s while publishing": row.ranged("publishing_mbit"),
        "against the cap": row.against("publishing_mbit", cap, excess),
        "with the linger": row.ranged("overall_mbit"),
        "that against the cap": row.against("overall_mbit", cap, excess),
        "wanted for, s": row.median("wanted_s"),
        "repairs metered, %": row.median("metered_percent"),
        "published": row.median("published"),
        "delivered": row.median("delivered"),
        "reported lost": row.median("reported_lost"),
        "unaccounted, all runs": row.total("unaccounted"),
        "the healthy one lost, all runs": row.total("lost"),
    }


def stopped(row: Row) -> dict[str, str]:
    return {
        "pace": row.case.pace,
        "MiB before": row.median("before_mib"),
        "MiB while stopped": row.median("stopped_mib"),
        "MiB at the end": row.median("after_mib"),
        "peak MiB": row.ranged("peak_mib"),
        "msgs/s before": row.median("before_rate"),
        "msgs/s while stopped": row.median("stopped_rate"),
        "msgs/s at the end": row.median("after_rate"),
        "lost, %": row.median("lost_percent"),
    }


def bottleneck(row: Row) -> dict[str, str]:
    queue, loss = row.case.queue, row.case.condition
    return {
        "links": f"{LINK_MBIT} Mbit/s, `{QUEUES[queue]}`" if queue else f"unlimited, {loss} loss",
        "pace": row.case.pace,
        "payload Mbit/s": row.ranged("mbit"),
        "% of the link": row.median("link_percent"),
        "repairs, % of traffic": row.ranged("repair_percent"),
        "lost, %": row.median("lost_percent"),
    }


PACED = f"{PACED_RATE:,} msgs/s of {MESSAGE_SIZE} B under `--pace source`"
TABLES: dict[Scenario, tuple[str, Callable[[Row], dict[str, str]]]] = {
    "crybaby": (f"A healthy subscriber beside a lossy one, at {PACED}", crybaby),
    "repair-limit": (f"A crybaby and `--repair-limit {REPAIR_LIMIT_MBIT}Mbit`", repair_limit),
    "stopped": ("One subscriber stopped: the publisher's memory, the other's rate", stopped),
    "bottleneck": ("Flat out, through a bottleneck or with random loss", bottleneck),
}


def table(scenario: Scenario, results: Results) -> str:
    title, cells = TABLES[scenario]
    rows = (Row(case, results) for case in results)
    return markdown(title, [cells(row) | {"notes": row.notes()} for row in rows])
