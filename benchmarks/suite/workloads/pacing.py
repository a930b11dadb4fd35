"""Measures Fanwire beside bad receivers and on bad links."""

import signal
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..lab import set_loss
from ..model import Benchmark, Case, Column, Context, Figures, Ratio, Section
from ..probes import Fanwire, Report, UnicastMeter, endless_stream, packets_received, throttle

PUBLISHER, HEALTHY, TROUBLED = 1, 2, 3
SUBSCRIBERS = (HEALTHY, TROUBLED)
SIZE = 256
RATE = 20_000
PACED_S = 3
REPAIR_LIMIT_MBIT = 2
LINK_MBIT = 100
# How tc-tbf is told the length of the bottleneck's queue.
QUEUES = {"short": "limit 30kb", "medium": "latency 5ms", "long": "latency 50ms"}
METER_INTERVAL_S = 0.025
# The default of the setting `node-timeout`.
NODE_TIMEOUT_S = 5


def stream(program: str, pace: str, load: str) -> tuple[dict[str, int], list[Report]]:
    """Runs `bench send`. Returns the sender's counters and each subscriber's report."""
    receivers = [Fanwire(program, host, "bench recv --json").ready() for host in SUBSCRIBERS]
    flags = f"--remote --wait-for=2 --pace={pace} --size={SIZE} {load}"
    counters = Fanwire(program, PUBLISHER, f"bench send {flags}").finish()
    return counters, [receiver.json_lines()[0] for receiver in receivers]


def faults(pace: str, reports: Sequence[Report]) -> Figures:
    """Loss is a fault only under the pace that waits for every subscriber."""
    total = {key: sum(each[key] for each in reports) for key in ("disordered", "damaged", "lost")}
    lost = total.pop("lost")
    return total | {"missing": lost if pace == "slowest" else 0}


def crybaby(loss: int, context: Context) -> Figures:
    set_loss(TROUBLED, loss)
    counters, reports = stream(context.fanwire, "source", f"--rate={RATE} --duration={PACED_S}s")
    healthy, troubled = reports
    # Messages share packets when the sender is late, so only the other packets compare across runs.
    packets, published = packets_received(HEALTHY), counters["messages_published"]
    return faults("source", reports) | {
        "rate": healthy["messages_per_second"],
        "p50_us": healthy["p50_ns"] / 1000,
        "p99_us": healthy["p99_ns"] / 1000,
        "lost": healthy["lost"],
        "packets_percent": 100 * packets / published,
        "other_packets_percent": 100 * (packets - counters["data_packets_sent"]) / published,
        "crybaby_percent": 100 * troubled["messages"] / troubled["sent"],
        "crybaby_p99_us": troubled["p99_ns"] / 1000,
    }


def delivered_and_lost(subscriber: Fanwire) -> tuple[int, int]:
    events = subscriber.json_lines()
    delivered = sum(event["event"] == "message" for event in events)
    losses = (event for event in events if event["event"] == "loss")
    return delivered, sum(loss["last"] - loss["first"] + 1 for loss in losses)


def repair_limit(context: Context) -> Figures:
    set_loss(TROUBLED, 40)
    # Only the crybaby asks, so repairs are unicast. A control lane's packets are smaller.
    meter = UnicastMeter(PUBLISHER, larger_than=SIZE)
    Path("input").write_text(f"{'x' * SIZE}\n" * (RATE * PACED_S))
    healthy, troubled = (
        Fanwire(context.fanwire, host, "sub t --json --until-end").ready() for host in SUBSCRIBERS
    )
    flags = f"--pace=source --rate={RATE} --repair-limit={REPAIR_LIMIT_MBIT}Mbit"
    publisher = Fanwire(context.fanwire, PUBLISHER, f"pub t --file=input --wait-for=2 {flags}")
    samples: list[tuple[float, int]] = []
    while publisher.is_running():
        if sent := meter.read():
            samples.append((time.monotonic(), sent))
        time.sleep(METER_INTERVAL_S)
    counters = publisher.finish()

    def mbit_until(end: float) -> float:
        (began, before), *_, (ended, after) = (sample for sample in samples if sample[0] <= end)
        return (after - before) * 8 / (ended - began) / 1e6

    # The publisher stays for just as long as repairs are wanted, up to the end of its linger.
    first, last = samples[0][0], samples[-1][0]
    published = counters["messages_published"]
    at_crybaby, at_healthy = delivered_and_lost(troubled), delivered_and_lost(healthy)
    return {
        "publishing_mbit": mbit_until(first + PACED_S),
        "overall_mbit": mbit_until(last),
        "wanted_s": last - first,
        "metered_percent": 100 * meter.read() / counters["repair_bytes_sent"],
        "published": published,
        "delivered": at_crybaby[0],
        "reported_lost": at_crybaby[1],
        "lost": published - at_healthy[0],
        "unaccounted": abs(published - sum(at_crybaby)) + abs(published - sum(at_healthy)),
    }


