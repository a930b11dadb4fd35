"""One run of one case: a publisher on host 1, and subscribers there or on hosts 2 and 3."""

import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from ..lab import on, read_request, run_inside
from ..pacing.cases import Figures
from ..pacing.probes import Fanwire

SIZE = 256
RATE = 50_000
POLL_S = 0.001


@dataclass(frozen=True)
class Case:
    scenario: str
    transport: str

    @property
    def words(self) -> list[str]:
        """The words that select this case."""
        return [self.scenario, self.transport]

    @property
    def hosts(self) -> tuple[int, int]:
        """Where its subscribers are."""
        return (1, 1) if self.transport == "shm" else (2, 3)


def run_trial(case: Case, program: str) -> Figures | None:
    """Returns None if the trial failed; its standard error has said why."""
    return run_inside(__name__, 3, {"case": asdict(case), "program": program})


def speed(case: Case, program: str) -> Figures:
    def pair(leading: str, following: str, size: int, key: str) -> float:
        flags = f"--transport={case.transport} --spin --json"
        far = Fanwire(program, case.hosts[0], f"bench {following} {flags} --cpu=1", name="far")
        work = f"--remote --size={size} --warmup=300ms --duration=700ms --cpu=0"
        [report] = Fanwire(program, 1, f"bench {leading} {flags} {work}").json_lines()
        far.finish()
        if report["lost"] or report["disordered"] or report["damaged"]:
            sys.exit(f"messages were misdelivered: {report}")
        return float(report[key])

    return {
        "round trip of 32 B, p50 µs": pair("ping", "pong", 32, "p50_ns") / 1000,
        "32 B msgs/s": pair("send", "recv", 32, "messages_per_second"),
        "1000 B msgs/s": pair("send", "recv", 1000, "messages_per_second"),
    }


def start_stream(case: Case, program: str, flags: str) -> tuple[Fanwire, Fanwire, Fanwire]:
    """Returns the publisher and two subscribers, once messages flow."""
    first, second = (
        Fanwire(program, host, "sub t --until-end", keep_output=False, name=name).ready()
        for host, name in zip(case.hosts, ("first", "second"), strict=True)
    )
    lines = subprocess.Popen(["yes", "x" * SIZE], stdout=subprocess.PIPE)
    command = f"pub t --wait-for=2 --transport={case.transport} {flags}"
    publisher = Fanwire(program, 1, command, stdin=lines.stdout)
    time.sleep(0.5)
    return publisher, first, second


def rate_of(subscriber: Fanwire, seconds: float) -> float:
    began, before = time.monotonic(), subscriber.bytes_written()
    time.sleep(seconds)
    return (subscriber.bytes_written() - before) / (SIZE + 1) / (time.monotonic() - began)


def stopped(case: Case, program: str) -> Figures:
    figures: Figures = {}
    for title, rate in ((f"at {RATE:,} a second", f"--rate={RATE}"), ("flat out", "")):
        publisher, healthy, troubled = start_stream(case, program, f"--pace=source {rate}")
        before = rate_of(healthy, 1)
        troubled.process.send_signal(signal.SIGSTOP)
        figures[f"{title}, before"] = before
        figures[f"{title}, meanwhile ÷ before"] = rate_of(healthy, 2.5) / before
        for each in (publisher, healthy, troubled):
            each.process.kill()
            each.process.wait()
    return figures


def seconds_until(process: Fanwire, words: str) -> float:
    began = time.monotonic()
    while words not in process.errors.read_text():
        time.sleep(POLL_S)
    return time.monotonic() - began


def killed(case: Case, program: str) -> Figures:
    publisher, survivor, victim = start_stream(case, program, "--pace=source --rate=1000")
    victim.process.kill()
    dropped = seconds_until(publisher, "left behind")
    publisher.process.kill()
    return {
        "s until the subscriber is dropped": dropped,
        "s until the stream ends": seconds_until(survivor, "vanished"),
    }


def deafened(case: Case, program: str) -> Figures:
    publisher, _, deaf = start_stream(case, program, f"--rate={RATE}")
    chain = "chain in { type filter hook prerouting priority 0; ip daddr 224.0.0.0/4 drop; }"
    Path("rules").write_text(f"table ip deaf {{\n{chain}\n}}\n")
    subprocess.run(on(case.hosts[1], "nft", "-f", "rules"), check=True)
    noticed = seconds_until(deaf, "does not arrive")
    time.sleep(1)
    rate = rate_of(deaf, 1)
    publisher.process.terminate()
    return {
        "s until it says so": noticed,
        "msgs/s a second later": rate,
        "lost": deaf.finish()["messages_lost"],
    }


SCENARIOS: dict[str, Callable[[Case, str], Figures]] = {
    "speed": speed,
    "stopped": stopped,
    "killed": killed,
    "deafened": deafened,
}


def main() -> None:
    request = read_request()
    case = Case(**request["case"])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(SCENARIOS[case.scenario](case, request["program"])))


if __name__ == "__main__":
    main()
