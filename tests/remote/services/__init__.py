"""Real services on loopback, for the tests and benchmarks of remote stacks."""
