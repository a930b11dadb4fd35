"""Fanwire beside the floors, Aeron and ZeroMQ."""
