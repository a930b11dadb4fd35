"""One stream between two processes of one fresh host."""

import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from ..build import OUT, PEERS
from ..lab import FOLLOWER, LEADER, core, read_request, run_inside

STREAM = PEERS / "python" / "stream.py"
C_SENDER = OUT / "zmq_push"
# An abstract name, which is private to the trial's network.
ENDPOINT = "ipc://@stream"


@dataclass(frozen=True)
class Case:
    sender: str
    cores: str
    library: str
    way: str

    @property
    def words(self) -> list[str]:
        return [self.sender, self.cores, self.library, self.way]


def run_trial(case: Case, python: Path, seconds: float) -> float | None:
    """Messages a second, or None if the trial failed and has said why."""
    request = {"case": asdict(case), "python": str(python), "seconds": seconds}
    result = run_inside("suite.pyzmq.trial", 1, request)
    return None if result is None else float(result["per_second"])


def main() -> None:
    request = read_request()
    case, stream = Case(**request["case"]), [request["python"], str(STREAM)]

    def placed(half: int, *command: str) -> list[str]:
        return [*(["taskset", "-c", str(core(half))] if case.cores == "pinned" else []), *command]

    sender = [*stream, "send", f"{case.library}-{case.sender}"]
    if (case.library, case.sender) == ("pyzmq", "bulk"):
        sender = [str(C_SENDER)]
    receiver = [*stream, "receive", f"{case.library}-{case.way}", ENDPOINT, str(request["seconds"])]
    with subprocess.Popen(placed(LEADER, *sender, ENDPOINT)) as sending:
        try:
            subprocess.run(placed(FOLLOWER, *receiver), check=True)
        finally:
            sending.kill()


if __name__ == "__main__":
    main()
