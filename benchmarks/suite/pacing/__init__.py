"""The measurements that benchmarks/pacing makes."""
