"""The command line of every benchmark: select cases, run their trials, and report."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from .build import OUT, ROOT, SetupError, build, exit_on_error
from .lab import check_host, run_inside
from .model import FAULTS, Benchmark, Case, Context, Figures, Results, Section
from .plot import plot
from .report import Row, goal_rows, machine, section_text, table
from .workloads import BENCHMARKS


def log_path(name: str) -> Path:
    return OUT / f"{name}.jsonl"


def new_parser(name: str, benchmark: Benchmark) -> argparse.ArgumentParser:
    command, log = f"benchmarks/{name}", log_path(name).relative_to(ROOT)
    epilog = f"For example: {command} {benchmark.example}. Each trial is appended to {log}."
    parser = argparse.ArgumentParser(command, description=benchmark.purpose, epilog=epilog)
    parser.set_defaults(write=False, quick=False)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="run only the cases with these words")
    add("--list", action="store_true", help="print the selected cases and stop")
    add("--program", type=Path, metavar="FILE", help="use this `fanwire` command, and build none")
    if benchmark.page:
        add("--write", action="store_true", help=f"put the results into {benchmark.page.name}")
    for flag, (default, text) in {"repeat": (benchmark.repeat, "runs"), **benchmark.flags}.items():
        if isinstance(default, bool):
            add(f"--{flag}", action="store_true", help=text)
        else:
            text = f"{text} (default {default})"
            add(f"--{flag}", type=type(default), default=default, metavar="N", help=text)
    return parser


def select(cases: Sequence[Case], words: Sequence[str]) -> list[Case]:
    """Words of one position are alternatives; words of different positions must all match."""
    wanted: dict[int, set[str]] = {}
    for word in words:
        if not (positions := [case.words.index(word) for case in cases if word in case.words]):
            known = sorted({word for case in cases for word in case.words if word})
            raise ValueError(f"no case has the word {word!r}; use {', '.join(known)}")
        wanted.setdefault(min(positions), set()).add(word)
    chosen = [c for c in cases if all(choice.intersection(c.words) for choice in wanted.values())]
    if not chosen:
        raise ValueError("no case has all of those words; --list shows the cases")
    return chosen


def describe(case: Case) -> str:
    return " ".join(filter(None, case.words))


def run_trial(name: str, case: Case, context: Context) -> Figures | None:
    """Returns None if a step failed; its standard error has said why."""
    figures: Figures = {}
    index = list(BENCHMARKS[name].given(context.options).cases()).index(case)
    for number, step in enumerate(case.steps):
        if case.hosts:
            request = {"benchmark": name, "case": index, "step": number, "context": asdict(context)}
            measured = run_inside("suite.trial", case.hosts, request, case.offload)
        else:
            measured = step(context)
        if measured is None:
            return None
        figures |= measured
    return figures


def interleave(name: str, cases: Sequence[Case], rounds: int, context: Context) -> Results:
    """Runs round by round, so that a slow period of the machine affects every case alike."""
    results: dict[Case, list[Figures | None]] = {case: [] for case in cases}
    for number in range(1, rounds + 1):
        for case in cases:
            print(f"round {number} of {rounds}: {describe(case)}", file=sys.stderr)
            results[case].append(figures := run_trial(name, case, context))
            entry = {"case": describe(case), **case.labels, "options": context.options}
            with log_path(name).open("a") as log:
                print(json.dumps(entry | {"figures": figures}), file=log)
    return results


def is_sound(results: Results) -> bool:
    """Every trial must finish, and only a baseline may have faults."""
    return all(
        figures is not None and (case.is_baseline or not any(map(figures.get, FAULTS)))
        for case, trials in results.items()
        for figures in trials
    )


def replace_block(page: Path, name: str, content: str) -> None:
    text = page.read_text()
    found = re.search(f"<!-- measured: {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
    if found is None:
        raise SetupError(f"{page.name} has lost its marks for {name!r}; restore them from git")
    page.write_text(f"{text[: found.start(1)]}\n{content}\n\n{text[found.end(1) :]}")


def write_section(page: Path, section: Section, results: Results, text: str) -> None:
    name = section.cases[0].words[0]
    if section.plotted:
        path = f"plots/{name}.svg"
        (page.parent / path).write_text(plot(section.title, section.plotted, results))
        text = f"![{section.title}]({path})\n\n{text}"
    replace_block(page, name, text)
    replace_block(page, "machine", machine())


def run(name: str, cases: Sequence[Case], arguments: argparse.Namespace, folder: Path) -> bool:
    """Returns whether every trial was sound."""
    benchmark = BENCHMARKS[name].given(vars(arguments))
    if any(case.hosts for case in cases):
        check_host()
    given = {"fanwire": [str(arguments.program.resolve())]} if arguments.program else {}
    needed = dict.fromkeys(program for case in cases for program in case.programs)
    programs = {program: given.get(program) or build(program) for program in needed}
    options = {flag: getattr(arguments, flag) for flag in benchmark.flags}
    if benchmark.prepare:
        options |= benchmark.prepare(options, folder)
    print(machine(), "Figures are medians unless titled otherwise; ranges are in brackets.")
    if arguments.quick:
        print("\n**A quick check: Java is not warm, so compare nothing.**")
    sound = True
    goals: list[Row] = []
    for section in benchmark.sections:
        if not (chosen := [case for case in section.cases if case in cases]):
            continue
        sys.stdout.flush()
        rounds = max(1, round(arguments.repeat * section.rounds))
        results = interleave(name, chosen, rounds, Context(programs, options))
        selector = f" {chosen[0].words[0]}" if benchmark.page else ""
        caption = f"{rounds} interleaved run{'s' * (rounds > 1)} of `benchmarks/{name}{selector}`."
        text = f"{section_text(section, results)}\n\n{caption}"
        print(f"\n### {section.title}\n\n{text}")
        if arguments.write and benchmark.page:
            write_section(benchmark.page, section, results, text)
        goals += goal_rows(section, results)
        sound &= is_sound(results)
    if goals and not arguments.quick:
        print(f"\n### Goals\n\n{table(goals)}")
    return sound


def main(name: str) -> int:
    parser = new_parser(name, BENCHMARKS[name])
    arguments = parser.parse_intermixed_args()
    benchmark = BENCHMARKS[name].given(vars(arguments))
    every_case = list(benchmark.cases())
    try:
        cases = select(every_case, arguments.words)
    except ValueError as error:
        parser.error(str(error))
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    is_whole = cases == select(every_case, [case.words[0] for case in cases])
    is_usual = all(
        getattr(arguments, flag) == usual for flag, (usual, _) in benchmark.flags.items()
    )
    if arguments.write and not (is_whole and is_usual and arguments.repeat >= benchmark.repeat):
        flags = " or ".join(f"--{flag}" for flag in benchmark.flags)
        needs = f"whole sections, a --repeat of {benchmark.repeat} or more, and no {flags}"
        parser.error(f"--write takes {needs}")
    if arguments.list:
        print(*map(describe, cases), sep="\n")
        return 0
    OUT.mkdir(parents=True, exist_ok=True)
    with exit_on_error(parser.prog), tempfile.TemporaryDirectory(dir=OUT) as folder:
        return 0 if run(name, cases, arguments, Path(folder)) else 1
