"""The command benchmarks/mold."""

import argparse
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import median

from ..build import OUT, PEERS, ROOT, execute, require
from ..command import check_host, choose, interleave, machine, method, new_parser, record, run
from ..table import markdown, summary
from .trial import Case, Result, run_trial

LOG = OUT / "mold.jsonl"
PURPOSE = "Compares Fanwire's MoldUDP64 stream with Nassau's, and prints a Markdown table."
EXAMPLES = f"""examples:
  benchmarks/mold                  every case
  benchmarks/mold 32 --repeat 9

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""

PROGRAMS = [(peer, wait) for wait in ("sleep", "spin") for peer in ("fanwire", "nassau")]
# Mixed lengths, as in ITCH, make packets of unequal size, which segmentation offload cannot bundle.
SIZES = [(32, 32), (19, 44), (1000, 1000)]
CASES = [Case(*size, peer, wait) for size in SIZES for peer, wait in PROGRAMS]

Results = Mapping[Case, Sequence[Result | None]]


def select(words: Sequence[str]) -> list[Case]:
    kinds = [set(kind) for kind in zip(*(case.words for case in CASES), strict=True)]
    return choose(CASES, kinds, words)


def build(peer: str) -> list[str]:
    """Returns the command that starts the peer."""
    if peer == "nassau":
        class_path = execute(PEERS / "build-nassau").strip()
        return ["java", f"@{PEERS / 'tuning' / 'jvm'}", "-cp", class_path, "NassauStream"]
    require("cargo", "Rust")
    example = ["--package=fanwire-mold", "--example=stream", "--message-format=json"]
    reports = map(json.loads, execute("cargo", "build", "--release", *example).splitlines())
    return [report["executable"] for report in reports if report.get("executable")]


def row(case: Case, results: Results) -> dict[str, str]:
    def rates(of: Case) -> list[float]:
        return [result.per_second for result in results[of] if result]

    done = [result for result in results[case] if result]
    rivals = [c for c in results if (c.peer, c.size) == ("nassau", case.size) and rates(c)]
    best = max((median(rates(rival)) for rival in rivals), default=0)
    return {
        "size": f"{case.size} B",
        "program": f"{case.peer.capitalize()}, {case.wait}",
        "msgs/s": summary(rates(case), with_range=True),
        "÷ the faster Nassau": f"{median(rates(case)) / best:.2f}" if best and done else "",
        "requests, all runs": f"{sum(result.requests for result in done):,}",
        "missing, all runs": f"{sum(result.missing for result in done):,}",
        "failed runs": str(len(results[case]) - len(done)),
    }


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    def measure(case: Case) -> Result | None:
        result = run_trial(case, programs[case.peer])
        record(LOG, asdict(case) | {"result": result and asdict(result)})
        return result

    check_host(taskset="util-linux")
    OUT.mkdir(parents=True, exist_ok=True)
    programs = {peer: build(peer) for peer in {case.peer for case in cases}}
    print(machine(), method(arguments.repeat), sep="\n", flush=True)
    results = interleave(cases, arguments.repeat, measure)
    rows = [row(case, results) for case in cases]
    print(f"\n{markdown('MoldUDP64 stream, flat out (higher is better)', rows)}")
    return all(trial and not trial.missing for trials in results.values() for trial in trials)


def main() -> int:
    return run(new_parser("benchmarks/mold", PURPOSE, EXAMPLES, repeat=5), select, measure_all)
