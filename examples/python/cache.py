"""Joins a replicated map, adds the given pairs, and prints it once it has COUNT entries."""

import sys

import fanwire

if len(sys.argv) < 3 or not sys.argv[-1].isdecimal() or any("=" not in it for it in sys.argv[2:-1]):
    sys.exit("usage: cache NAME [KEY=VALUE...] COUNT")
name, *pairs, count = sys.argv[1:]

with fanwire.Node() as node:
    cache = node.map(name)
    print("ready", file=sys.stderr)
    for pair in pairs:
        key, value = pair.split("=", 1)
        cache[key] = value

    changes = cache.watch()
    while len(cache) < int(count):
        changes.recv()
    for key, data in cache.items():
        print(f"{key}={data.decode(errors='replace')}")
