"""Times `fanwire analyze` beside tshark on a generated capture."""

import json
import os
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ..build import execute, require
from ..model import Benchmark, Case, Column, Context, Figures, Options, Ratio, Section
from .capture import Contents, write_capture

ARGUMENTS = {"fanwire": "analyze --json", "tshark": "-n -q -z conv,tcp -r"}


def prepare(options: Options, folder: Path) -> Options:
    require("time", "time")
    capture = folder / "capture.pcap"
    contents = write_capture(capture, options["megabytes"] * 10**6)
    # The file stays in the page cache, but must not be written out while it is read.
    with capture.open("rb") as file:
        os.fsync(file.fileno())
    counts = f"{contents.packets:,} packets and {contents.connections:,} connections"
    print(f"The capture has {options['megabytes']:,} MB, {counts}.")
    return {"capture": str(capture), "contents": asdict(contents)}


def is_right(program: str, output: str, contents: Contents) -> bool:
    if program == "tshark":
        return output.count("<->") == contents.connections
    report = json.loads(output)
    return contents == Contents(
        packets=report["packets"],
        connections=len(report["tcp"]),
        payload_bytes=sum(tcp["payload_bytes"] for tcp in report["tcp"]),
        messages=sum(session["messages"] for session in report["mold"]),
    )


def measure(program: str, context: Context) -> Figures:
    capture = Path(context.options["capture"])
    command = [*context.programs[program], *ARGUMENTS[program].split()]
    # A child of this process would inherit its peak memory; a child of GNU time does not.
    usage = capture.with_name("usage")
    began = time.perf_counter()
    output = execute("time", "-f", "%M", "-o", usage, *command, capture)
    return {
        "seconds": time.perf_counter() - began,
        "peak_mb": int(usage.read_text()) * 1024 / 1e6,
        "wrong counts": not is_right(program, output, Contents(**context.options["contents"])),
    }


CASES = [
    Case([name], {"Command": f"`{name} {flags} FILE`"}, [partial(measure, name)], [name], hosts=0)
    for name, flags in ARGUMENTS.items()
]
COLUMNS: list[Column | Ratio] = [
    Column("Seconds", "seconds", with_range=True),
    Ratio("Speed against tshark", Column("", lambda f: 1 / f["seconds"]), "tshark"),
    Column("Peak memory, MB", "peak_mb"),
]
BENCHMARK = Benchmark(
    __doc__,
    "fanwire --megabytes 4000",
    [Section("Reading a capture", CASES, COLUMNS)],
    repeat=3,
    flags={"megabytes": (1000, "the capture's size")},
    prepare=prepare,
)
