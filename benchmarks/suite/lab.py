"""A fresh private network for each trial. Every process started in it ends with it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

from .build import NETLAB, SetupError, execute, require

TIME_LIMIT_S = 60
# The two halves of a measurement. Each number is also that half's usual host, and picks its core.
LEADER, FOLLOWER = 1, 2


def check_host() -> None:
    for tool, package in {"ip": "iproute2", "ethtool": "ethtool", "nft": "nftables"}.items():
        require(tool, package)
    try:
        execute(NETLAB, "hosts", "2", "true")
    except SetupError as error:
        raise SetupError("cannot make network namespaces; run this as root") from error


def run_inside(
    module: str, hosts: int, request: object, offload: bool = False, limit_s: int = TIME_LIMIT_S
) -> dict[str, Any] | None:
    """Returns the JSON that the module printed, or None if it failed and has said why."""
    environment = {
        # Settings left in the caller's environment would change what is measured.
        **{k: v for k, v in os.environ.items() if not k.startswith("FANWIRE_")},
        "NETLAB_OFFLOAD": str(int(offload)),
    }
    inner = [sys.executable, "-m", module, json.dumps(request)]
    done = subprocess.run(
        [str(NETLAB), "hosts", str(hosts), "timeout", "--verbose", str(limit_s), *inner],
        cwd=Path(__file__).parents[1],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    return json.loads(done.stdout) if done.returncode == 0 else None


def read_request() -> dict[str, Any]:
    """What `run_inside` passed to this process."""
    if b"netlab" not in Path("/proc/1/cmdline").read_bytes():
        sys.exit("a trial runs only inside scripts/netlab; use a command in benchmarks/")
    request: dict[str, Any] = json.loads(sys.argv[1])
    return request


def on(host: int, *command: str) -> list[str]:
    return [str(NETLAB), "on", f"h{host}", *command]


def core(half: int) -> int:
    if len(cores := sorted(os.sched_getaffinity(0))) < FOLLOWER:
        sys.exit("each half needs a core of its own; run this where two are available")
    return cores[half - 1]


def pinned(half: int, *command: str) -> list[str]:
    return ["taskset", "-c", str(core(half)), *command]


def address(host: int) -> str:
    return f"10.77.0.{host}"


def start(half: int, command: list[str], host: int | None = None, pin: bool = True) -> IO[str]:
    """By default runs on the half's core and host. Returns output and errors together."""
    process = subprocess.Popen(
        on(host or half, *(pinned(half, *command) if pin else command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.stdout is not None
    return process.stdout


def set_loss(host: int, percent: float) -> None:
    subprocess.run([str(NETLAB), "loss", f"h{host}", str(percent)], check=True)


def await_line(output: IO[str], prefix: str) -> str:
    skipped = []
    for line in output:
        if line.startswith(prefix):
            return line
        skipped.append(line)
    sys.exit(f"a program ended before it printed {prefix!r}:\n{''.join(skipped)}")


def await_json(output: IO[str]) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(await_line(output, "{"))
    return result
