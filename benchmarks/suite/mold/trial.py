"""One stream from host h1 to host h2, a core each. `run_trial` runs it in a new network."""

import json
from dataclasses import asdict, dataclass

from ..lab import FOLLOWER, LEADER, await_json, await_line, read_request, run_inside, start

GROUP, SERVER = "239.1.2.3:26400", f"10.77.0.{LEADER}:26401"
WARMUP_S, MEASURE_S = 1.5, 1.0


@dataclass(frozen=True)
class Case:
    # Each message's length is drawn from this range.
    shortest: int
    longest: int
    peer: str
    # How the receiver waits for a packet: "sleep" or "spin".
    wait: str

    @property
    def size(self) -> str:
        return "-".join(map(str, sorted({self.shortest, self.longest})))

    @property
    def words(self) -> list[str]:
        return [self.size, self.peer, self.wait]


@dataclass(frozen=True)
class Result:
    per_second: float
    requests: int
    missing: int


def run_trial(case: Case, program: list[str]) -> Result | None:
    """Returns None if the trial failed; its standard error has said why."""
    fields = run_inside(__name__, 2, {"case": asdict(case), "program": program})
    return Result(**fields) if fields else None


def main() -> None:
    request = read_request()
    case = Case(**request["case"])

    def command(role: str, host: int, *more: object) -> list[str]:
        return [*request["program"], role, GROUP, f"10.77.0.{host}", SERVER, *map(str, more)]

    receiver = start(FOLLOWER, command("recv", FOLLOWER, WARMUP_S, case.wait))
    await_line(receiver, "ready")
    work = [case.shortest, case.longest, WARMUP_S + MEASURE_S]
    sender = start(LEADER, command("send", LEADER, *work))
    sent, got = await_json(sender), await_json(receiver)
    result = Result(got["per_second"], got["requests"], sent["count"] - got["count"])
    print(json.dumps(asdict(result)))


if __name__ == "__main__":
    main()
