"""Evaluates and describes a run that kept the promise."""

from collections.abc import Iterator
from typing import Any

from suite.report import table

from .growth import MIN_SAMPLES, trends

# The nodes' counters that show each path to have been taken.
PATHS = (
    "delivered_multicast",
    "delivered_unicast",
    "delivered_tcp",
    "delivered_shm",
    "repair_packets_sent",
    "peer_repair_packets_sent",
    "history_packets_sent",
)


def failures(result: dict[str, Any]) -> Iterator[str]:
    if (rounds := len(result["recoveries_s"])) < MIN_SAMPLES:
        yield f"it takes {MIN_SAMPLES} rounds to judge growth, not {rounds}; raise --minutes"
        return
    for path in PATHS:
        if not result["totals"].get(path):
            yield f"{path} is 0, so that path was not tested"
    for name, samples in result["samples"].items():
        for trend in trends(samples):
            if not trend.is_flat:
                yield f"{name} grew from {trend.early:,} to {trend.late:,} {trend.gauge}"


def describe(result: dict[str, Any]) -> Iterator[str]:
    totals, recoveries = result["totals"], result["recoveries_s"]
    faults = ", ".join(f"{kind} {count}" for kind, count in sorted(result["faults"].items()))
    yield f"Rounds: {len(recoveries)}. Faults: {faults}."
    yield f"Every stream flowed again within {max(recoveries):.1f} s of each round."
    yield (
        f"Checked {totals['checked']:,} delivered messages, {totals['lost']:,} reported lost, "
        f"and {totals['closes']:,} closed ends."
    )
    yield from (f"  {path}: {totals.get(path, 0):,}" for path in PATHS)
    if len(recoveries) >= MIN_SAMPLES:
        rows = [
            {"Process": name} | {t.gauge: f"{t.early:,} → {t.late:,}" for t in trends(samples)}
            for name, samples in result["samples"].items()
        ]
        yield "\n" + table(rows)
