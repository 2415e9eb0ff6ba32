"""Language-model benchmarks. Each is one module that declares one analysis."""
