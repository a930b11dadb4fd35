"""The command benchmarks/encryption."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from ..build import build
from ..command import check_host, choose, interleave, machine, method, new_parser, run
from ..table import markdown, summary
from .trial import Case, run_trial

PURPOSE = "Measures what a key costs, and prints a Markdown table."
EXAMPLES = """examples:
  benchmarks/encryption                  every case
  benchmarks/encryption stream multicast 1000 --repeat 15"""

GOAL_CASE, GOAL = Case("stream", "multicast", 1000), 0.8
CASES = [
    GOAL_CASE,
    Case("stream", "multicast", 32),
    Case("offload", "multicast", 1000),
    Case("stream", "tcp", 1000),
    Case("ping", "multicast", 256),
]
FIGURES = {"stream": "msgs/s", "offload": "msgs/s, with offload", "ping": "round trip, p50 µs"}

Pairs = list[tuple[float, float]]


def select(words: Sequence[str]) -> list[Case]:
    kinds = [set(kind) for kind in zip(*(case.words for case in CASES), strict=True)]
    return choose(CASES, kinds, words)


def ratios(pairs: Pairs) -> list[float]:
    """Of runs that followed each other, so that a slow spell of the machine cancels out."""
    return [keyed / plain for plain, keyed in pairs]


def row(case: Case, pairs: Pairs) -> dict[str, str]:
    return {
        "Work": f"{case.transport}, {case.size} B: {FIGURES[case.work]}",
        "Plain": summary([plain for plain, _ in pairs], True),
        "With a key": summary([keyed for _, keyed in pairs], True),
        "With a key ÷ plain": summary(ratios(pairs), True),
    }


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    check_host()
    [program] = [str(arguments.program.resolve())] if arguments.program else build("fanwire")
    print(machine(), method(arguments.repeat), sep="\n", flush=True)
    both = [each for case in cases for each in (case, replace(case, keyed=True))]
    results = interleave(both, arguments.repeat, lambda c: run_trial(c, program, arguments.seconds))
    pairs: dict[Case, Pairs] = {}
    for case in cases:
        rounds = zip(results[case], results[replace(case, keyed=True)], strict=True)
        pairs[case] = [(plain, keyed) for plain, keyed in rounds if plain and keyed]
    print(f"\n{markdown('What a key costs', [row(case, pairs[case]) for case in cases])}")
    if pairs.get(GOAL_CASE):
        verdict = "met" if median(ratios(pairs[GOAL_CASE])) >= GOAL else "**not** met"
        print(f"\nThe goal for the 1000 B multicast stream, {GOAL} × plain, is {verdict}.")
    return all(len(done) == arguments.repeat for done in pairs.values())


def main() -> int:
    parser = new_parser("benchmarks/encryption", PURPOSE, EXAMPLES, 7)
    add = parser.add_argument
    add("--seconds", type=float, default=1.0, metavar="S", help="length of a run (default 1)")
    add("--program", type=Path, metavar="FILE", help="measure this fanwire, not a release build")
    return run(parser, select, measure_all)
