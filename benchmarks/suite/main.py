"""The command benchmarks/run."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby

from .build import OUT, ROOT, SetupError, build
from .cases import Case, select, timing
from .command import check_host, interleave, machine, method, new_parser, record, run
from .table import table
from .trial import Result, Trial, run_trial

LOG = OUT / "trials.jsonl"
EXAMPLES = f"""examples:
  benchmarks/run                       every case
  benchmarks/run stream 32             one workload and size
  benchmarks/run ping fanwire udp      two of the programs
  benchmarks/run paced 5% --repeat 9

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""


def parser() -> argparse.ArgumentParser:
    purpose = "Runs Fanwire beside raw UDP and a tuned Aeron, and prints Markdown tables."
    parser = new_parser("benchmarks/run", purpose, EXAMPLES, repeat=5)
    add = parser.add_argument
    add("--offload", action="store_true", help="let segmentation offload cross the links whole")
    add("--quick", action="store_true", help="half-second runs, to check the set-up only")
    return parser


def conditions(arguments: argparse.Namespace) -> str:
    links = "with segmentation offload" if arguments.offload else "of 1500-byte packets"
    text = (
        f"{machine()}\n"
        f"Multicast between two network namespaces, over virtual links {links}; "
        f"one core a process.\n{method(arguments.repeat)}"
    )
    if arguments.quick:
        text += "\n\n**A quick check: Java is not warm, so compare nothing.**"
    return text


def is_sound(case: Case, result: Result | None) -> bool:
    """Every program must finish, and Fanwire must also deliver everything."""
    if result is None:
        return False
    return case.peer != "fanwire" or not (result.missing or result.problems)


def compare(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    def measure(case: Case) -> Result | None:
        trial = Trial(case, timing(case, arguments.quick), programs[case.peer])
        result = run_trial(trial, arguments.offload)
        entry = asdict(case) | asdict(trial.timing) | {"offload": arguments.offload}
        record(LOG, entry | {"result": result and asdict(result)})
        return result

    if len(os.sched_getaffinity(0)) < 2:
        raise SetupError("each half needs a core of its own; run this where two are available")
    check_host(taskset="util-linux")
    programs = {peer: build(peer) for peer in dict.fromkeys(case.peer for case in cases)}
    print(conditions(arguments), flush=True)
    sound = True
    for workload, group in groupby(cases, lambda case: case.workload):
        results = interleave(list(group), arguments.repeat, measure)
        print(f"\n{table(workload, results)}", flush=True)
        sound &= all(is_sound(case, result) for case in results for result in results[case])
    return sound


def main() -> int:
    return run(parser(), select, compare)
