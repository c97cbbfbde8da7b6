"""The workloads, and how contenders are timed."""
