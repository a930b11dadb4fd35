"""One run of one case: the leading half on host h1 and the following half on h2, a core each.

`run_trial` makes a fresh two-host network and runs this module inside it.
"""

import json
import os
import subprocess
import time
from dataclasses import asdict, dataclass
from typing import IO

from .build import PEERS
from .cases import Case, Timing
from .lab import await_json, await_line, on, read_request, run_inside, set_loss

LEADER, FOLLOWER = 1, 2


@dataclass(frozen=True)
class Result:
    """A trial's figures, in the same terms for every peer. Latency is None if none was measured."""

    per_second: float
    missing: int
    p50_us: float | None
    p99_us: float | None
    p999_us: float | None
    problems: list[str]


@dataclass(frozen=True)
class Trial:
    case: Case
    timing: Timing
    program: list[str]


def run_trial(trial: Trial, offload: bool) -> Result | None:
    """Returns None if the trial failed; its standard error has said why."""
    fields = run_inside(__name__, 2, asdict(trial), offload)
    return Result(**fields) if fields else None


def start(host: int, command: list[str]) -> IO[str]:
    """Returns the command's output and errors together."""
    core = sorted(os.sched_getaffinity(0))[host - 1]
    process = subprocess.Popen(
        on(host, "taskset", "-c", str(core), *command),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.stdout is not None
    return process.stdout


def roles(case: Case) -> tuple[str, str]:
    return ("ping", "pong") if case.workload == "ping" else ("send", "recv")


def run_fanwire(trial: Trial) -> Result:
    case, (leading, following) = trial.case, roles(trial.case)
    flags = ["--interface=eth0", "--transport=multicast", "--json"]
    flags += ["--spin"] if case.variant == "spin" else []
    workload = [f"--size={case.size}", *([f"--rate={case.rate}"] if case.rate else [])]
    workload += [f"--warmup={trial.timing.warmup}s", f"--duration={trial.timing.measure}s"]
    if case.loss_percent:
        set_loss(FOLLOWER, case.loss_percent)
    follower = start(FOLLOWER, [*trial.program, "bench", following, *flags])
    await_line(follower, "ready")
    leader = start(LEADER, [*trial.program, "bench", leading, "--remote", *flags, *workload])
    report = await_json(leader)
    p50, p99, p999 = (
        report[key] / 1000 if key in report else None for key in ("p50_ns", "p99_ns", "p999_ns")
    )
    per_second = report["round_trips_per_second" if leading == "ping" else "messages_per_second"]
    problems = [fault for fault in ("disordered", "damaged") if report[fault]]
    return Result(per_second, report["lost"], p50, p99, p999, problems)


def harness_command(trial: Trial, role: str, host: int, other_host: int) -> list[str]:
    case, program = trial.case, trial.program
    if case.peer == "aeron":
        tuning = [f"@{PEERS / 'tuning' / name}" for name in case.variant.split("+")]
        program = [*program, *tuning, "Harness"]
    numbers = [case.size, case.rate, trial.timing.warmup, trial.timing.measure]
    addresses = [f"10.77.0.{host}", f"10.77.0.{other_host}"]
    return [*program, role, "multicast", *map(str, numbers), *addresses, case.variant]


def run_harness(trial: Trial) -> Result:
    """Runs a peer that is built on peers/c/harness.c or its Java twin."""
    leading, following = roles(trial.case)
    follower = start(FOLLOWER, harness_command(trial, following, FOLLOWER, LEADER))
    time.sleep(0.1)  # The harness does not say when it listens; the warm-up covers a late start.
    leader = start(LEADER, harness_command(trial, leading, LEADER, FOLLOWER))
    await_line(leader, "warming")
    if trial.case.loss_percent:
        # Light loss warms the repair code; full loss on a cold JVM would leave a backlog.
        set_loss(FOLLOWER, 0.2)
        time.sleep(trial.timing.warmup * 0.75)
        set_loss(FOLLOWER, trial.case.loss_percent)
    sent = await_json(leader)
    report = sent if leading == "ping" else await_json(follower)
    missing = report["lost"] if leading == "ping" else sent["count"] - report["count"]
    # The harness prints 0 for a latency that it did not measure.
    p50, p99, p999 = (report[key] or None for key in ("p50_us", "p99_us", "p999_us"))
    problems = ["disordered"] if report["disordered"] else []
    problems += [] if report["complete"] else ["timed out"]
    return Result(report["per_s"], missing, p50, p99, p999, problems)


def main() -> None:
    fields = read_request()
    trial = Trial(Case(**fields["case"]), Timing(**fields["timing"]), fields["program"])
    # Aeron keeps its buffers here. This mount is private to the network, and goes with it.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    result = run_fanwire(trial) if trial.case.peer == "fanwire" else run_harness(trial)
    print(json.dumps(asdict(result)))


if __name__ == "__main__":
    main()
