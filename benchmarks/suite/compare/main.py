"""The command benchmarks/run."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from itertools import groupby

from ..build import OURS, OUT, ROOT, Peer, SetupError, build, build_rust
from ..command import check_host, interleave, machine, new_parser, record, run
from ..table import markdown
from . import page
from .cases import Case, rounds, select, timing
from .columns import TITLES
from .goals import verdicts
from .result import Result, Trial
from .table import table
from .trial import run_trial

LOG = OUT / "trials.jsonl"
EXAMPLES = f"""examples:
  benchmarks/run                       every case
  benchmarks/run --write               the same, into docs/reference/performance.md
  benchmarks/run stream 32             one section and size
  benchmarks/run ping fanwire udp      two of the programs
  benchmarks/run paced 5% --repeat 9

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""


def parser() -> argparse.ArgumentParser:
    purpose = "Runs Fanwire beside the floors, Aeron and ZeroMQ, and prints Markdown tables."
    parser = new_parser("benchmarks/run", purpose, EXAMPLES, repeat=5)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--write", action="store_true", help="put the results into docs/reference/performance.md")
    add("--quick", action="store_true", help="half-second runs, to check the set-up only")
    return parser


@cache
def built(peer: Peer, idle: bool = False) -> list[str]:
    if peer == "fanwire" and idle:
        return build_rust("examples/idle", "--package=fanwire-bench", "--example=idle")
    return build(peer)


def prepare(case: Case, quick: bool) -> Trial:
    idle = case.section == "idle" and case.peer == "fanwire"
    fanwire = built("fanwire", False) if idle else []
    return Trial(case, timing(case, quick), built(case.peer, idle), fanwire)


def measure(trial: Trial) -> Result | None:
    result = run_trial(trial)
    record(LOG, asdict(trial.case) | asdict(trial.timing) | {"result": result and asdict(result)})
    return result


def is_sound(case: Case, result: Result | None) -> bool:
    """Every program must finish, and Fanwire must also deliver everything."""
    if result is None:
        return False
    return case.peer not in OURS or not (result.missing or result.problems)


def check_request(cases: Sequence[Case], arguments: argparse.Namespace) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise SetupError("each half needs a core of its own; run this where two are available")
    is_whole = list(cases) == select([case.section for case in cases])
    if arguments.write and not (is_whole and arguments.repeat >= 5):
        raise SetupError("--write takes whole sections, and a --repeat of 5 or more")
    check_host(taskset="util-linux")


def compare(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    check_request(cases, arguments)
    OUT.mkdir(parents=True, exist_ok=True)
    trials = {case: prepare(case, arguments.quick) for case in cases}
    print(machine(), "The links are virtual; the ranges are in brackets.", sep="\n", flush=True)
    if arguments.quick:
        print("\n**A quick check: Java is not warm, so compare nothing.**")
    sound, goals = True, []
    for section, group in groupby(cases, lambda case: case.section):
        count = rounds(section, arguments.repeat)
        results = interleave(list(group), count, lambda case: measure(trials[case]))
        caption = f"{count} interleaved run{'s' * (count > 1)} of `benchmarks/run {section}`."
        print(f"\n### {TITLES[section]}\n\n{table(results)}\n\n{caption}", flush=True)
        goals += verdicts(results)
        sound &= all(is_sound(case, result) for case in results for result in results[case])
        if arguments.write:
            page.replace("machine", machine())
            page.write(results, caption)
    if goals and not arguments.quick:
        print(f"\n{markdown('Goals', goals)}")
    return sound


def main() -> int:
    return run(parser(), select, compare)
