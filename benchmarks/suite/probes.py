"""Fanwire processes on the hosts of a trial, and ways to watch them from outside."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, Literal, NoReturn

from .build import require
from .lab import FOLLOWER, LEADER, core, on

# The exit codes for done, and for done with loss: the trials count loss themselves.
FINISHED = (0, 3)
FOLLOWING_VERB = {"ping": "pong", "send": "recv"}

# The JSON that a program printed.
Report = dict[str, Any]


class Fanwire:
    """One command on one host. It writes to files, so that no unread pipe can block it."""

    def __init__(
        self,
        program: str,
        host: int,
        arguments: str,
        *,
        stdin: IO[bytes] | None = None,
        keep_output: bool = True,
        name: str = "",
    ) -> None:
        self.arguments = arguments
        name = name or f"h{host}"
        self.output = Path(f"{name}.out" if keep_output else "/dev/null")
        self.errors, self.stats = Path(f"{name}.err"), Path(f"{name}.stats")
        command = on(host, program, *arguments.split(), "--interface=eth0", f"--stats={self.stats}")
        with self.output.open("w") as output, self.errors.open("w") as errors:
            self.process = subprocess.Popen(command, stdin=stdin, stdout=output, stderr=errors)

    def is_running(self) -> bool:
        return self.process.poll() is None

    def fail(self) -> NoReturn:
        code = self.process.returncode
        sys.exit(f"`fanwire {self.arguments}` exited with {code}:\n{self.errors.read_text()}")

    def ready(self) -> "Fanwire":
        while "ready" not in self.errors.read_text().splitlines():
            if not self.is_running():
                self.fail()
            time.sleep(0.01)
        return self

    def finish(self) -> dict[str, int]:
        """Waits for the command to end, and returns its node's counters."""
        if self.process.wait() not in FINISHED:
            self.fail()
        counters: dict[str, int] = json.loads(self.stats.read_text())
        return counters

    def json_lines(self) -> list[Report]:
        self.finish()
        if not (lines := self.output.read_text().splitlines()):
            self.fail()
        return [json.loads(line) for line in lines]

    def delivery_rate(self, size: int, seconds: float) -> float:
        """Watches a subscriber print lines of `size` bytes, and returns the lines a second."""
        began, before = time.monotonic(), self.proc_field("io", "wchar")
        time.sleep(seconds)
        return (self.proc_field("io", "wchar") - before) / (size + 1) / (time.monotonic() - began)

    def memory_mib(self, field: str = "VmRSS") -> float:
        return self.proc_field("status", field) / 1024

    def proc_field(self, file: str, name: str) -> int:
        if (value := proc_field(self.process.pid, file, name)) is None:
            self.process.wait()
            self.fail()
        return value


def proc_field(pid: int, file: str, name: str) -> int | None:
    """A number from a file of /proc. A process that has exited has none for its memory."""
    found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    return int(found[1]) if found else None


def endless_stream(
    program: str, hosts: Sequence[int], size: int, flags: str
) -> tuple[Fanwire, list[Fanwire]]:
    """Starts a subscriber on each of `hosts`, and on host 1 a publisher whose input never ends."""
    subscribers = [
        Fanwire(program, host, "sub t --until-end", keep_output=False, name=f"sub{n}").ready()
        for n, host in enumerate(hosts)
    ]
    lines = subprocess.Popen(["yes", "x" * size], stdout=subprocess.PIPE)
    command = f"pub t --wait-for={len(hosts)} {flags}"
    return Fanwire(program, LEADER, command, stdin=lines.stdout), subscribers


def bench(
    program: str,
    verb: Literal["ping", "send"],
    leader_flags: str,
    follower_flags: str,
    hosts: Sequence[int] = (FOLLOWER,),
) -> Report:
    """Runs both halves of `fanwire bench`, a core each. Exits if a message is misdelivered."""
    following = f"bench {FOLLOWING_VERB[verb]} --json --cpu={core(FOLLOWER)} {follower_flags}"
    followers = [Fanwire(program, host, following, name=f"follower{host}") for host in hosts]
    leading = f"bench {verb} --json --remote --cpu={core(LEADER)} {leader_flags}"
    [report] = Fanwire(program, LEADER, leading).json_lines()
    for follower in followers:
        follower.finish()
    if report["lost"] or report["disordered"] or report["damaged"]:
        sys.exit(f"messages were misdelivered: {report}")
    return report


def headline(report: Report) -> float:
    """The median round trip of `bench ping` in µs, or the messages a second of `bench send`."""
    is_ping = "round_trips" in report
    return float(report["p50_ns"] / 1000 if is_ping else report["messages_per_second"])


def packets_received(host: int) -> int:
    return int(
        subprocess.check_output(on(host, "cat", "/sys/class/net/eth0/statistics/rx_packets"))
    )


def throttle(host: int, mbit: int, queue: str) -> None:
    """Narrows the switch's port towards a host."""
    require("tc", "iproute2")
    command = f"tc qdisc add dev port{host} root tbf rate {mbit}mbit burst 16kb {queue}"
    subprocess.run(command.split(), check=True)


class UnicastMeter:
    """Counts the UDP payload of the large unicast data packets that leave a host."""

    IP_AND_UDP_HEADERS = 28
    # The packet's kind, the fourth byte behind the UDP header, is Data: MTU probes are large too.
    IS_DATA = "@th,88,8 1"

    def __init__(self, host: int, larger_than: int) -> None:
        # On the switch, where packets are as a wire would carry them.
        rules = f"""table netdev unicast {{
            counter seen {{}}
            chain sent {{
                type filter hook ingress device port{host} priority 0;
                ip daddr != 224.0.0.0/4 udp length > {larger_than} {self.IS_DATA} counter name seen
            }}
        }}
        """
        subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)

    def read(self) -> int:
        command = ["nft", "--json", "list", "counter", "netdev", "unicast", "seen"]
        counter = json.loads(subprocess.check_output(command))["nftables"][-1]["counter"]
        return int(counter["bytes"] - counter["packets"] * self.IP_AND_UDP_HEADERS)
