"""Round trips through Zenoh, between two peers over TCP, with its low-latency transport.

Each half waits in `recv`. A callback on Zenoh's network thread is slower, and so is its default
transport.
"""

import json
import time

import zenoh  # type: ignore[import-not-found, unused-ignore]
from peer_harness import Options, round_trips

PORT = 7700


def open_session(options: Options) -> zenoh.Session:
    leads = options.role == "ping"
    settings = {
        "mode": "peer",
        "scouting/multicast/enabled": False,
        "scouting/gossip/enabled": False,
        "listen/endpoints": [] if leads else [f"tcp/{options.local}:{PORT}"],
        "connect/endpoints": [f"tcp/{options.peer}:{PORT}"] if leads else [],
        "connect/retry": {"period_init_ms": 10, "period_max_ms": 10},
        # The low-latency transport has no priorities, and requires them to be off.
        "transport/unicast/lowlatency": True,
        "transport/unicast/qos/enabled": False,
    }
    config = zenoh.Config()
    for key, value in settings.items():
        config.insert_json5(key, json.dumps(value))
    return zenoh.open(config)


def await_subscriber(publisher: zenoh.Publisher) -> None:
    # Zenoh's stubs say that the status is a bool, but it is an object.
    while not publisher.matching_status.matching:
        time.sleep(0.005)


def main() -> None:
    options = Options.from_arguments("ping", "pong")
    (outward, inward), session = options.topics, open_session(options)
    publisher = session.declare_publisher(
        outward, congestion_control=zenoh.CongestionControl.BLOCK, express=True
    )
    receive = session.declare_subscriber(inward).recv
    await_subscriber(publisher)
    round_trips(options, publisher.put, lambda: receive().payload.to_bytes())


if __name__ == "__main__":
    main()
