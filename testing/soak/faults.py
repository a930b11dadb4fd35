"""Draws the faults of a round. They depend on the seed alone, never on the run's timing."""

from dataclasses import dataclass
from random import Random
from typing import Literal

from .roles import HOSTS, ROLES, Role

Kind = Literal["loss", "cut", "pause", "kill", "close"]
KINDS: tuple[Kind, ...] = ("loss", "cut", "pause", "kill", "close")

ROUND_S = 12
FAULTS_PER_ROUND = 10
# On both sides of the 5 s after which a silent node is given up.
DURATIONS_S = (0.2, 1.0, 3.0, 5.0, 8.0)
LOSS_PERCENTS = (1, 5, 20, 50)


@dataclass(frozen=True)
class Fault:
    """When a fault ends, its host is healed, or its process is resumed or restarted."""

    kind: Kind
    target: int | Role
    begin_s: float
    end_s: float
    percent: int = 0

    def __str__(self) -> str:
        target = f"h{self.target}" if isinstance(self.target, int) else self.target.name
        return f"{self.kind} {target}" + (f" {self.percent}%" if self.percent else "")


def targets(kind: Kind) -> list[int | Role]:
    if kind in ("loss", "cut"):
        return list(range(1, HOSTS + 1))
    return [role for role in ROLES if kind == "pause" or not role.is_steady]


def draw_round(random: Random) -> list[Fault]:
    """Faults overlap, but each has a host or a process of its own."""
    faults: list[Fault] = []
    for kind in random.choices(KINDS, k=FAULTS_PER_ROUND):
        taken = [fault.target for fault in faults]
        if free := [target for target in targets(kind) if target not in taken]:
            duration = random.choice(DURATIONS_S)
            begin = random.uniform(0, ROUND_S - duration)
            percent = random.choice(LOSS_PERCENTS) if kind == "loss" else 0
            faults.append(Fault(kind, random.choice(free), begin, begin + duration, percent))
    return faults
