"""The command benchmarks/pacing."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby

from ..build import OUT, ROOT, build
from ..command import check_host, interleave, machine, method, new_parser, record, run
from .cases import Case, Figures, select
from .table import table
from .trial import run_trial

LOG = OUT / "pacing.jsonl"
PURPOSE = "Measures Fanwire beside bad receivers and on bad links, and prints Markdown tables."
EXAMPLES = f"""examples:
  benchmarks/pacing                      every case
  benchmarks/pacing crybaby --repeat 9
  benchmarks/pacing bottleneck slowest short long

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    def measure(case: Case) -> Figures | None:
        figures = run_trial(case, program)
        record(LOG, asdict(case) | {"result": figures})
        return figures

    check_host(tc="iproute2")
    [program] = build("fanwire")
    print(machine())
    print(f"Multicast among three network namespaces, on {len(os.sched_getaffinity(0))} cores.")
    print(method(arguments.repeat), flush=True)
    sound = True
    for scenario, group in groupby(cases, lambda case: case.scenario):
        results = interleave(list(group), arguments.repeat, measure)
        print(f"\n{table(scenario, results)}", flush=True)
        sound &= all(trial and not trial["faults"] for case in results for trial in results[case])
    return sound


def main() -> int:
    return run(new_parser("benchmarks/pacing", PURPOSE, EXAMPLES, repeat=3), select, measure_all)
