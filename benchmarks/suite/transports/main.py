"""The command benchmarks/transports."""

import argparse
from collections.abc import Sequence
from itertools import groupby

from ..build import build
from ..command import check_host, choose, interleave, machine, method, new_parser, run
from ..pacing.cases import Figures
from ..table import markdown, summary
from .trial import RATE, SIZE, Case, run_trial

PURPOSE = "Measures each transport, at speed and under faults, and prints Markdown tables."
EXAMPLES = """examples:
  benchmarks/transports                  every case
  benchmarks/transports speed shm tcp --repeat 9"""

TITLES = {
    "speed": "Spinning, with one core a process",
    "stopped": f"Messages of {SIZE} B under `source`, at one subscriber while another is stopped",
    "killed": "After `kill -9` of the other side",
    "deafened": f"Multicast stops at one subscriber, at {RATE:,} messages a second",
}
CASES = [
    *(
        Case(scenario, transport)
        for scenario in ("speed", "stopped", "killed")
        for transport in ("shm", "multicast", "unicast", "tcp")
    ),
    Case("deafened", "auto"),
    Case("deafened", "multicast"),
]


def select(words: Sequence[str]) -> list[Case]:
    return choose(CASES, [set(TITLES), {case.transport for case in CASES}], words)


def row(case: Case, trials: Sequence[Figures | None], names: Sequence[str]) -> dict[str, str]:
    done = [figures for figures in trials if figures]
    cells = {name: summary([figures[name] for figures in done], True) for name in names}
    return {"transport": case.transport, **cells, "failed runs": str(len(trials) - len(done))}


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    check_host()
    [program] = build("fanwire")
    print(machine(), method(arguments.repeat), sep="\n", flush=True)
    sound = True
    for scenario, group in groupby(cases, lambda case: case.scenario):
        results = interleave(list(group), arguments.repeat, lambda case: run_trial(case, program))
        trials = [figures for each in results.values() for figures in each]
        names = list(next(filter(None, trials), {}))
        rows = [row(case, results[case], names) for case in results]
        print(f"\n{markdown(TITLES[scenario], rows)}", flush=True)
        sound &= all(figures and not figures.get("lost") for figures in trials)
    return sound


def main() -> int:
    return run(new_parser("benchmarks/transports", PURPOSE, EXAMPLES, 5), select, measure_all)
