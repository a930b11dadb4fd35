"""The command benchmarks/topics."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from ..build import build
from ..command import check_host, choose, interleave, machine, method, new_parser, run
from ..pacing.cases import Figures
from ..table import markdown, summary
from .trial import MANY, SIZE, Case, run_trial

PURPOSE = f"Compares a stream over {MANY:,} topics with one over a single topic."
EXAMPLES = """examples:
  benchmarks/topics                  every case
  benchmarks/topics peers caller --repeat 9"""

REPAIRS = ("sender", "peers")
REACTORS = ("caller", "thread")
CASES = [Case(repair, reactor, MANY) for repair in REPAIRS for reactor in REACTORS]

LEAST_RATIO = 0.9
MOST_BYTES = 1024


def select(words: Sequence[str]) -> list[Case]:
    return choose(CASES, [set(REPAIRS), set(REACTORS)], words)


def row(case: Case, rounds: Sequence[tuple[Figures, Figures]]) -> dict[str, str]:
    """Each round has the figures of one topic, and those of many that were measured next."""
    ratios = [many["rate"] / one["rate"] for one, many in rounds]
    publisher, subscriber = (
        [(many[side] - one[side]) / (case.topics - 1) for one, many in rounds]
        for side in ("publisher", "subscriber")
    )
    is_met = (
        bool(rounds)
        and median(ratios) >= LEAST_RATIO
        and max(median(publisher), median(subscriber)) < MOST_BYTES
    )
    return {
        "repair": case.repair,
        "reactor": case.reactor,
        "1 topic, msgs/s": summary([one["rate"] for one, _ in rounds], True),
        f"{case.topics:,} topics, msgs/s": summary([many["rate"] for _, many in rounds], True),
        "ratio": summary(ratios, True),
        "B a topic, publisher": summary(publisher, True),
        "B a topic, subscriber": summary(subscriber, True),
        f"{LEAST_RATIO:.0%} and under 1 KiB": "yes" if is_met else "no",
    }


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    check_host()
    program = arguments.program or build("fanwire")[0]
    print(machine(), method(arguments.repeat), sep="\n", flush=True)
    pairs = [(replace(case, topics=1), case) for case in cases]
    in_turn = [case for pair in pairs for case in pair]
    results = interleave(in_turn, arguments.repeat, lambda case: run_trial(case, program))
    rows = []
    for single, spread in pairs:
        rounds = zip(results[single], results[spread], strict=True)
        rows.append(row(spread, [(one, many) for one, many in rounds if one and many]))
    print(f"\n{markdown(f'Messages of {SIZE} B over multicast', rows)}")
    return all(all(trials) for trials in results.values())


def main() -> int:
    parser = new_parser("benchmarks/topics", PURPOSE, EXAMPLES, 7)
    parser.add_argument(
        "--program", type=os.path.abspath, metavar="FILE", help="use this `fanwire`, and build none"
    )
    return run(parser, select, measure_all)
