"""Benchmarks of an embedding model."""
