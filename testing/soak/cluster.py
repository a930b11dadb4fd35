"""The running processes, the traffic through them, and the faults done to them."""

import signal
import subprocess
import time
from collections import Counter

from suite.build import NETLAB
from suite.lab import set_loss

from .checker import Oracle
from .faults import Fault
from .processes import Publisher, Subscriber
from .recovery import Route
from .roles import ROLES, Role, reaches

TICK_S = 0.1


class Cluster:
    def __init__(self, program: str, rate: int) -> None:
        self.program, self.batch = program, max(1, round(rate * TICK_S))
        self.oracle = Oracle()
        self.starts: Counter[Role] = Counter()
        # The processes that have not been told to end.
        self.current: dict[Role, Publisher | Subscriber] = {}
        # The processes that have not ended, whether or not they were told to.
        self.running: list[Publisher | Subscriber] = []
        # The summed counters of the processes that have ended.
        self.totals: Counter[str] = Counter()
        self.next_tick = time.monotonic()
        for role in ROLES:
            self.start(role)

    @property
    def publishers(self) -> list[Publisher]:
        return [each for each in self.current.values() if isinstance(each, Publisher)]

    @property
    def subscribers(self) -> list[Subscriber]:
        return [each for each in self.current.values() if isinstance(each, Subscriber)]

    def routes(self) -> dict[Route, Role]:
        """Every route among the current processes, with its subscriber's role."""
        return {
            Route(
                f"{pub.name} to {sub.name}", pub.incarnation, sub.checker, pub.incarnation.published
            ): sub.role
            for pub in self.publishers
            for sub in self.subscribers
            if reaches(pub.role, sub.role)
        }

    def start(self, role: Role) -> None:
        self.starts[role] += 1
        kind = Publisher if role.verb == "pub" else Subscriber
        self.current[role] = kind(self.program, role, self.starts[role], self.oracle)
        self.running.append(self.current[role])

    def close(self, role: Role) -> None:
        self.current.pop(role).close()

    def tick(self) -> None:
        """Publishes a batch everywhere, and checks all that has arrived."""
        time.sleep(max(0, self.next_tick - time.monotonic()))
        self.next_tick = time.monotonic() + TICK_S
        for publisher in self.publishers:
            publisher.publish(self.batch)
        for process in [each for each in self.running if not each.poll()]:
            self.running.remove(process)
            self.totals.update(process.counters())
            if isinstance(process, Subscriber):
                seen = process.checker
                self.totals.update(checked=seen.delivered, lost=seen.lost, closes=seen.closed_ends)

    def begin(self, fault: Fault) -> None:
        match fault.kind, fault.target:
            case "loss", int(host):
                set_loss(host, fault.percent)
            case "cut", int(host):
                subprocess.run([NETLAB, "cut", f"h{host}"], check=True)
            case "pause", Role() as role:
                self.current[role].child.send_signal(signal.SIGSTOP)
            case "kill", Role() as role:
                self.current.pop(role).kill()
            case "close", Role() as role:
                self.close(role)

    def end(self, fault: Fault) -> None:
        if isinstance(fault.target, int):
            subprocess.run([NETLAB, "heal", f"h{fault.target}"], check=True)
        elif fault.kind == "pause":
            self.current[fault.target].child.send_signal(signal.SIGCONT)
        else:
            self.start(fault.target)
