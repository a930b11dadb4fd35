"""Each language's examples meet every other's, and their own. Run by `scripts/test-examples`."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path

import pytest

# It has a folder for each language, with the programs publish, subscribe and cache.
PROGRAMS = Path(os.environ["EXAMPLE_PROGRAMS"])
LANGUAGES = os.environ["EXAMPLE_LANGUAGES"].split()
PAIRS = list(product(LANGUAGES, repeat=2))
PATIENCE = 60

domains = count(1)


@pytest.fixture(autouse=True)
def private_domain(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in [name for name in os.environ if name.startswith("FANWIRE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("FANWIRE_DOMAIN", str(next(domains)))
    monkeypatch.setenv("FANWIRE_NODE_TIMEOUT", f"{PATIENCE}s")
    # Java reads its arguments in the locale's encoding.
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


def command(language: str, program: str, *arguments: str) -> list[str]:
    return ["timeout", str(PATIENCE), str(PROGRAMS / language / program), *arguments]


def run(language: str, program: str, *arguments: str) -> list[str]:
    return subprocess.check_output(command(language, program, *arguments)).decode().splitlines()


@contextmanager
def listening(language: str, program: str, *arguments: str) -> Iterator[list[str]]:
    """The block starts when the program is ready. After it, the list has what that printed."""
    printed: list[str] = []
    pipe = subprocess.PIPE
    with subprocess.Popen(command(language, program, *arguments), stdout=pipe, stderr=pipe) as it:
        try:
            assert it.stderr and b"ready\n" in it.stderr, "it ended before it was ready"
            yield printed
            output, errors = it.communicate()
            assert it.returncode == 0, errors.decode()
            printed += output.decode().splitlines()
        finally:
            it.terminate()


@pytest.mark.parametrize(("publisher", "subscriber"), PAIRS)
def test_messages_arrive(publisher: str, subscriber: str) -> None:
    messages = ["323.87", "", "two words", "naïve € 𝄞", "x" * 20_000]
    with listening(subscriber, "subscribe", "prices.**", str(len(messages))) as received:
        run(publisher, "publish", "prices.XNAS.é", *messages)
    assert received == [f"prices.XNAS.é {message}" for message in messages]


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_the_cache_is_shared(first: str, second: str) -> None:
    expected = ["a=1", "b=x=y", "c=", "é=€"]
    with listening(first, "cache", "settings", "é=€", "a=1", "4") as at_first:
        assert run(second, "cache", "settings", "c=", "b=x=y", "4") == expected
    assert at_first == expected


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_subscriber_says_that_its_publisher_vanished(language: str) -> None:
    stay = "import fanwire; p = fanwire.Node().publisher('t'); p.wait_for_subscribers(); "
    stay += "p.publish('x'); input()"
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([sys.executable, "-c", stay], stdin=pipe) as publisher,
        subprocess.Popen(command(language, "subscribe", "t", "2"), stdout=pipe, stderr=pipe) as it,
    ):
        first = it.stdout and it.stdout.readline()
        publisher.kill()
        _, errors = it.communicate()
    assert (first, it.returncode) == (b"t x\n", 1) and b"vanished" in errors
