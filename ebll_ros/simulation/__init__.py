"""A simulated camera and the nodes as child processes, for demos, benchmarks and tests."""
