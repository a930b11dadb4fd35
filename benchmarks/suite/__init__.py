"""What benchmarks/run and benchmarks/pacing do."""
