"""One run of one case: a publisher on host 1, and subscribers on hosts 2 and 3."""

import contextlib
import json
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..lab import read_request, run_inside, set_loss
from .cases import (
    LINK_MBIT,
    MESSAGE_SIZE,
    PACED_RATE,
    QUEUES,
    REPAIR_LIMIT_MBIT,
    Case,
    Figures,
    Scenario,
)
from .probes import Fanwire, UnicastMeter, packets_received, throttle

PUBLISHER, HEALTHY, TROUBLED = 1, 2, 3
SUBSCRIBERS = (HEALTHY, TROUBLED)
PACED_S = 3
METER_INTERVAL_S = 0.025
# The default of the setting.
NODE_TIMEOUT_S = 5

Report = dict[str, Any]


def run_trial(case: Case, program: str) -> Figures | None:
    """Returns None if the trial failed; its standard error has said why."""
    return run_inside(__name__, 3, {"case": asdict(case), "program": program})


def stream(case: Case, program: str, workload: str) -> tuple[dict[str, int], list[Report]]:
    """Runs `bench send`. Returns the sender's counters and each subscriber's report."""
    receivers = [Fanwire(program, host, "bench recv --json").ready() for host in SUBSCRIBERS]
    flags = f"--remote --wait-for=2 --pace={case.pace} --size={MESSAGE_SIZE} {workload}"
    counters = Fanwire(program, PUBLISHER, f"bench send {flags}").finish()
    return counters, [receiver.json_lines()[0] for receiver in receivers]


def faults(case: Case, reports: Sequence[Report]) -> int:
    kinds = ["disordered", "damaged", *(["lost"] if case.pace == "slowest" else [])]
    return sum(report[kind] for report in reports for kind in kinds)


def crybaby(case: Case, program: str) -> Figures:
    set_loss(TROUBLED, case.loss_percent)
    counters, reports = stream(case, program, f"--rate={PACED_RATE} --duration={PACED_S}s")
    healthy, troubled = reports
    # Messages share packets when the sender is late, so only the other packets compare across runs.
    packets, published = packets_received(HEALTHY), counters["messages_published"]
    return {
        "rate": healthy["messages_per_second"],
        "p50_us": healthy["p50_ns"] / 1000,
        "p99_us": healthy["p99_ns"] / 1000,
        "lost": healthy["lost"],
        "packets_percent": 100 * packets / published,
        "other_packets_percent": 100 * (packets - counters["data_packets_sent"]) / published,
        "crybaby_percent": 100 * troubled["messages"] / troubled["sent"],
        "crybaby_p99_us": troubled["p99_ns"] / 1000,
        "faults": faults(case, reports),
    }


def account(subscriber: Fanwire) -> tuple[int, int]:
    """How many messages its events delivered, and how many they reported lost."""
    events = subscriber.json_lines()
    delivered = sum(event["event"] == "message" for event in events)
    losses = (event for event in events if event["event"] == "loss")
    return delivered, sum(loss["last"] - loss["first"] + 1 for loss in losses)


def repair_limit(case: Case, program: str) -> Figures:
    set_loss(TROUBLED, case.loss_percent)
    # Only the crybaby asks, so repairs are unicast. No control packet is as large as a message.
    meter = UnicastMeter(PUBLISHER, larger_than=MESSAGE_SIZE)
    Path("input").write_text(f"{'x' * MESSAGE_SIZE}\n" * (PACED_RATE * PACED_S))
    healthy, troubled = (
        Fanwire(program, host, "sub t --json --until-end").ready() for host in SUBSCRIBERS
    )
    flags = f"--pace={case.pace} --rate={PACED_RATE} --repair-limit={REPAIR_LIMIT_MBIT}Mbit"
    publisher = Fanwire(program, PUBLISHER, f"pub t --file=input --wait-for=2 {flags}")
    samples: list[tuple[float, int]] = []
    while publisher.is_running():
        if sent := meter.read():
            samples.append((time.monotonic(), sent))
        time.sleep(METER_INTERVAL_S)
    counters = publisher.finish()

    def mbit_until(end: float) -> float:
        (began, before), *_, (ended, after) = (sample for sample in samples if sample[0] <= end)
        return (after - before) * 8 / (ended - began) / 1e6

    # The publisher stays for just as long as repairs are wanted, up to the end of its linger.
    first, last = samples[0][0], samples[-1][0]
    delivered, lost = account(troubled)
    healthy_delivered, healthy_lost = account(healthy)
    published = counters["messages_published"]
    unaccounted = abs(published - delivered - lost)
    return {
        "publishing_mbit": mbit_until(first + PACED_S),
        "overall_mbit": mbit_until(last),
        "wanted_s": last - first,
        "metered_percent": 100 * meter.read() / counters["repair_bytes_sent"],
        "published": published,
        "delivered": delivered,
        "reported_lost": lost,
        "unaccounted": unaccounted,
        "lost": published - healthy_delivered,
        "faults": unaccounted + abs(published - healthy_delivered - healthy_lost),
    }


def stopped(case: Case, program: str) -> Figures:
    healthy, troubled = (
        Fanwire(program, host, "sub t --until-end", keep_output=False).ready()
        for host in SUBSCRIBERS
    )
    lines = subprocess.Popen(["yes", "x" * MESSAGE_SIZE], stdout=subprocess.PIPE)
    command = f"pub t --wait-for=2 --pace={case.pace}"
    publisher = Fanwire(program, PUBLISHER, command, stdin=lines.stdout)

    def watch(phase: str, seconds: float) -> Figures:
        began, before = time.monotonic(), healthy.bytes_written()
        time.sleep(seconds)
        messages = (healthy.bytes_written() - before) / (MESSAGE_SIZE + 1)
        rate = messages / (time.monotonic() - began)
        return {f"{phase}_rate": rate, f"{phase}_mib": publisher.resident_mib()}

    time.sleep(0.3)
    figures = watch("before", 1)
    troubled.process.send_signal(signal.SIGSTOP)
    figures |= watch("stopped", NODE_TIMEOUT_S - 0.5)
    time.sleep(1)
    figures |= watch("after", 1)
    figures["peak_mib"] = publisher.peak_resident_mib()
    publisher.process.terminate()
    published, received = publisher.finish()["messages_published"], healthy.finish()
    lost = received["messages_lost"]
    return figures | {
        "lost_percent": 100 * lost / published,
        "faults": lost if case.pace == "slowest" else 0,
    }


def bottleneck(case: Case, program: str) -> Figures:
    for host in SUBSCRIBERS:
        if case.queue:
            throttle(host, LINK_MBIT, QUEUES[case.queue])
        else:
            set_loss(host, case.loss_percent)
    counters, reports = stream(case, program, "--warmup=200ms --duration=1.3s")
    mbit = min(report["bytes_per_second"] for report in reports) * 8 / 1e6
    repairs = counters["repair_bytes_sent"]
    return {
        "mbit": mbit,
        **({"link_percent": 100 * mbit / LINK_MBIT} if case.queue else {}),
        "repair_percent": 100 * repairs / (repairs + counters["data_bytes_sent"]),
        "lost_percent": max(100 * report["lost"] / report["sent"] for report in reports),
        "faults": faults(case, reports),
    }


SCENARIOS: dict[Scenario, Callable[[Case, str], Figures]] = {
    "crybaby": crybaby,
    "repair-limit": repair_limit,
    "stopped": stopped,
    "bottleneck": bottleneck,
}


def main() -> None:
    request = read_request()
    case = Case(**request["case"])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(SCENARIOS[case.scenario](case, request["program"])))


if __name__ == "__main__":
    main()
