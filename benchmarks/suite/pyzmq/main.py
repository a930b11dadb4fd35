"""The command benchmarks/pyzmq."""

import argparse
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median

from ..build import OUT, PEERS, ROOT, execute, require
from ..command import check_host, choose, interleave, machine, method, new_parser, record, run
from ..table import markdown, summary
from .trial import C_SENDER, Case, run_trial

LOG = OUT / "pyzmq.jsonl"
PYZMQ = "pyzmq==27.3.0"
PURPOSE = "Compares how fast Python receives 32 B messages by Fanwire and by pyzmq over ipc://."
EXAMPLES = f"""examples:
  benchmarks/pyzmq                 every case
  benchmarks/pyzmq bulk loop --repeat 9

Each trial's figures are appended to {LOG.relative_to(ROOT)}."""

RECEIVERS = {
    ("fanwire", "loop"): "Fanwire, `for`",
    ("fanwire", "batch"): "Fanwire, `recv_batch`",
    ("fanwire", "asyncio"): "Fanwire, `recv_async`",
    ("pyzmq", "loop"): "pyzmq, `recv`",
    ("pyzmq", "into"): "pyzmq, `recv_into`",
    ("pyzmq", "asyncio"): "pyzmq, `zmq.asyncio`",
}
CASES = [
    Case(sender, cores, library, way)
    for sender in ("bulk", "each")
    for cores in ("pinned", "free")
    for library, way in RECEIVERS
    if way != "asyncio" or (sender, cores) == ("bulk", "pinned")
]

Results = Mapping[Case, Sequence[float | None]]


def select(words: Sequence[str]) -> list[Case]:
    kinds = [set(kind) for kind in zip(*(case.words for case in CASES), strict=True)]
    return choose(CASES, kinds, words)


def build(debug: bool) -> Path:
    """Returns a Python that has both libraries."""
    require("gcc", "gcc")
    OUT.mkdir(parents=True, exist_ok=True)
    execute("gcc", "-O2", "-o", C_SENDER, PEERS / "c" / "zmq_push.c", "-lzmq")
    execute(ROOT / "scripts" / "install-wheel", *(["--debug"] if debug else []), "path")
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    python = target / "wheel" / "path" / "bin" / "python"
    execute(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", PYZMQ)
    return python


def report(results: Results) -> str:
    rates = {case: [rate for rate in trials if rate] for case, trials in results.items()}
    medians = {case: median(values) for case, values in rates.items() if values}

    def ratio(case: Case, *senders: str) -> str:
        rivals = [it for c, it in medians.items() if c.library == "pyzmq" and c.sender in senders]
        return f"{medians[case] / max(rivals):.2f}" if rivals and case in medians else ""

    rows = [
        {
            "sender": case.sender,
            "cores": case.cores,
            "receiver": RECEIVERS[case.library, case.way],
            "msgs/s": summary(rates[case], with_range=True),
            "÷ pyzmq's best with this sender": ratio(case, case.sender),
            "÷ pyzmq's best of all": ratio(case, "bulk", "each"),
            "failed runs": str(len(trials) - len(rates[case])),
        }
        for case, trials in results.items()
    ]
    return markdown("Python receives 32 B messages (higher is better)", rows)


def measure_all(cases: Sequence[Case], arguments: argparse.Namespace) -> bool:
    def measure(case: Case) -> float | None:
        rate = run_trial(case, python, arguments.seconds)
        record(LOG, asdict(case) | {"debug": arguments.debug, "per_second": rate})
        return rate

    check_host(taskset="util-linux")
    python = build(arguments.debug)
    versions = f"{execute(python, '--version').strip()}, {PYZMQ.replace('==', ' ')}."
    print(machine(), versions, method(arguments.repeat), sep="\n", flush=True)
    if arguments.debug:
        print("This is a debug build, so its figures mean nothing.")
    results = interleave(cases, arguments.repeat, measure)
    print(f"\n{report(results)}")
    return all(rate for trials in results.values() for rate in trials)


def main() -> int:
    parser = new_parser("benchmarks/pyzmq", PURPOSE, EXAMPLES, repeat=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="of each run (default 1.5)")
    parser.add_argument("--debug", action="store_true", help="try the harness on a debug build")
    return run(parser, select, measure_all)
