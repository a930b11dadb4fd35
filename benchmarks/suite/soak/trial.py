"""The run itself, inside the private network: storms of faults, each followed by a calm."""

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

from ..lab import read_request, run_inside
from .cast import HOSTS, KEY_FILE, PUBLISHERS, SUBSCRIBERS
from .cluster import Cluster
from .faults import Fault, draw_storm
from .growth import Usage, measure
from .promise import Violation, demand
from .recovery import unended

# Several times the longest timeout that recovery can depend on.
PATIENCE_S = 45
QUIET_S = 1


@dataclass(frozen=True)
class Plan:
    program: str
    seconds: int
    seed: int
    rate: int
    folder: str


def run_trial(plan: Plan) -> dict[str, Any] | None:
    """Returns None if it failed; its standard error has said why."""
    return run_inside(__name__, HOSTS, asdict(plan), limit_s=plan.seconds + 10 * PATIENCE_S)


class Soak:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.began = plan, time.monotonic()
        self.cluster = Cluster(plan.program, plan.rate)
        self.faults: Counter[str] = Counter()
        self.samples: defaultdict[str, list[Usage]] = defaultdict(list)
        self.recoveries_s: list[float] = []

    def now(self) -> float:
        return time.monotonic() - self.began

    def note(self, what: str) -> None:
        with Path("faults.log").open("a") as log:
            print(f"{self.now():7.1f} s  {what}", file=log)

    def run_until(self, moment: float) -> None:
        while self.now() < moment:
            self.cluster.tick()

    def await_none(self, complaints: Callable[[], Iterator[str]]) -> None:
        deadline = self.now() + PATIENCE_S
        while left := list(complaints()):
            demand(self.now() < deadline, f"after {PATIENCE_S} s with no fault, " + "; ".join(left))
            self.cluster.tick()

    def storm(self, faults: list[Fault]) -> None:
        began = self.now()
        steps = [(fault.begin_s, "begin", fault) for fault in faults]
        steps += [(fault.end_s, "end", fault) for fault in faults]
        for offset, verb, fault in sorted(steps, key=lambda step: step[0]):
            self.run_until(began + offset)
            self.note(f"{verb} {fault}")
            (self.cluster.begin if verb == "begin" else self.cluster.end)(fault)
        self.faults.update(fault.kind for fault in faults)

    def await_flow(self) -> None:
        routes = self.cluster.routes()
        self.await_none(lambda: (f"nothing flows from {r.name}" for r in routes if not r.flows()))

    def leftovers(self) -> Iterator[str]:
        cluster = self.cluster
        for process in cluster.running:
            if process not in cluster.current.values():
                yield f"{process.name} has not exited"
        lives = [publisher.life for publisher in cluster.publishers]
        for subscriber in cluster.subscribers:
            for stream in unended(subscriber.account, lives):
                yield f"{subscriber.name} has had no end of {stream}"

    def calm(self) -> None:
        """Every stream must flow again, and then lose nothing."""
        began = self.now()
        self.await_flow()
        self.recoveries_s.append(self.now() - began)
        self.note("all flows")
        routes = self.cluster.routes()
        self.run_until(self.now() + QUIET_S)
        self.await_none(self.leftovers)
        self.await_flow()
        for route, subscriber in routes.items():
            is_sound = subscriber.is_conflating or not route.has_lost()
            demand(is_sound, f"loss with no fault, after {route.mark}, from {route.name}")
        for role, process in self.cluster.current.items():
            if role.is_steady:
                self.samples[role.name].append(measure(process.child.pid))

    def finish(self) -> None:
        routes = self.cluster.routes()
        for role in PUBLISHERS:
            self.cluster.close(role)
        self.await_none(self.leftovers)
        for route, subscriber in routes.items():
            # A closing publisher waits only briefly for a passive subscriber.
            demand(route.end() == "closed" or subscriber.is_passive, f"no close from {route.name}")
        for role in SUBSCRIBERS:
            self.cluster.close(role)
        self.await_none(self.leftovers)

    def run(self) -> dict[str, Any]:
        random = Random(self.plan.seed)
        self.await_flow()
        while self.now() < self.plan.seconds:
            self.storm(draw_storm(random))
            self.calm()
            storms, recovery = len(self.recoveries_s), self.recoveries_s[-1]
            progress = f"{self.now():.0f} s: all flowed {recovery:.1f} s after storm {storms}"
            print(progress, file=sys.stderr)
        self.finish()
        return {
            "faults": self.faults,
            "recoveries_s": self.recoveries_s,
            "samples": self.samples,
            "totals": self.cluster.totals,
        }


def main() -> None:
    plan = Plan(**read_request())
    with contextlib.chdir(plan.folder):
        subprocess.run([plan.program, "keygen", KEY_FILE], stderr=subprocess.DEVNULL, check=True)
        soak = Soak(plan)
        try:
            print(json.dumps(soak.run()))
        except Violation as violation:
            sys.exit(f"at {soak.now():.1f} s: {violation}")


if __name__ == "__main__":
    main()
