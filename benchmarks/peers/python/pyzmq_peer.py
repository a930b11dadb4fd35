"""Round trips through pyzmq over TCP. PAIR needs one connection, and matches no topic."""

import zmq
from peer_harness import Options, round_trips

PORT = 7700


def main() -> None:
    options = Options.from_arguments("ping", "pong")
    socket = zmq.Context().socket(zmq.PAIR)
    if options.role == "ping":
        socket.reconnect_ivl = 5
        socket.connect(f"tcp://{options.peer}:{PORT}")
    else:
        socket.bind(f"tcp://{options.local}:{PORT}")
    round_trips(options, socket.send, socket.recv)


if __name__ == "__main__":
    main()
