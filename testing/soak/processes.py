"""Running commands: a publisher that is fed, and a subscriber whose output is checked."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import IO

from suite.lab import on
from suite.probes import FINISHED

from .checker import Oracle, SubscriberChecker, Violation, check
from .payload import payload
from .roles import Role

PIPE_BYTES = 1 << 18


def make_nonblocking(pipe: IO[bytes] | None) -> IO[bytes]:
    """One thread serves every pipe, so none may block."""
    assert pipe is not None
    os.set_blocking(pipe.fileno(), False)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    return pipe


class Process:
    def __init__(self, program: str, role: Role, serial: int) -> None:
        self.role, self.name = role, f"{role.name}.{serial}"
        self.errors, self.stats = Path(f"{self.name}.err"), Path(f"{self.name}.stats")
        self.expected_exits: tuple[int, ...] = ()
        with self.errors.open("w") as errors:
            self.child = subprocess.Popen(
                on(role.host, program, *role.arguments, f"--stats={self.stats}"),
                bufsize=0,
                stdin=subprocess.PIPE if role.verb == "pub" else subprocess.DEVNULL,
                stdout=subprocess.PIPE if role.verb == "sub" else subprocess.DEVNULL,
                stderr=errors,
            )

    def kill(self) -> None:
        self.expected_exits = (-signal.SIGKILL,)
        self.child.kill()

    def has_ended(self) -> bool:
        """Raises if it ended unasked, or badly."""
        if (code := self.child.poll()) is None:
            return False
        is_sound = code in self.expected_exits and "panicked" not in self.errors.read_text()
        check(is_sound, f"{self.name} exited with {code}; see {self.errors}")
        return True

    def counters(self) -> dict[str, int]:
        """The node's counters, once the process has ended. A killed process leaves none."""
        if self.child.returncode not in FINISHED:
            return {}
        counters: dict[str, int] = json.loads(self.stats.read_text())
        return counters


class Publisher(Process):
    def __init__(self, program: str, role: Role, serial: int, oracle: Oracle) -> None:
        super().__init__(program, role, serial)
        self.incarnation = oracle.begin(role.topic)
        self.input, self.unwritten = make_nonblocking(self.child.stdin), b""

    def publish(self, count: int) -> None:
        """A publisher that is held back is given nothing more."""
        if not self.unwritten:
            numbers = range(self.incarnation.published + 1, self.incarnation.published + count + 1)
            self.unwritten = "".join(
                f"{payload(self.incarnation.number, n)}\n" for n in numbers
            ).encode()
            self.incarnation.published += count

    def close(self) -> None:
        self.expected_exits, self.incarnation.is_closed = FINISHED, True

    def poll(self) -> bool:
        """Returns whether it is still running."""
        if self.unwritten:
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                self.unwritten = self.unwritten[os.write(self.input.fileno(), self.unwritten) :]
        has_ended = self.has_ended()
        if has_ended or (self.incarnation.is_closed and not self.unwritten):
            self.input.close()
        return not has_ended


class Subscriber(Process):
    def __init__(self, program: str, role: Role, serial: int, oracle: Oracle) -> None:
        super().__init__(program, role, serial)
        self.checker = SubscriberChecker(oracle, in_order="--order=arrival" not in role.options)
        self.output, self.partial_line = make_nonblocking(self.child.stdout), b""

    def close(self) -> None:
        # A process that has only just started may have no signal handler yet.
        self.expected_exits = (*FINISHED, -signal.SIGTERM)
        self.child.terminate()

    def poll(self) -> bool:
        """Returns whether it is still running."""
        has_ended = self.has_ended()
        *lines, self.partial_line = (self.partial_line + (self.output.read() or b"")).split(b"\n")
        for line in lines:
            try:
                self.checker.on_event(json.loads(line))
            except (Violation, ValueError) as error:
                raise Violation(f"{self.name}: {error}, at {line[:200]!r}") from None
        if has_ended:
            self.output.close()
        return not has_ended
