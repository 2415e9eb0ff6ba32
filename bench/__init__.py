"""Speed benchmarks, and checks of accuracy that are too slow for the tests."""
