"""The comparison that benchmarks/run makes."""
