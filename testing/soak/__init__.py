"""The soak test: a long run of every transport under random faults."""
