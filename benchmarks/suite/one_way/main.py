"""The command benchmarks/one-way."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

from ..build import OUT, Peer, build, java_harness
from ..command import check_host, choose, interleave, machine, new_parser, record, run
from ..compare.columns import NAMES
from ..table import markdown
from .trial import SIZE, Report, run_trial

GOAL_NS = 1680
PATHS = {"shm": "shared memory", "udp": "UDP"}
PERCENTILES = ("75", "90", "99", "99.9", "99.99", "99.999")
EXAMPLES = """examples:
  benchmarks/one-way                   every case
  benchmarks/one-way fanwire-java shm"""


@dataclass(frozen=True)
class Case:
    peer: Peer
    path: str

    @property
    def words(self) -> list[str]:
        return [self.peer, self.path]


PROGRAMS: tuple[Peer, ...] = ("fanwire-java", "aeron")
CASES = [Case(peer, path) for peer in PROGRAMS for path in PATHS]


def select(words: Sequence[str]) -> list[Case]:
    return choose(CASES, [set(PROGRAMS), set(PATHS)], words)


def column(reports: Sequence[Report]) -> dict[str, str]:
    """The run whose average is the median, and the range of all the averages."""
    ordered = sorted(reports, key=lambda report: report["100"]["avg"])
    middle = ordered[len(ordered) // 2]
    low, average, high = (report["100"]["avg"] for report in (ordered[0], middle, ordered[-1]))
    return {
        "Iterations": f"{middle['iterations']:,}",
        "Avg": f"{average:,} ({low:,}–{high:,})",
        "Min": f"{middle['min']:,}",
        "Max": f"{middle['100']['max']:,}",
        **{f"{p}%": f"avg {middle[p]['avg']:,}, max {middle[p]['max']:,}" for p in PERCENTILES},
    }


def report(results: dict[Case, list[Report]], repeat: int) -> None:
    columns = {f"{NAMES[c.peer]}, {PATHS[c.path]}": column(runs) for c, runs in results.items()}
    names = next(iter(columns.values()))
    rows = [{"ns": name} | {title: it[name] for title, it in columns.items()} for name in names]
    print(f"\n{markdown(f'{SIZE} B one way, JVM to JVM', rows)}\n")
    print(f"Of {repeat} interleaved runs of `benchmarks/one-way`, that with the median average.")
    if runs := results.get(Case("fanwire-java", "shm")):
        average = sorted(run["100"]["avg"] for run in runs)[len(runs) // 2]
        verdict = "met" if average < GOAL_NS else "**missed**"
        print(f"The goal of an average under {GOAL_NS:,} ns in shared memory is {verdict}.")


def measure(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    check_host(taskset="util-linux")
    peers = {case.peer for case in cases}
    programs = {peer: java_harness(peer, build(peer), "best") for peer in peers}
    print(machine(), flush=True)

    def trial(case: Case) -> Report | None:
        result = run_trial(programs[case.peer], "ipc" if case.path == "shm" else "unicast")
        record(OUT / "one-way.jsonl", {"case": case.words, "result": result})
        return result if result and result["iterations"] == result["sent"] else None

    trials = interleave(cases, arguments.repeat, trial)
    results = {case: sound for case in trials if (sound := [run for run in trials[case] if run])}
    if results:
        report(results, arguments.repeat)
    for case, runs in trials.items():
        if failed := runs.count(None):
            print(f"{failed} runs of {' '.join(case.words)} failed or lost messages.")
    return all(None not in runs for runs in trials.values())


def main() -> int:
    purpose = "Times a million messages one way between two JVMs, beside Aeron."
    return run(new_parser("benchmarks/one-way", purpose, EXAMPLES, repeat=5), select, measure)
