"""Compares how fast Python receives 32 B messages by Fanwire and by pyzmq over ipc://."""

import json
import subprocess
from functools import partial
from pathlib import Path

from ..build import OUT, PEERS, build_python, execute, require
from ..lab import FOLLOWER, LEADER, pinned
from ..model import Benchmark, Case, Column, Context, Figures, Goal, Options, Ratio, Section

C_SENDER = OUT / "zmq_push"
# An abstract name, which is private to the trial's network.
ENDPOINT = "ipc://@stream"
RECEIVERS = {
    ("fanwire", "loop"): "Fanwire, `for`",
    ("fanwire", "batch"): "Fanwire, `recv_batch`",
    ("fanwire", "asyncio"): "Fanwire, `recv_async`",
    ("pyzmq", "loop"): "pyzmq, `recv`",
    ("pyzmq", "into"): "pyzmq, `recv_into`",
    ("pyzmq", "asyncio"): "pyzmq, `zmq.asyncio`",
}


def prepare(options: Options, _folder: Path) -> Options:
    """Builds the C sender, and a Python that has both libraries."""
    require("gcc", "gcc")
    execute("gcc", "-O2", "-o", C_SENDER, PEERS / "c" / "zmq_push.c", "-lzmq")
    python = build_python(options["debug"])
    if options["debug"]:
        print("This is a debug build, so its figures mean nothing.")
    return {"python": str(python)}


def measure(sender: str, cores: str, library: str, receiver: str, context: Context) -> Figures:
    stream = [context.options["python"], str(PEERS / "python" / "stream.py")]
    is_from_c = (library, sender) == ("pyzmq", "bulk")
    send = [*([str(C_SENDER)] if is_from_c else [*stream, "send", f"{library}-{sender}"]), ENDPOINT]
    seconds = str(context.options["seconds"])
    receive = [*stream, "receive", f"{library}-{receiver}", ENDPOINT, seconds]
    if cores == "pinned":
        send, receive = pinned(LEADER, *send), pinned(FOLLOWER, *receive)
    with subprocess.Popen(send) as sending:
        try:
            return {"rate": json.loads(subprocess.check_output(receive))["per_second"]}
        finally:
            sending.kill()


CASES = [
    Case(
        [sender, cores, library, receiver],
        {"Sender": sender, "Cores": cores, "Receiver": label},
        [partial(measure, sender, cores, library, receiver)],
        programs=[],
        hosts=1,
    )
    for sender in ("bulk", "each")
    for cores in ("pinned", "free")
    for (library, receiver), label in RECEIVERS.items()
    if receiver != "asyncio" or (sender, cores) == ("bulk", "pinned")
]
RATE = Column("Messages a second", "rate", with_range=True, higher_is_better=True)
AGAINST_BEST = Ratio("÷ pyzmq's best of all", RATE, "pyzmq")
SECTION = Section(
    "Python receives 32 B messages",
    CASES,
    [RATE, Ratio("÷ pyzmq's best with this sender", RATE, "pyzmq", same=["Sender"]), AGAINST_BEST],
    [Goal("bulk fanwire loop", AGAINST_BEST, "at least", 2)],
)
BENCHMARK = Benchmark(
    __doc__,
    "bulk loop --repeat 9",
    [SECTION],
    flags={"seconds": (1.5, "the length of a run"), "debug": (False, "use a debug build")},
    prepare=prepare,
)
