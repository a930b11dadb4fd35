"""Runs eight hosts under random faults, and checks the delivery promise and for leaks."""

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from suite.build import ROOT, build, exit_on_error
from suite.lab import check_host

from .report import describe, failures
from .trial import SoakOptions, run_trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
    add = parser.add_argument
    add("--command", metavar="PATH", help="the fanwire to test (default: a new release build)")
    add("--minutes", type=float, default=20, metavar="N", help="how long to run (default 20)")
    add("--seed", type=int, default=random.randrange(10**6), metavar="N", help="picks the faults")
    add("--rate", type=int, default=50, metavar="N", help="messages a second, each (default 50)")
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < 10**6 or arguments.rate < 10:
        parser.error("--minutes must be above 0, and --rate at least 10")
    if arguments.command and not shutil.which(arguments.command):
        parser.error(f"{arguments.command} is not a program; leave --command out to build one")
    return arguments


def prepare(arguments: argparse.Namespace) -> SoakOptions:
    check_host()
    program = shutil.which(arguments.command or "") or build("fanwire")[0]
    runs = ROOT / "target" / "soak"
    runs.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix=f"{arguments.seed}-", dir=runs)
    # A copy, so that a build during the run cannot change what is restarted.
    copy = shutil.copy(program, Path(folder, "fanwire"))
    return SoakOptions(
        str(copy), round(arguments.minutes * 60), arguments.seed, arguments.rate, folder
    )


def main() -> int:
    options = prepare(parse_arguments())
    print(f"Seed {options.seed}. The logs are in {options.folder}", flush=True)
    result = run_trial(options)
    Path(options.program).unlink()
    if result is None:
        print(f"FAILED; --seed {options.seed} gives the same faults again")
        return 1
    Path(options.folder, "result.json").write_text(json.dumps(result))
    verdicts = [f"FAILED: {failure}" for failure in failures(result)]
    print(*describe(result), "", *(verdicts or ["Passed."]), sep="\n")
    return 1 if verdicts else 0


if __name__ == "__main__":
    with exit_on_error("scripts/soak"):
        sys.exit(main())
