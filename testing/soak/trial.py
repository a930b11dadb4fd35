"""The run itself, inside the private network: rounds of faults, each followed by recovery."""

import contextlib
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Any

from suite.lab import read_request, run_inside

from .checker import Violation, check
from .cluster import Cluster
from .faults import Fault, draw_round
from .growth import Usage, measure
from .recovery import unended
from .roles import HOSTS, KEY_FILE, PUBLISHERS, SUBSCRIBERS

# Several times the longest timeout that recovery can depend on.
RECOVERY_TIMEOUT_S = 45
QUIET_S = 1


@dataclass(frozen=True)
class SoakOptions:
    program: str
    seconds: int
    seed: int
    rate: int
    folder: str


def run_trial(options: SoakOptions) -> dict[str, Any] | None:
    """Returns None if it failed; its standard error has said why."""
    return run_inside(
        __name__, HOSTS, asdict(options), limit_s=options.seconds + 10 * RECOVERY_TIMEOUT_S
    )


class Soak:
    def __init__(self, options: SoakOptions) -> None:
        self.options, self.began = options, time.monotonic()
        self.cluster = Cluster(options.program, options.rate)
        self.faults: Counter[str] = Counter()
        self.samples: defaultdict[str, list[Usage]] = defaultdict(list)
        self.recoveries_s: list[float] = []

    def now(self) -> float:
        return time.monotonic() - self.began

    def log(self, what: str) -> None:
        with Path("faults.log").open("a") as file:
            print(f"{self.now():7.1f} s  {what}", file=file)

    def run_until(self, moment: float) -> None:
        while self.now() < moment:
            self.cluster.tick()

    def await_none(self, complaints: Callable[[], Iterator[str]]) -> None:
        """Keeps the traffic running until `complaints` yields nothing."""
        deadline = self.now() + RECOVERY_TIMEOUT_S
        while left := list(complaints()):
            complaint = f"after {RECOVERY_TIMEOUT_S} s with no fault, {'; '.join(left)}"
            check(self.now() < deadline, complaint)
            self.cluster.tick()

    def inject(self, faults: list[Fault]) -> None:
        began = self.now()
        steps = [(fault.begin_s, "begin", fault) for fault in faults]
        steps += [(fault.end_s, "end", fault) for fault in faults]
        for offset, verb, fault in sorted(steps, key=lambda step: step[0]):
            self.run_until(began + offset)
            self.log(f"{verb} {fault}")
            (self.cluster.begin if verb == "begin" else self.cluster.end)(fault)
        self.faults.update(fault.kind for fault in faults)

    def await_flow(self) -> None:
        routes = self.cluster.routes()
        self.await_none(lambda: (f"nothing flows from {r.name}" for r in routes if not r.flows()))

    def unfinished(self) -> Iterator[str]:
        cluster = self.cluster
        for process in cluster.running:
            if process not in cluster.current.values():
                yield f"{process.name} has not exited"
        incarnations = [publisher.incarnation for publisher in cluster.publishers]
        for subscriber in cluster.subscribers:
            for stream in unended(subscriber.checker, incarnations):
                yield f"{subscriber.name} has had no end of {stream}"

    def await_recovery(self) -> None:
        """Every stream must flow again, and then lose nothing."""
        began = self.now()
        self.await_flow()
        self.recoveries_s.append(self.now() - began)
        self.log("all flows")
        routes = self.cluster.routes()
        self.run_until(self.now() + QUIET_S)
        self.await_none(self.unfinished)
        self.await_flow()
        for route, subscriber in routes.items():
            is_sound = subscriber.is_conflating or not route.has_lost()
            check(is_sound, f"loss with no fault, after {route.baseline}, from {route.name}")
        for role, process in self.cluster.current.items():
            if role.is_steady:
                self.samples[role.name].append(measure(process.child.pid))

    def finish(self) -> None:
        routes = self.cluster.routes()
        for role in PUBLISHERS:
            self.cluster.close(role)
        self.await_none(self.unfinished)
        for route, subscriber in routes.items():
            # A closing publisher waits only briefly for a passive subscriber.
            check(route.end() == "closed" or subscriber.is_passive, f"no close from {route.name}")
        for role in SUBSCRIBERS:
            self.cluster.close(role)
        self.await_none(self.unfinished)

    def run(self) -> dict[str, Any]:
        random = Random(self.options.seed)
        self.await_flow()
        while self.now() < self.options.seconds:
            self.inject(draw_round(random))
            self.await_recovery()
            rounds, recovery = len(self.recoveries_s), self.recoveries_s[-1]
            progress = f"{self.now():.0f} s: all flowed {recovery:.1f} s after round {rounds}"
            print(progress, file=sys.stderr)
        self.finish()
        return {
            "faults": self.faults,
            "recoveries_s": self.recoveries_s,
            "samples": self.samples,
            "totals": self.cluster.totals,
        }


def main() -> None:
    options = SoakOptions(**read_request())
    with contextlib.chdir(options.folder):
        subprocess.run([options.program, "keygen", KEY_FILE], stderr=subprocess.DEVNULL, check=True)
        soak = Soak(options)
        try:
            print(json.dumps(soak.run()))
        except Violation as violation:
            sys.exit(f"at {soak.now():.1f} s: {violation}")


if __name__ == "__main__":
    main()
