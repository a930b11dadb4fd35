"""Fanwire processes on the hosts of a trial, and ways to watch them from outside."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, Any, NoReturn

from ..lab import on

# Done, and done with loss: the trials count loss themselves.
FINISHED = (0, 3)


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
        """Waits for it to end, and returns its node's counters."""
        if self.process.wait() not in FINISHED:
            self.fail()
        counters: dict[str, int] = json.loads(self.stats.read_text())
        return counters

    def json_lines(self) -> list[dict[str, Any]]:
        self.finish()
        if not (lines := self.output.read_text().splitlines()):
            self.fail()
        return [json.loads(line) for line in lines]

    def kernel_figure(self, file: str, name: str) -> int:
        text = Path(f"/proc/{self.process.pid}/{file}").read_text()
        if not (found := re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)):
            self.process.wait()
            self.fail()
        return int(found[1])

    def resident_mib(self) -> float:
        return self.kernel_figure("status", "VmRSS") / 1024

    def peak_resident_mib(self) -> float:
        return self.kernel_figure("status", "VmHWM") / 1024

    def bytes_written(self) -> int:
        return self.kernel_figure("io", "wchar")


def packets_received(host: int) -> int:
    return int(
        subprocess.check_output(on(host, "cat", "/sys/class/net/eth0/statistics/rx_packets"))
    )


def throttle(host: int, mbit: int, queue: str) -> None:
    """Narrows the switch's port towards a host."""
    command = f"tc qdisc add dev port{host} root tbf rate {mbit}mbit burst 16kb {queue}"
    subprocess.run(command.split(), check=True)


class UnicastMeter:
    """Counts the UDP payload of the large unicast packets that leave a host."""

    IP_AND_UDP_HEADERS = 28

    def __init__(self, host: int, larger_than: int) -> None:
        # On the switch, where packets are as a wire would carry them.
        rules = f"""table netdev unicast {{
            counter seen {{}}
            chain sent {{
                type filter hook ingress device port{host} priority 0;
                ip daddr != 224.0.0.0/4 udp length > {larger_than} counter name seen
            }}
        }}
        """
        subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)

    def read(self) -> int:
        command = ["nft", "--json", "list", "counter", "netdev", "unicast", "seen"]
        counter = json.loads(subprocess.check_output(command))["nftables"][-1]["counter"]
        return int(counter["bytes"] - counter["packets"] * self.IP_AND_UDP_HEADERS)
