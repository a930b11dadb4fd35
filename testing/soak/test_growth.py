"""A leak is seen and fails the run; a passing peak does not."""

import mmap
import os
from typing import Any

import pytest

from .growth import ALLOWED_RISE, MIN_SAMPLES, measure
from .report import PATHS, failures


def result(gauge: str, values: list[int]) -> dict[str, Any]:
    return {
        "recoveries_s": [0.1] * len(values),
        "totals": dict.fromkeys(PATHS, 1),
        "samples": {"sub": [dict.fromkeys(ALLOWED_RISE, 0) | {gauge: value} for value in values]},
    }


def test_memory_descriptors_and_shared_files_are_measured() -> None:
    size = 16 << 20
    before = measure(os.getpid())
    file = os.memfd_create("leak")
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        for _ in range(size // mmap.PAGESIZE):
            memory.write(bytes(mmap.PAGESIZE))
        rise = {gauge: value - before[gauge] for gauge, value in measure(os.getpid()).items()}
    os.close(file)
    assert (rise["descriptors"], rise["shared-memory files"]) == (1, 1)
    assert min(rise["private KiB"], rise["resident KiB"]) > 12 << 10


@pytest.mark.parametrize("gauge", ALLOWED_RISE)
def test_steady_growth_fails_and_a_peak_does_not(gauge: str) -> None:
    step = ALLOWED_RISE[gauge] // 2
    leak = result(gauge, [step * n for n in range(9)])
    assert list(failures(leak)) == [f"sub grew from {step:,} to {7 * step:,} {gauge}"]
    assert list(failures(result(gauge, [0] * 8 + [100 * step]))) == []


def test_a_run_that_shows_too_little_fails() -> None:
    [too_short] = failures(result("descriptors", [0] * (MIN_SAMPLES - 1)))
    assert "raise --minutes" in too_short
    no_tcp = result("descriptors", [0] * MIN_SAMPLES)
    del no_tcp["totals"]["delivered_tcp"]
    assert list(failures(no_tcp)) == ["delivered_tcp is 0, so that path was not tested"]
