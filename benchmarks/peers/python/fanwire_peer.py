"""Fanwire's Python package, one call a message.

Variants: thread (default settings), spin (the caller drives the node), and +x4 (four threads).
"""

import fanwire
from peer_harness import Options, Send, receive_streams, round_trips, send_streams

MEETING_S = 10


def open_node(options: Options) -> fanwire.Node:
    transport = "shm" if options.transport == "ipc" else options.transport
    spinning = {"reactor": "caller", "idle": "spin"} if "spin" in options.variant else {}
    return fanwire.Node(config=None, interface=options.local, transport=transport, **spinning)


def meet(node: fanwire.Node, topic: str) -> fanwire.Publisher:
    publisher = node.publisher(topic)
    publisher.wait_for_subscribers(1, MEETING_S)
    return publisher


def open_stream(node: fanwire.Node, stream: int) -> Send:
    publish = meet(node, f"lane.0.{stream}").publish
    return lambda message: publish(message, more=True)


def main() -> None:
    options = Options.from_arguments("ping", "pong", "send", "recv")
    node = open_node(options)
    if options.role == "send":
        send_streams(options, [open_stream(node, stream) for stream in range(options.threads)])
    elif options.role == "recv":
        receive = node.subscribe("lane.0.*").recv
        receive_streams(options, lambda: receive().data)
    else:
        outward, inward = options.topics
        receive = node.subscribe(inward).recv
        round_trips(options, meet(node, outward).publish, lambda: receive().data)


if __name__ == "__main__":
    main()
