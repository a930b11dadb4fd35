"""The four transports side by side: their speed, and what faults cost on each."""
