"""What a publisher with many topics costs to start and to keep, as seen from outside it."""

import subprocess
import time
from pathlib import Path

from ..lab import FOLLOWER, LEADER, await_line, on, start
from .result import Result, Trial

TOPICS = 100
# Tells the time and its process id, and then becomes the program.
LAUNCHER = ["bash", "-c", 'echo "launched $EPOCHREALTIME $$"; exec "$@"', "launcher"]


def processor_seconds(pid: str) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_mib(pid: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024


def run_idle(trial: Trial) -> Result:
    arguments = ["AeronIdle"]
    if trial.case.peer == "fanwire":
        arguments = ["eth0"]
        # Fanwire keeps next to nothing for a topic that nobody wants, so all of them are wanted.
        listener = start(FOLLOWER, [*trial.fanwire, "sub", "idle.**", "--interface=eth0"])
        await_line(listener, "ready")
    command = on(LEADER, "env", "LC_ALL=C", *LAUNCHER, *trial.program, *arguments, str(TOPICS))
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout is not None
    _, launched, pid = await_line(process.stdout, "launched").split()
    first = int(await_line(process.stdout, "first").split()[1]) / 1e9
    await_line(process.stdout, "idle")
    time.sleep(trial.timing.warmup)
    before = processor_seconds(pid)
    time.sleep(trial.timing.measure)
    figures = {
        "first_ms": (first - float(launched)) * 1000,
        "publisher_mib": resident_mib(pid),
        "cpu_percent": (processor_seconds(pid) - before) / trial.timing.measure * 100,
    }
    return Result(figures)
