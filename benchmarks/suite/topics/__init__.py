"""Thousands of topics beside one, on real sockets."""
