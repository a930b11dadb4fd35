"""One run of one case. `run_trial` makes a fresh host and runs this module inside it."""

import json
import subprocess
from typing import Any

from ..lab import FOLLOWER, LEADER, await_json, read_request, run_inside, start

SIZE = 256
WARMUP_S = 4
# The run ends before this, with its millionth message.
LONGEST_S = 45

# The JSON of peers/java/Samples.java.
Report = dict[str, Any]


def run_trial(program: list[str], transport: str) -> Report | None:
    """Returns None if the trial failed; its standard error has said why."""
    return run_inside(__name__, 1, {"program": program, "transport": transport})


def main() -> None:
    request = read_request()
    # Aeron keeps its buffers here. This mount is private to the network, and goes with it.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    address = f"10.77.0.{LEADER}"
    work = [request["transport"], *map(str, (SIZE, 0, WARMUP_S, LONGEST_S)), address, address, "-"]
    clock = start(FOLLOWER, [*request["program"], "clock", *work], LEADER)
    stamp = start(LEADER, [*request["program"], "stamp", *work])
    sent = await_json(stamp)
    print(json.dumps(await_json(clock) | {"sent": sent["count"]}))


if __name__ == "__main__":
    main()
