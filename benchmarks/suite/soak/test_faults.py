"""The storms that a seed gives."""

from random import Random

from .cast import ROLES, Role
from .faults import KINDS, STORM_S, draw_storm


def test_a_seed_gives_the_same_storm_again() -> None:
    assert draw_storm(Random(1)) == draw_storm(Random(1)) != draw_storm(Random(2))


def test_storms_have_every_fault_and_never_end_a_steady_process() -> None:
    faults = [fault for seed in range(100) for fault in draw_storm(Random(seed))]
    assert {fault.kind for fault in faults} == set(KINDS)
    assert all(0 <= fault.begin_s < fault.end_s <= STORM_S for fault in faults)
    ended: set[int | Role] = {fault.target for fault in faults if fault.kind in ("kill", "close")}
    assert ended == {role for role in ROLES if not role.is_steady}


def test_no_two_roles_share_the_name_of_their_logs() -> None:
    assert len({role.name for role in ROLES}) == len(ROLES)
