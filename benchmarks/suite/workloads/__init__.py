"""The benchmarks, by the name of their command. To add one, also link that name to `run`."""

from . import (
    analyze,
    audiences,
    compare,
    encryption,
    interfaces,
    mold,
    one_way,
    pacing,
    pyzmq,
    topics,
    transports,
)

BENCHMARKS = {
    "run": compare.BENCHMARK,
    "analyze": analyze.BENCHMARK,
    "audiences": audiences.BENCHMARK,
    "encryption": encryption.BENCHMARK,
    "interfaces": interfaces.BENCHMARK,
    "mold": mold.BENCHMARK,
    "one-way": one_way.BENCHMARK,
    "pacing": pacing.BENCHMARK,
    "pyzmq": pyzmq.BENCHMARK,
    "topics": topics.BENCHMARK,
    "transports": transports.BENCHMARK,
}
