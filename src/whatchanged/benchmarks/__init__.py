"""Language-model benchmarks. Each is one module with one plain function of a model."""
