"""One trial of `compare` or `interfaces`: one program under one load.

The leading half has one core, on host 1. The followers share the other core, on host 2 and
onwards, or on host 1 for shared memory. In an unpinned trial the kernel chooses the cores.
"""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ..build import java_harness
from ..lab import FOLLOWER, LEADER, address, await_json, await_line, core, on, set_loss, start
from ..model import Context, Figures
from ..probes import FOLLOWING_VERB, proc_field

MIB = 1 << 20
PERCENTILES = ("p50", "p99", "p999")
ON_THE_JVM = ("fanwire-java", "aeron")
TRANSPORTS = ("shm", "multicast", "unicast", "tcp")
IDLE_TOPICS = 100
# Prints the time and its process id, and then becomes the program.
LAUNCHER = ["bash", "-c", 'echo "launched $EPOCHREALTIME $$"; exec "$@"', "launcher"]


@dataclass(frozen=True)
class Trial:
    section: str
    size: int
    peer: str
    # The command: spin, thread or a transport. Aeron: files of peers/tuning, joined by +.
    # Raw UDP by the command: command. The others: see their files in peers.
    variant: str
    seconds: float
    rate: int = 0
    loss_percent: int = 0
    subscribers: int = 1
    # By default: the variant if it is a transport, shm in the sections so named, or multicast.
    transport: str = ""
    is_pinned: bool = True
    # A brief trial is one of hundreds, and has the shortest warm-up that will do.
    is_brief: bool = False

    @property
    def verb(self) -> str:
        return "ping" if self.section.endswith("ping") else "send"

    @property
    def path(self) -> str:
        """The transport that is measured."""
        usual = "shm" if self.section.startswith("shm") else "multicast"
        return self.transport or (self.variant if self.variant in TRANSPORTS else usual)

    @property
    def is_local(self) -> bool:
        return self.path == "shm"

    @property
    def is_command(self) -> bool:
        return self.peer == "fanwire" or self.variant == "command"

    @property
    def follower_hosts(self) -> list[int]:
        return [LEADER] if self.is_local else list(range(FOLLOWER, FOLLOWER + self.subscribers))

    @property
    def programs(self) -> list[str]:
        """The program that is measured, and then any that it needs beside it."""
        if (self.section, self.peer) == ("idle", "fanwire"):
            return ["fanwire-idle", "fanwire"]
        return ["fanwire" if self.is_command else self.peer]

    def timing(self, context: Context) -> tuple[float, float]:
        """Seconds of warm-up and of measurement. Java warms up longer, to be fully compiled."""
        if context.options["quick"]:
            return 0.2, 0.2
        java_warmup, warmup = (6, 1) if self.section == "paced" else (3, 0.5)
        if self.is_brief:
            java_warmup, warmup = 1, 0.2
        return java_warmup if self.peer in ON_THE_JVM else warmup, self.seconds

    def run(self, context: Context) -> Figures:
        if self.section == "idle":
            return run_idle(self, context)
        return run_fanwire(self, context) if self.is_command else run_peer(self, context)


