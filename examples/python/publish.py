"""Waits for one subscriber, and publishes each argument."""

import sys

import fanwire

if len(sys.argv) < 2:
    sys.exit("usage: publish TOPIC MESSAGE...")
topic, *messages = sys.argv[1:]

# Leaving the block waits for the subscribers to confirm what they were sent.
with fanwire.Node() as node:
    publisher = node.publisher(topic)
    publisher.wait_for_subscribers(1)
    for message in messages:
        publisher.publish(message)
