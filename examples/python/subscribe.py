"""Prints the first COUNT messages whose topics match a pattern. A loss raises."""

import sys
from itertools import islice

import fanwire

if len(sys.argv) != 3 or not sys.argv[2].isdecimal():
    sys.exit("usage: subscribe PATTERN COUNT")
pattern, count = sys.argv[1], int(sys.argv[2])

with fanwire.Node() as node:
    subscriber = node.subscribe(pattern)
    print("ready", file=sys.stderr)
    for message in islice(subscriber, count):
        print(message.topic, message.data.decode(errors="replace"), flush=True)
