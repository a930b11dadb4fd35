"""The command benchmarks/analyze."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from ..build import OUT, ROOT, build, execute, require
from ..command import choose, interleave, machine, method, new_parser, record, run
from ..table import markdown, show, summary
from .capture import Contents, write_capture

LOG = OUT / "analyze.jsonl"
PURPOSE = "Times `fanwire analyze` beside tshark on a generated capture."
EXAMPLES = f"""examples:
  benchmarks/analyze                     both programs, on 1 GB
  benchmarks/analyze fanwire --megabytes 4000

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""


@dataclass(frozen=True)
class Case:
    program: str
    arguments: str

    @property
    def words(self) -> list[str]:
        return [self.program]


FANWIRE = Case("fanwire", "analyze --json")
TSHARK = Case("tshark", "-n -q -z conv,tcp -r")


@dataclass(frozen=True)
class Trial:
    seconds: float
    peak_megabytes: float
    is_right: bool


def select(words: Sequence[str]) -> list[Case]:
    return choose([FANWIRE, TSHARK], [{FANWIRE.program, TSHARK.program}], words)


def is_right(case: Case, output: str, contents: Contents) -> bool:
    if case == TSHARK:
        return output.count("<->") == contents.connections
    report = json.loads(output)
    return contents == Contents(
        packets=report["packets"],
        connections=len(report["tcp"]),
        payload_bytes=sum(tcp["payload_bytes"] for tcp in report["tcp"]),
        messages=sum(session["messages"] for session in report["mold"]),
    )


def run_trial(case: Case, program: str, capture: Path, contents: Contents) -> Trial:
    # A child of this process would inherit its peak memory; one of GNU time's does not.
    usage = capture.with_name("usage")
    began = time.perf_counter()
    output = execute("time", "-f", "%M", "-o", usage, program, *case.arguments.split(), capture)
    seconds = time.perf_counter() - began
    peak = int(usage.read_text()) * 1024 / 1e6
    trial = Trial(seconds, peak, is_right(case, output, contents))
    record(LOG, asdict(case) | asdict(contents) | asdict(trial))
    return trial


def table(results: dict[Case, list[Trial]], contents: Contents, megabytes: int) -> str:
    seconds = {case: [trial.seconds for trial in trials] for case, trials in results.items()}
    rows = []
    for case, trials in results.items():
        speed = median(seconds[TSHARK]) / median(seconds[case]) if TSHARK in results else None
        rows.append(
            {
                "Command": f"`{case.program} {case.arguments} FILE`",
                "Seconds": summary(seconds[case], with_range=True),
                "Speed against tshark": show(speed) if speed else "",
                "Peak memory, MB": summary([trial.peak_megabytes for trial in trials], False),
                "Notes": "" if all(trial.is_right for trial in trials) else "WRONG COUNTS",
            }
        )
    title = f"{megabytes:,} MB, {contents.packets:,} packets, {contents.connections:,} connections"
    return markdown(title, rows)


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    require("time", "time")
    if TSHARK in cases:
        require("tshark", "tshark")
        print(execute("tshark", "--version").splitlines()[0])
    programs = {FANWIRE: build("fanwire")[0], TSHARK: "tshark"}
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        capture = Path(folder) / "capture.pcap"
        print(f"writing {capture}", file=sys.stderr)
        contents = write_capture(capture, arguments.megabytes * 10**6)
        # It stays in the page cache, but is not being written out while it is read.
        with capture.open("rb") as file:
            os.fsync(file.fileno())
        results = interleave(
            cases, arguments.repeat, lambda case: run_trial(case, programs[case], capture, contents)
        )
    print(machine(), method(arguments.repeat), sep="\n")
    print(f"\n{table(results, contents, arguments.megabytes)}")
    return all(trial.is_right for trials in results.values() for trial in trials)


def main() -> int:
    parser = new_parser("benchmarks/analyze", PURPOSE, EXAMPLES, repeat=3)
    parser.add_argument(
        "--megabytes", type=int, default=1000, metavar="N", help="the capture's size (default 1000)"
    )
    return run(parser, select, measure_all)
