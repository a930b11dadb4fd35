"""The command line, and the order of the trials."""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from .build import NETLAB, OUT, ROOT, SetupError, build, execute, require
from .cases import Case, Peer, select, timing
from .table import table
from .trial import Result, Trial, run_trial

LOG = OUT / "trials.jsonl"
EXAMPLES = f"""examples:
  benchmarks/run                       every case
  benchmarks/run stream 32             one workload and size
  benchmarks/run ping fanwire udp      two of the programs
  benchmarks/run paced 5% --repeat 9

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""


def parse_arguments() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description="Runs Fanwire beside raw UDP and a tuned Aeron, and prints Markdown tables.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="run only the cases with these words")
    add("--repeat", type=int, default=5, metavar="N", help="runs of each case (default 5)")
    add("--offload", action="store_true", help="let segmentation offload cross the links whole")
    add("--quick", action="store_true", help="half-second runs, to check the set-up only")
    add("--list", action="store_true", help="print the selected cases and stop")
    arguments = parser.parse_intermixed_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    try:
        return arguments, select(arguments.words)
    except ValueError as error:
        parser.error(str(error))


def check_host() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise SetupError("each half needs a core of its own; run this where two are available")
    tools = {"ip": "iproute2", "ethtool": "ethtool", "nft": "nftables", "taskset": "util-linux"}
    for tool, package in tools.items():
        require(tool, package)
    try:
        execute(NETLAB, "hosts", "2", "true")
    except SetupError as error:
        raise SetupError("cannot make network namespaces; run this as root") from error


def conditions(arguments: argparse.Namespace) -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    buffer_limit = int(Path("/proc/sys/net/core/rmem_max").read_text())
    links = "with segmentation offload" if arguments.offload else "of 1500-byte packets"
    text = (
        f"{model[1] if model else platform.machine()}, Linux {platform.release()}, "
        f"`rmem_max` {buffer_limit:,}.\n"
        f"Multicast between two network namespaces, over virtual links {links}; "
        "one core a process.\n"
        f"Medians of {arguments.repeat} interleaved run{'s' * (arguments.repeat > 1)}, "
        "with the range in brackets."
    )
    if arguments.quick:
        text += "\n\n**A quick check: Java is not warm, so compare nothing.**"
    return text


def interleave(
    cases: Sequence[Case], programs: Mapping[Peer, list[str]], arguments: argparse.Namespace
) -> dict[Case, list[Result | None]]:
    """Round by round, so that a slow spell of the machine falls on every case alike."""
    results: dict[Case, list[Result | None]] = {case: [] for case in cases}
    for number in range(1, arguments.repeat + 1):
        for case in cases:
            print(f"round {number} of {arguments.repeat}:", *case.words, file=sys.stderr)
            trial = Trial(case, timing(case, arguments.quick), programs[case.peer])
            result = run_trial(trial, arguments.offload)
            results[case].append(result)
            entry = asdict(case) | asdict(trial.timing) | {"offload": arguments.offload}
            with LOG.open("a") as log:
                print(json.dumps(entry | {"result": result and asdict(result)}), file=log)
    return results


def is_sound(case: Case, result: Result | None) -> bool:
    """Every program must finish, and Fanwire must also deliver everything."""
    if result is None:
        return False
    return case.peer != "fanwire" or not (result.missing or result.problems)


def compare(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    check_host()
    programs = {peer: build(peer) for peer in dict.fromkeys(case.peer for case in cases)}
    print(conditions(arguments), flush=True)
    sound = True
    for workload, group in groupby(cases, lambda case: case.workload):
        results = interleave(list(group), programs, arguments)
        print(f"\n{table(workload, results)}", flush=True)
        sound &= all(is_sound(case, result) for case in results for result in results[case])
    return sound


def main() -> int:
    arguments, cases = parse_arguments()
    if arguments.list:
        print("\n".join(" ".join(case.words) for case in cases))
        return 0
    try:
        return 0 if compare(cases, arguments) else 1
    except SetupError as error:
        print(f"benchmarks/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
