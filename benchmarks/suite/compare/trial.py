"""One run of one case. `run_trial` makes a fresh network and runs this module inside it.

The leading half has one core, on host h1. The followers share the other, on h2 and onwards, or
beside the leader for shared memory.
"""

import json
import subprocess
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..build import ON_THE_JVM, java_harness
from ..lab import (
    FOLLOWER,
    LEADER,
    await_json,
    await_line,
    core,
    read_request,
    run_inside,
    set_loss,
    start,
)
from .cases import Case, Timing
from .idle import run_idle
from .result import Result, Trial

MIB = 1 << 20
PERCENTILES = ("p50", "p99", "p999")


def run_trial(trial: Trial) -> Result | None:
    """Returns None if the trial failed; its standard error has said why."""
    hosts, offload = 1 + trial.case.subscribers, trial.case.section == "offload"
    fields = run_inside(__name__, hosts, asdict(trial), offload)
    return Result(**fields) if fields else None


def roles(case: Case) -> tuple[str, str]:
    return ("ping", "pong") if case.is_round_trip else ("send", "recv")


def follower_hosts(case: Case) -> list[int]:
    return [LEADER] if case.is_local else list(range(FOLLOWER, FOLLOWER + case.subscribers))


def move_the_switch_off_the_leaders_core() -> None:
    """Or the publisher would be charged for the switch's copies and every receiver's stack."""
    # This shows the private network's own devices, and goes with it.
    subprocess.run(["mount", "-t", "sysfs", "sysfs", "/sys"], check=True)
    mask = f"{1 << core(FOLLOWER) % 32:x}" + ",00000000" * (core(FOLLOWER) // 32)
    for queue in Path(f"/sys/class/net/port{LEADER}/queues").glob("rx-*"):
        (queue / "rps_cpus").write_text(mask)


def fanwire_figures(report: dict[str, Any]) -> dict[str, float]:
    figures = {f"{p}_us": report[f"{p}_ns"] / 1000 for p in PERCENTILES if f"{p}_ns" in report}
    if "round_trips" in report:
        return figures | {"per_second": report["round_trips_per_second"]}
    return figures | {
        "per_second": report["messages_per_second"],
        "cpu_us": report["cpu_ns_per_message"] / 1000,
        "publisher_mib": report["resident_bytes_end"] / MIB,
        "subscriber_mib": report["receivers"][0]["resident_bytes_end"] / MIB,
    }


def run_fanwire(trial: Trial) -> Result:
    case, (leading, following) = trial.case, roles(trial.case)
    transport = "shm" if case.is_local else "unicast" if case.variant == "unicast" else "multicast"
    flags = ["--interface=eth0", f"--transport={transport}", "--json"]
    flags += ["--spin"] if case.variant == "spin" else []
    workload = [f"--size={case.size}", *([f"--rate={case.rate}"] if case.rate else [])]
    workload += [f"--warmup={trial.timing.warmup}s", f"--duration={trial.timing.measure}s"]
    workload += [] if case.is_round_trip else [f"--wait-for={case.subscribers}"]
    if case.loss_percent:
        set_loss(FOLLOWER, case.loss_percent)
    if case.section == "fanout":
        move_the_switch_off_the_leaders_core()
    command = [*trial.program, "bench", following, *flags]
    followers = [start(FOLLOWER, command, host) for host in follower_hosts(case)]
    for follower in followers:
        await_line(follower, "ready")
    leader = start(LEADER, [*trial.program, "bench", leading, "--remote", *flags, *workload])
    report = await_json(leader)
    problems = [fault for fault in ("disordered", "damaged") if report[fault]]
    return Result(fanwire_figures(report), report["lost"], problems)


def harness_command(trial: Trial, role: str, host: int, other_host: int) -> list[str]:
    case, program = trial.case, trial.program
    if case.peer in ON_THE_JVM:
        program = java_harness(case.peer, program, case.variant)
    numbers = [case.size, case.rate, trial.timing.warmup, trial.timing.measure]
    addresses = [f"10.77.0.{host}", f"10.77.0.{other_host}"]
    transport = "ipc" if case.is_local else "multicast"
    return [*program, role, transport, *map(str, numbers), *addresses, case.variant]


def run_harness(trial: Trial) -> Result:
    """Runs a peer that is built on peers/c/harness.c or its Java twin."""
    (leading, following), [host] = roles(trial.case), follower_hosts(trial.case)
    follower = start(FOLLOWER, harness_command(trial, following, host, LEADER), host)
    time.sleep(0.1)  # The harness does not say when it listens; the warm-up covers a late start.
    leader = start(LEADER, harness_command(trial, leading, LEADER, host))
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
    figures = {f"{p}_us": report[f"{p}_us"] for p in PERCENTILES if report[f"{p}_us"]}
    problems = ["disordered"] if report["disordered"] else []
    problems += [] if report["complete"] else ["timed out"]
    return Result(figures | {"per_second": report["per_s"]}, missing, problems)


def main() -> None:
    fields = read_request()
    case, timing = Case(**fields["case"]), Timing(**fields["timing"])
    trial = Trial(case, timing, fields["program"], fields["fanwire"])
    # The peers keep their buffers here. This mount is private to the network, and goes with it.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    run = run_fanwire if trial.case.peer == "fanwire" else run_harness
    print(json.dumps(asdict(run_idle(trial) if trial.case.section == "idle" else run(trial))))


if __name__ == "__main__":
    main()