def move_the_switch_off_the_leaders_core() -> None:
    """Otherwise the publisher is charged for the switch's copies and every receiver's stack."""
    # This mount shows the private network's own devices, and ends with the trial.
    subprocess.run(["mount", "-t", "sysfs", "sysfs", "/sys"], check=True)
    mask = f"{1 << core(FOLLOWER) % 32:x}" + ",00000000" * (core(FOLLOWER) // 32)
    for queue in Path(f"/sys/class/net/port{LEADER}/queues").glob("rx-*"):
        (queue / "rps_cpus").write_text(mask)


def give_iceoryx2_fresh_directories() -> None:
    """It keeps files there after a kill. These mounts end with the trial."""
    for directory in ("/dev/shm", "/tmp/iceoryx2"):
        Path(directory).mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", directory], check=True)


def run_fanwire(trial: Trial, context: Context) -> Figures:
    flags = ["--interface=eth0", f"--transport={trial.path}", "--json"]
    flags += ["--spin"] if trial.variant == "spin" else []
    warmup, seconds = trial.timing(context)
    load = [f"--size={trial.size}", *([f"--rate={trial.rate}"] if trial.rate else [])]
    load += [f"--warmup={warmup}s", f"--duration={seconds}s"]
    load += [f"--wait-for={trial.subscribers}"] if trial.verb == "send" else []
    load += ["--raw"] if trial.peer == "udp" else []
    if trial.loss_percent:
        set_loss(FOLLOWER, trial.loss_percent)
    if trial.section == "fanout":
        move_the_switch_off_the_leaders_core()
    command = [context.fanwire, "bench", FOLLOWING_VERB[trial.verb], *flags]
    followers = [start(FOLLOWER, command, host, trial.is_pinned) for host in trial.follower_hosts]
    for follower in followers:
        await_line(follower, "ready")
    command = [context.fanwire, "bench", trial.verb, "--remote", *flags, *load]
    report = await_json(start(LEADER, command, pin=trial.is_pinned))
    figures = {f"{p}_us": report[f"{p}_ns"] / 1000 for p in PERCENTILES if f"{p}_ns" in report}
    figures |= {fault: report[fault] for fault in ("disordered", "damaged")}
    figures["missing"] = report["lost"]
    if trial.verb == "ping":
        return figures | {"per_second": report["round_trips_per_second"]}
    return figures | {
        "per_second": report["messages_per_second"],
        "cpu_us": report["cpu_ns_per_message"] / 1000,
        "publisher_mib": report["resident_bytes_end"] / MIB,
        "subscriber_mib": report["receivers"][0]["resident_bytes_end"] / MIB,
    }


def run_peer(trial: Trial, context: Context) -> Figures:
    """Runs a program that is built on one of the harnesses in peers."""
    program, [host] = context.programs[trial.peer], trial.follower_hosts
    if trial.peer in ON_THE_JVM:
        program = java_harness(trial.peer, program, trial.variant)
    if trial.peer == "iceoryx2":
        give_iceoryx2_fresh_directories()
    warmup, seconds = trial.timing(context)
    load = ["ipc" if trial.is_local else trial.path, trial.size, trial.rate, warmup, seconds]

    def command(verb: str, own_host: int, other_host: int) -> list[str]:
        return [
            *program,
            verb,
            *map(str, load),
            address(own_host),
            address(other_host),
            trial.variant,
        ]

    follower = start(
        FOLLOWER, command(FOLLOWING_VERB[trial.verb], host, LEADER), host, trial.is_pinned
    )
    if not trial.peer.startswith("fanwire"):
        time.sleep(0.1)  # The follower does not say when it listens; the warm-up covers the rest.
    leader = start(LEADER, command(trial.verb, LEADER, host), pin=trial.is_pinned)
    await_line(leader, "warming")
    if trial.loss_percent:
        # Light loss warms the repair code; full loss on a cold JVM would leave a backlog.
        set_loss(FOLLOWER, 0.2)
        time.sleep(warmup * 0.75)
        set_loss(FOLLOWER, trial.loss_percent)
    sent = await_json(leader)
    report = sent if trial.verb == "ping" else await_json(follower)
    return {
        # The program prints 0 for a latency that it did not measure.
        **{f"{p}_us": report[f"{p}_us"] for p in PERCENTILES if report[f"{p}_us"]},
        **({"cpu_us": sent["cpu_us"]} if sent.get("cpu_us") else {}),
        "per_second": report["per_s"],
        "missing": report["lost"] if trial.verb == "ping" else sent["count"] - report["count"],
        "disordered": report["disordered"],
        "damaged": report["damaged"],
        "timed out": not report["complete"],
    }


def processor_seconds(pid: str) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def run_idle(trial: Trial, context: Context) -> Figures:
    """Measures from outside what a publisher with many topics costs to start and to keep."""
    arguments = ["AeronIdle"]
    if trial.peer == "fanwire":
        arguments = ["eth0"]
        # Fanwire keeps next to nothing for a topic with no subscriber, so every topic gets one.
        subscriber = start(FOLLOWER, [context.fanwire, "sub", "idle.**", "--interface=eth0"])
        await_line(subscriber, "ready")
    program = [*context.programs[trial.programs[0]], *arguments, str(IDLE_TOPICS)]
    command = on(LEADER, "env", "LC_ALL=C", *LAUNCHER, *program)
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout is not None
    _, launched, pid = await_line(process.stdout, "launched").split()
    first = int(await_line(process.stdout, "first").split()[1]) / 1e9
    await_line(process.stdout, "idle")
    warmup, seconds = trial.timing(context)
    time.sleep(warmup)
    before = processor_seconds(pid)
    time.sleep(seconds)
    if (resident_kib := proc_field(int(pid), "status", "VmRSS")) is None:
        sys.exit("the idle publisher exited while it was measured")
    return {
        "first_ms": (first - float(launched)) * 1000,
        "publisher_mib": resident_kib / 1024,
        "cpu_percent": (processor_seconds(pid) - before) / seconds * 100,
    }
