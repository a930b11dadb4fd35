"""The measurement that benchmarks/analyze makes."""
