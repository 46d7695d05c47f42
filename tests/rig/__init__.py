"""What the tests and benchmarks that run real programs share."""
