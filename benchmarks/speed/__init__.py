"""Riskline beside its peers, on every path. Run `python -m benchmarks.speed`."""
