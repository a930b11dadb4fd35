"""Measures each transport, at speed and under faults."""

import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from ..lab import on
from ..model import Benchmark, Case, Column, Context, Figures, Section
from ..probes import Fanwire, bench, endless_stream, headline

SIZE = 256
RATE = 50_000
POLL_S = 0.001
TRANSPORTS = ("shm", "multicast", "unicast", "tcp")


def subscriber_hosts(transport: str) -> tuple[int, int]:
    return (1, 1) if transport == "shm" else (2, 3)


def start_stream(transport: str, flags: str, context: Context) -> tuple[Fanwire, list[Fanwire]]:
    """Returns a publisher and two subscribers, once messages flow."""
    flags = f"--transport={transport} {flags}"
    processes = endless_stream(context.fanwire, subscriber_hosts(transport), SIZE, flags)
    time.sleep(0.5)
    return processes


def seconds_until_it_says(process: Fanwire, words: str) -> float:
    began = time.monotonic()
    while words not in process.errors.read_text():
        time.sleep(POLL_S)
    return time.monotonic() - began


def speed(transport: str, context: Context) -> Figures:
    def run(verb: Literal["ping", "send"], size: int) -> float:
        flags, hosts = f"--transport={transport} --spin", subscriber_hosts(transport)[:1]
        load = f"--size={size} --warmup=300ms --duration=700ms"
        return headline(bench(context.fanwire, verb, f"{flags} {load}", flags, hosts))

    return {"ping": run("ping", 32), "small": run("send", 32), "large": run("send", 1000)}


def stopped(transport: str, context: Context) -> Figures:
    figures: Figures = {}
    for load, rate in (("paced", f"--rate={RATE}"), ("flat", "")):
        publisher, (healthy, victim) = start_stream(transport, f"--pace=source {rate}", context)
        figures[load] = healthy.delivery_rate(SIZE, 1)
        victim.process.send_signal(signal.SIGSTOP)
        figures[f"{load}_ratio"] = healthy.delivery_rate(SIZE, 2.5) / figures[load]
        for each in (publisher, healthy, victim):
            each.process.kill()
            each.process.wait()
    return figures


def killed(transport: str, context: Context) -> Figures:
    publisher, (survivor, victim) = start_stream(transport, "--pace=source --rate=1000", context)
    victim.process.kill()
    dropped = seconds_until_it_says(publisher, "left behind")
    publisher.process.kill()
    return {"dropped_s": dropped, "ended_s": seconds_until_it_says(survivor, "vanished")}


def multicast_down(transport: str, context: Context) -> Figures:
    publisher, (_, victim) = start_stream(transport, f"--rate={RATE}", context)
    chain = "chain in { type filter hook prerouting priority 0; ip daddr 224.0.0.0/4 drop; }"
    Path("rules").write_text(f"table ip no_multicast {{\n{chain}\n}}\n")
    subprocess.run(on(subscriber_hosts(transport)[1], "nft", "-f", "rules"), check=True)
    noticed = seconds_until_it_says(victim, "does not arrive")
    time.sleep(1)
    rate = victim.delivery_rate(SIZE, 1)
    publisher.process.terminate()
    return {"noticed_s": noticed, "rate": rate, "missing": victim.finish()["messages_lost"]}


def section(
    word: str,
    title: str,
    measure: Callable[[str, Context], Figures],
    transports: Sequence[str] = TRANSPORTS,
    **titles: str,
) -> Section:
    cases = [Case([word, t], {"Transport": t}, [partial(measure, t)]) for t in transports]
    return Section(
        title, cases, [Column(text, key, with_range=True) for key, text in titles.items()]
    )


SECTIONS = [
    section(
        "speed",
        "Spinning, with one core a process",
        speed,
        ping="Round trip of 32 B, p50 µs",
        small="32 B msgs/s",
        large="1000 B msgs/s",
    ),
    section(
        "stopped",
        f"Messages of {SIZE} B under `source`, at one subscriber while another is stopped",
        stopped,
        paced=f"At {RATE:,} a second, before",
        paced_ratio=f"At {RATE:,} a second, meanwhile ÷ before",
        flat="Flat out, before",
        flat_ratio="Flat out, meanwhile ÷ before",
    ),
    section(
        "killed",
        "After `kill -9` of the other side",
        killed,
        dropped_s="Seconds until the subscriber is dropped",
        ended_s="Seconds until the stream ends",
    ),
    section(
        "deafened",
        f"Multicast stops at one subscriber, at {RATE:,} messages a second",
        multicast_down,
        ("auto", "multicast"),
        noticed_s="Seconds until it says so",
        rate="Messages a second, a second later",
        missing="Lost",
    ),
]
BENCHMARK = Benchmark(__doc__, "speed shm tcp --repeat 9", SECTIONS)