def stopped(pace: str, context: Context) -> Figures:
    flags = f"--pace={pace}"
    publisher, (healthy, troubled) = endless_stream(context.fanwire, SUBSCRIBERS, SIZE, flags)

    def watch(phase: str, seconds: float) -> Figures:
        rate = healthy.delivery_rate(SIZE, seconds)
        return {f"{phase}_rate": rate, f"{phase}_mib": publisher.memory_mib()}

    time.sleep(0.3)
    figures = watch("before", 1)
    troubled.process.send_signal(signal.SIGSTOP)
    figures |= watch("stopped", NODE_TIMEOUT_S - 0.5)
    time.sleep(1)
    figures |= watch("after", 1)
    figures["peak_mib"] = publisher.memory_mib("VmHWM")
    publisher.process.terminate()
    published, lost = publisher.finish()["messages_published"], healthy.finish()["messages_lost"]
    missing = lost if pace == "slowest" else 0
    return figures | {"lost_percent": 100 * lost / published, "missing": missing}


def bottleneck(pace: str, link: str, context: Context) -> Figures:
    """`link` is a key of QUEUES, or a share of loss such as `1%`."""
    for host in SUBSCRIBERS:
        if link in QUEUES:
            throttle(host, LINK_MBIT, QUEUES[link])
        else:
            set_loss(host, int(link.removesuffix("%")))
    counters, reports = stream(context.fanwire, pace, "--warmup=200ms --duration=1.3s")
    mbit = min(report["bytes_per_second"] for report in reports) * 8 / 1e6
    repairs = counters["repair_bytes_sent"]
    return faults(pace, reports) | {
        "mbit": mbit,
        **({"link_percent": 100 * mbit / LINK_MBIT} if link in QUEUES else {}),
        "repair_percent": 100 * repairs / (repairs + counters["data_bytes_sent"]),
        "lost_percent": max(100 * report["lost"] / report["sent"] for report in reports),
    }


def percent_over_limit(name: str, figures: Figures) -> float:
    return 100 * (figures[name] / REPAIR_LIMIT_MBIT - 1)


P50, P99 = (Column(f"{p} µs", f"{p}_us", with_range=True) for p in ("p50", "p99"))
LOST = Column("Lost, %", "lost_percent")
LINKS = {name: f"{LINK_MBIT} Mbit/s, `{queue}`" for name, queue in QUEUES.items()}
LINKS |= {f"{loss}%": f"unlimited, {loss}% loss" for loss in (0, 1, 10)}
CRYBABY = Section(
    f"A healthy subscriber beside a lossy one, at {RATE:,} msgs/s of {SIZE} B under `source`",
    [
        Case(["crybaby", "source", f"{n}%"], {"Loss at the other": f"{n}%"}, [partial(crybaby, n)])
        for n in (0, 30)
    ],
    [
        Column("Messages a second", "rate"),
        P50,
        Ratio("p50 ÷ no loss", P50, "0%"),
        P99,
        Ratio("p99 ÷ no loss", P99, "0%"),
        Column("Packets per 100 messages", "packets_percent"),
        Column("Of those, not new data", "other_packets_percent", with_range=True),
        Column("Lost, all runs", "lost", sum),
        Column("The other got, %", "crybaby_percent"),
        Column("Its p99 µs", "crybaby_p99_us"),
    ],
)
REPAIR_LIMIT = Section(
    f"A crybaby and `--repair-limit {REPAIR_LIMIT_MBIT}Mbit`",
    [Case(["repair-limit", "source", "40%"], {"Loss": "40%"}, [repair_limit])],
    [
        Column("Repair Mbit/s while publishing", "publishing_mbit", with_range=True),
        Column("% over the limit", partial(percent_over_limit, "publishing_mbit")),
        Column("With the linger", "overall_mbit", with_range=True),
        Column("% over, with the linger", partial(percent_over_limit, "overall_mbit")),
        Column("Wanted for, s", "wanted_s"),
        Column("Repairs metered, %", "metered_percent"),
        Column("Published", "published"),
        Column("Delivered", "delivered"),
        Column("Reported lost", "reported_lost"),
        Column("The healthy one lost, all runs", "lost", sum),
    ],
)
PHASES = {"before": "before", "stopped": "while stopped", "after": "at the end"}
STOPPED = Section(
    "One subscriber stopped: the publisher's memory, and the other subscriber's rate",
    [
        Case(["stopped", pace, "0%"], {"Pace": pace}, [partial(stopped, pace)])
        for pace in ("slowest", "fastest", "source")
    ],
    [
        *(Column(f"MiB {when}", f"{phase}_mib") for phase, when in PHASES.items()),
        Column("Peak MiB", "peak_mib", with_range=True),
        *(Column(f"msgs/s {when}", f"{phase}_rate") for phase, when in PHASES.items()),
        LOST,
    ],
)
BOTTLENECK = Section(
    "Flat out, through a bottleneck or with random loss",
    [
        Case(["bottleneck", p, link], {"Links": label, "Pace": p}, [partial(bottleneck, p, link)])
        for link, label in LINKS.items()
        for p in ("slowest", "fastest")
    ],
    [
        Column("Payload Mbit/s", "mbit", with_range=True),
        Column("% of the link", "link_percent"),
        Column("Repairs, % of traffic", "repair_percent", with_range=True),
        LOST,
    ],
)
BENCHMARK = Benchmark(
    __doc__, "bottleneck slowest short long", [CRYBABY, REPAIR_LIMIT, STOPPED, BOTTLENECK], repeat=3
)
