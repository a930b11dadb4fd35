"""The rounds that a seed gives."""

from random import Random

from .faults import KINDS, ROUND_S, draw_round
from .roles import ROLES, Role


def test_a_seed_gives_the_same_round_again() -> None:
    assert draw_round(Random(1)) == draw_round(Random(1)) != draw_round(Random(2))


def test_rounds_have_every_fault_and_never_end_a_steady_process() -> None:
    faults = [fault for seed in range(100) for fault in draw_round(Random(seed))]
    assert {fault.kind for fault in faults} == set(KINDS)
    assert all(0 <= fault.begin_s < fault.end_s <= ROUND_S for fault in faults)
    ended: set[int | Role] = {fault.target for fault in faults if fault.kind in ("kill", "close")}
    assert ended == {role for role in ROLES if not role.is_steady}


def test_no_two_roles_share_the_name_of_their_logs() -> None:
    assert len({role.name for role in ROLES}) == len(ROLES)
