"""One run of one case: a publisher on host 1, and its subscribers on the others."""

import contextlib
import json
import sys
import tempfile
from dataclasses import asdict, dataclass
from typing import Any

from ..lab import core, read_request, run_inside
from ..pacing.cases import Figures
from ..pacing.probes import Fanwire

SIZE = 1000
MANY = 8192

# Slow enough that no backlog's buffers count as the topics' memory.
GENTLE = f"--rate=10k --count={2 * MANY} --warmup=10ms"


@dataclass(frozen=True)
class Case:
    repair: str
    reactor: str
    topics: int

    @property
    def words(self) -> list[str]:
        """The words that select this case."""
        return [self.repair, self.reactor, str(self.topics)]


def run_trial(case: Case, program: str) -> Figures | None:
    """Returns None if the trial failed; its standard error has said why."""
    return run_inside(__name__, 3, {"case": asdict(case), "program": program})


def stream(case: Case, program: str, work: str) -> dict[str, Any]:
    flags = f"--transport=multicast --repair={case.repair} --json"
    # A region needs two members, and they share the second core, so neither may spin.
    hosts = (2, 3) if case.repair == "peers" else (2,)
    spin = "--spin" if case.reactor == "caller" else ""
    far_mode = f"--reactor={case.reactor}" if len(hosts) > 1 else spin
    receivers = [
        Fanwire(program, host, f"bench recv {flags} {far_mode} --cpu={core(2)}") for host in hosts
    ]
    send = f"bench send --remote --wait-for={len(hosts)} --size={SIZE} --topics={case.topics}"
    [report] = Fanwire(program, 1, f"{send} {flags} {spin} --cpu={core(1)} {work}").json_lines()
    for receiver in receivers:
        receiver.finish()
    if report["lost"] or report["disordered"] or report["damaged"]:
        sys.exit(f"messages were misdelivered: {report}")
    return report


def measure(case: Case, program: str) -> Figures:
    gentle = stream(case, program, GENTLE)
    return {
        "rate": stream(case, program, "--warmup=500ms --duration=1s")["messages_per_second"],
        "publisher": gentle["resident_bytes_end"],
        "subscriber": max(receiver["resident_bytes_end"] for receiver in gentle["receivers"]),
    }


def main() -> None:
    request = read_request()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(measure(Case(**request["case"]), request["program"])))


if __name__ == "__main__":
    main()
