"""What the commands all do: choose cases by their words, check the host, and take turns."""

import argparse
import json
import platform
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from .build import NETLAB, SetupError, execute, require


class Worded(Protocol):
    @property
    def words(self) -> list[str]: ...


C = TypeVar("C", bound=Worded)
R = TypeVar("R")


def new_parser(name: str, purpose: str, examples: str, repeat: int) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(name, None, purpose, examples, formatter_class=layout)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="run only the cases with these words")
    add("--repeat", type=int, default=repeat, metavar="N", help=f"runs of each (default {repeat})")
    add("--list", action="store_true", help="print the selected cases and stop")
    return parser


def choose(cases: Sequence[C], kinds: Sequence[set[str]], words: Sequence[str]) -> list[C]:
    """Words of one kind are alternatives; different kinds must all match."""
    known = set().union(*kinds)
    if unknown := [word for word in words if word not in known]:
        raise ValueError(f"no case has the word {unknown[0]!r}; use {', '.join(sorted(known))}")
    wanted = [kind.intersection(words) for kind in kinds if kind.intersection(words)]
    chosen = [case for case in cases if all(choice.intersection(case.words) for choice in wanted)]
    if not chosen:
        raise ValueError("no case has all of those words; --list shows the cases")
    return chosen


def check_host(**more_tools: str) -> None:
    """`more_tools` gives the package of each further tool that is needed."""
    tools = {"ip": "iproute2", "ethtool": "ethtool", "nft": "nftables"} | more_tools
    for tool, package in tools.items():
        require(tool, package)
    try:
        execute(NETLAB, "hosts", "2", "true")
    except SetupError as error:
        raise SetupError("cannot make network namespaces; run this as root") from error


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    buffer_limit = int(Path("/proc/sys/net/core/rmem_max").read_text())
    return (
        f"{model[1] if model else platform.machine()}, Linux {platform.release()}, "
        f"`rmem_max` {buffer_limit:,}."
    )


def method(repeat: int) -> str:
    return f"Medians of {repeat} interleaved run{'s' * (repeat > 1)}, with the range in brackets."


def interleave(cases: Sequence[C], repeat: int, measure: Callable[[C], R]) -> dict[C, list[R]]:
    """Round by round, so that a slow spell of the machine falls on every case alike."""
    results: dict[C, list[R]] = {case: [] for case in cases}
    for number in range(1, repeat + 1):
        for case in cases:
            print(f"round {number} of {repeat}:", *case.words, file=sys.stderr)
            results[case].append(measure(case))
    return results


def record(log: Path, entry: object) -> None:
    with log.open("a") as file:
        print(json.dumps(entry), file=file)


def run(
    parser: argparse.ArgumentParser,
    select: Callable[[Sequence[str]], list[C]],
    measure: Callable[[Sequence[C], argparse.Namespace], bool],
) -> int:
    """Returns the exit code. `measure` says whether every trial was sound."""
    arguments = parser.parse_intermixed_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    try:
        cases = select(arguments.words)
    except ValueError as error:
        parser.error(str(error))
    if arguments.list:
        print("\n".join(" ".join(case.words) for case in cases))
        return 0
    try:
        return 0 if measure(cases, arguments) else 1
    except SetupError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
