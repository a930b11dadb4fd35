"""One run of one case, with a key or without: `fanwire bench` between two hosts."""

import contextlib
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass

from ..lab import FOLLOWER, LEADER, core, read_request, run_inside
from ..pacing.probes import Fanwire


@dataclass(frozen=True)
class Case:
    # `stream` on wire-like links, `offload` with bundles crossing whole, or `ping`.
    work: str
    transport: str
    size: int
    keyed: bool = False

    @property
    def words(self) -> list[str]:
        """The words that select this case."""
        return [self.work, self.transport, str(self.size), *["keyed"] * self.keyed]


def run_trial(case: Case, program: str, seconds: float) -> float | None:
    """Messages a second, or the median round trip in µs. None if it failed and has said why."""
    request = {"case": asdict(case), "program": program, "seconds": seconds}
    result = run_inside(__name__, 2, request, offload=case.work == "offload")
    return None if result is None else float(result["figure"])


def measure(case: Case, program: str, seconds: float) -> float:
    flags = f"--transport={case.transport} --spin --json"
    if case.keyed:
        subprocess.run([program, "keygen", "key"], check=True, capture_output=True)
        flags += " --key-file=key"
    leading, following = ("ping", "pong") if case.work == "ping" else ("send", "recv")
    far = Fanwire(program, FOLLOWER, f"bench {following} {flags} --cpu={core(FOLLOWER)}")
    work = f"--remote --size={case.size} --warmup=300ms --duration={seconds * 1000:.0f}ms"
    near = Fanwire(program, LEADER, f"bench {leading} {flags} {work} --cpu={core(LEADER)}")
    [report] = near.json_lines()
    far.finish()
    if report["lost"] or report["disordered"] or report["damaged"]:
        sys.exit(f"messages were misdelivered: {report}")
    return float(report["p50_ns"] / 1000 if case.work == "ping" else report["messages_per_second"])


def main() -> None:
    request = read_request()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        figure = measure(Case(**request["case"]), request["program"], request["seconds"])
    print(json.dumps({"figure": figure}))


if __name__ == "__main__":
    main()
