import itertools
import os
from collections.abc import Iterator

import pytest

import fanwire

_domains = itertools.count(os.getpid() % 4096 << 20)


@pytest.fixture(autouse=True)
def private_domain(monkeypatch: pytest.MonkeyPatch) -> None:
    """Every node of a test, in its scripts too, has time-outs that a busy machine cannot reach."""
    for name in [name for name in os.environ if name.startswith("FANWIRE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FANWIRE_DOMAIN", str(next(_domains)))
    monkeypatch.setenv("FANWIRE_NODE_TIMEOUT", "1h")
    monkeypatch.setenv("FANWIRE_LINGER", "1h")
    monkeypatch.setenv("FANWIRE_MAX_STALL", "never")


def _open() -> Iterator[fanwire.Node]:
    node = fanwire.Node()
    yield node
    node.close(0)


@pytest.fixture
def node(private_domain: None) -> Iterator[fanwire.Node]:
    yield from _open()


@pytest.fixture
def peer(private_domain: None) -> Iterator[fanwire.Node]:
    yield from _open()
