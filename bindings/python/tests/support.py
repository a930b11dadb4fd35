"""What the tests share. They open sockets, so run them by `scripts/test-python`."""

import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

import fanwire

T = TypeVar("T")

# Only a failing test waits this long.
TIMEOUT = 60


def publisher_with(subscribers: int, node: fanwire.Node, topic: str) -> fanwire.Publisher:
    publisher = node.publisher(topic)
    publisher.wait_for_subscribers(subscribers, TIMEOUT)
    return publisher


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.002)


def fill_until_held_back(publisher: fanwire.Publisher) -> int:
    """With a subscriber that does not read. Returns how many messages were published."""
    count = 0
    while True:
        try:
            publisher.publish(bytes(10_000), timeout=0.3)
        except fanwire.TimedOutError:
            return count
        count += 1


def in_thread(call: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


@contextmanager
def script(source: str) -> Iterator[subprocess.Popen[str]]:
    """Runs in a new interpreter, which is killed if it outlives the block."""
    command = [sys.executable, "-u", "-c", "import fanwire\n" + textwrap.dedent(source)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def next_line(process: subprocess.Popen[str]) -> str:
    assert process.stdout and process.stderr
    line: str = process.stdout.readline()
    assert line, process.stderr.read()
    return line.rstrip("\n")


def run_script(source: str) -> tuple[str, str]:
    """Returns the output and the errors of a script that must succeed."""
    with script(source) as process:
        output, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, errors
    return output, errors
